data:
  file: /data/prices.csv
  inputs: [a, b]
  categories: [kind]
  price: price
  derivatives: {}
model:
  type: dnn
  clip: true
  features: auto
  hidden: [6, 6]
  activation: tanh
loss:
  type: vml
optimizer:
  type: levenberg-marquardt
  steps: 16
seed: 0
device: cpu
