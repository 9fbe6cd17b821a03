pricer:
  type: variance-gamma
  option: call
inputs:
  spot: 1.0
  strike: [0.4, 1.6]
  maturity: [0.9166666666666666, 1.0]
  rate: [0.015, 0.025]
  dividend: [0.0, 0.05]
  vol: [0.05, 0.45]
  nu: [0.55, 0.95]
  skew: [-0.35, -0.05]
samples: 96
sampling: sobol
model:
  type: gpr
  clip: true
  features: auto
  kernel: matern52
  length_scales: per-input
  mean: linear
loss:
  type: auto
optimizer:
  type: auto
test:
  samples: 32
seed: 0
device: cpu
