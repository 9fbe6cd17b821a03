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
sampling: sobol
model:
  type: asymptotic-trainable
  clip: true
  features: auto
  hidden: [5, 5]
  activation: tanh
  members: 1
  regularisation: auto
  axis: spot
  limits: [32.14611562108621, 315.9795018211007]
  asymptotes: pricer
  tails: straight
  start: asymptotes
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
