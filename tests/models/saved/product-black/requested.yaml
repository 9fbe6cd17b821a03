pricer:
  type: heston
  per_call: {}
  option: call
inputs:
  spot: [70.0, 130.0]
  strike: 100.0
  maturity: [0.25, 1.0]
  v0: [0.02, 0.1]
  rate: 0.02
  kappa: 2.0
  long_var: 0.04
  vol_of_vol: 0.5
  rho: -0.6
samples: 256
sampling: auto
model:
  type: dnn
  clip: true
  features: log
  hidden: [4, 4, 6]
  activation: product-black
  members: 1
  regularisation: auto
loss:
  type: auto
  measure: auto
optimizer:
  type: levenberg-marquardt
  steps: 32
test:
  samples: 32
seed: 0
device: cpu
