# The asymptotic paper's Monte Carlo regression with a non-zero rate.
pricer: {type: mc-regression, option: call}
inputs:
  spot: [0, 20]
  strike: 10
  maturity: 1
  vol: 0.1
  rate: 0.05                  # the paper does not say which rate it tried
samples: 10000
model:
  type: asymptotic-fixed
  hidden: [20, 20]
  activation: softplus
  features: raw
  clip: false
  limits: [7, 13]
  asymptotes: least-squares
  start: zero                 # for model.type=asymptotic-trainable
loss: {type: dml, weight: 1}  # the paper states no weight and no batch size
optimizer: {type: adam, epochs: 200, learning_rate: 0.05, batch_size: full, schedule: constant, holdout: 0}
sampling: uniform
sweep:
  model.type: [dnn, asymptotic-trainable, asymptotic-fixed]
  loss.type: [vml, dml]
