pricer:
  type: black-scholes
  option: call
  payoff: vanilla
inputs:
  spot: [50.0, 150.0]
  strike: 100.0
  maturity: [0.25, 2.0]
  vol: [0.1, 0.4]
samples: 48
sampling: sobol
model:
  type: gpr
  clip: true
  features: auto
  kernel: squared-exponential
  length_scales: per-input
  mean: linear
loss:
  type: dml
optimizer:
  type: auto
test:
  samples: 32
seed: 0
device: cpu
