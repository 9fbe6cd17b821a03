pricer:
  type: black-scholes
  option: call
  payoff: vanilla
inputs:
  spot: [50.0, 150.0]
  strike: 100.0
  maturity: [0.25, 2.0]
  vol: [0.1, 0.4]
samples: 64
sampling: sobol
model:
  type: dnn
  clip: true
  features: auto
  hidden: [8, 8]
  activation: softplus
loss:
  type: auto
optimizer:
  type: levenberg-marquardt
  steps: 16
test:
  samples: 32
seed: 0
device: cpu
