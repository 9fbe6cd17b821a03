pricer:
  type: python
  per_call: {}
  cost: 1.2e-07
  args: {}
  bump: {}
  on_failure: stop
  depends_on: []
  retries: 2
  function: tests.exotics:perpetual_put
  vectorized: true
  autograd: false
inputs:
  s: [50.0, 140.0]
  k: [90.0, 110.0]
  v: [0.1, 0.4]
structure:
  levels: {}
  dates: {}
samples: 128
sampling: sobol
model:
  type: dnn
  clip: true
  features: auto
  hidden: [4, 4]
  activation: tanh
  members: 2
  regularisation: auto
loss:
  type: vml
  measure: price
optimizer:
  type: levenberg-marquardt
  steps: 16
test:
  samples: 60
seed: 0
device: cpu
