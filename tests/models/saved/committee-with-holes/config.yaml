data:
  file: /data/holes.csv
  inputs: [x, y, z]
  categories: []
  price: price
  derivatives: {}
model:
  type: dnn
  clip: true
  features: auto
  hidden: [5, 5]
  activation: tanh
  members: 3
  regularisation: auto
loss:
  type: vml
  measure: price
optimizer:
  type: levenberg-marquardt
  steps: 8
seed: 0
device: cpu
