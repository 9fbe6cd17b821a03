# The asymptotic paper's toy function: three models by two losses.
pricer: toy
inputs:
  x: [-10, 10]
samples: 50000
model:
  type: asymptotic-fixed
  hidden: [20, 20]
  activation: softplus
  features: raw
  clip: false
  limits: [-5, 5]
  asymptotes: least-squares
  start: zero                 # for model.type=asymptotic-trainable
loss: {type: dml, weight: 1}  # the paper states no weight and no batch size
optimizer: {type: adam, epochs: 200, learning_rate: 0.05, batch_size: full, schedule: constant, holdout: 0}
sampling: uniform
sweep:
  model.type: [dnn, asymptotic-trainable, asymptotic-fixed]
  loss.type: [vml, dml]
