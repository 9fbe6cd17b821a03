data:
  file: /data/puts.csv
  inputs: [s, k, v]
  categories: []
  price: price
  derivatives: {}
model:
  type: auto
  clip: true
  features: auto
  activation: tanh
  members: 1
  regularisation: auto
loss:
  type: auto
  measure: auto
optimizer:
  type: auto
seed: 0
device: cpu
