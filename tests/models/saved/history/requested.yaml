pricer:
  type: heston
  per_call: {}
  option: call
inputs:
  spot: 1.0
  strike: [0.8, 1.2]
  maturity: 1.0
  kappa: 2.0
  vol_of_vol: 0.4
  rho: -0.6
  v0: [0.011255700770232519, 0.13889]
  long_var: [0.00959227434425035, 0.14493]
samples: 128
sampling:
  type: like
  file: /data/history.csv
  columns: {}
  scale: 1.0
  method: auto
  found:
    sha256: fda0bd4a11fcc3a78a20c357dc306634377ee32b41b322c139554f37fe757c5e
    notes: ['history.csv: the domain follows its 200 rows in v0, long_var']
    bands:
    - input: long_var
      weights:
        v0: 0.988
      offset: 0.00083
      reach: 0.0232
model:
  type: auto
  clip: true
  features: auto
  hidden: [5, 5]
  activation: tanh
  members: 1
  regularisation: auto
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
