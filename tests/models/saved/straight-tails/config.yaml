pricer:
  type: black-scholes
  option: call
  payoff: vanilla
inputs:
  spot: [0.0, 20.0]
  strike: 10.0
  maturity: 1.0
  vol: 0.1
samples: 64
sampling: sobol
model:
  type: asymptotic-trainable
  clip: true
  features: auto
  hidden: [8, 8]
  activation: tanh
  axis: spot
  limits: [0.0, 20.0]
  asymptotes: pricer
  tails: exponential
  start: asymptotes
loss:
  type: dml
optimizer:
  type: levenberg-marquardt
  steps: 16
test:
  samples: 32
seed: 0
device: cpu
