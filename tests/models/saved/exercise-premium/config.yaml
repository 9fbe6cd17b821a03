pricer:
  type: american
  per_call: {}
  option: put
  method: integral
inputs:
  spot: 100.0
  strike: [70.0, 130.0]
  maturity: [0.0, 1.0]
  rate: [0.0, 0.05]
  vol: [0.1, 0.4]
samples: 128
sampling: sobol
model:
  type: dnn
  clip: true
  features: auto
  hidden: [5, 5]
  activation: tanh
  members: 1
  regularisation: auto
loss:
  type: dml
  measure: price
optimizer:
  type: levenberg-marquardt
  steps: 8
test:
  samples: 40
seed: 0
device: cpu
