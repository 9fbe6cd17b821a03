pricer:
  type: heston
  option: call
inputs:
  spot: 1.0
  strike: [0.4, 1.6]
  maturity: [0.9166666666666666, 1.0]
  rate: [0.015, 0.025]
  dividend: [0.0, 0.05]
  v0: [0.01, 0.1]
  kappa: [1.4, 2.6]
  long_var: [0.01, 0.1]
  vol_of_vol: [0.45, 0.75]
  rho: [-0.85, -0.55]
samples: 64
sampling: sobol
model:
  type: implied-vol
  clip: true
  features: auto
  hidden: [8, 8]
  activation: tanh
loss:
  type: dml
optimizer:
  type: levenberg-marquardt
  steps: 16
test:
  samples: 32
seed: 0
device: cpu
