pricer:
  type: american
  option: put
  method: integral
inputs:
  spot: 1.0
  strike: [0.4, 1.6]
  maturity: [0.9166666666666666, 1.0]
  rate: [0.015, 0.025]
  dividend: [0.0, 0.05]
  vol: [0.05, 0.55]
samples: 64
sampling: sobol
model:
  type: auto
  clip: true
  features: auto
  hidden: [8, 8]
  activation: tanh
loss:
  type: auto
optimizer:
  type: levenberg-marquardt
  steps: 16
test:
  samples: 32
seed: 0
device: cpu
