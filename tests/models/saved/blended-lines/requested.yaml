pricer:
  type: black-scholes
  per_call: {}
  option: call
  payoff: vanilla
inputs:
  spot: [70.0, 130.0]
  strike: 100.0
  maturity: 1.0
  vol: [0.1, 0.2]
samples: 512
sampling: auto
model:
  type: asymptotic-trainable
  clip: true
  features: auto
  hidden: [5, 5]
  activation: tanh
  members: 1
  regularisation: auto
  limits: auto
  asymptotes: auto
  tails: auto
  start: asymptotes
loss:
  type: auto
  measure: auto
optimizer:
  type: levenberg-marquardt
  steps: 8
test:
  samples: 40
seed: 0
device: cpu
