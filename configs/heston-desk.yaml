# A Heston call over the wide ranges that a desk would use.
pricer: {type: heston, option: call}
inputs:
  spot: 1
  strike: [0.5, 2]
  maturity: [0.05, 5]
  rate: [0, 0.06]
  dividend: [0, 0.04]
  v0: [0.01, 0.25]
  kappa: [0.5, 5]
  long_var: [0.01, 0.25]
  vol_of_vol: [0.1, 1.2]
  rho: [-0.9, 0]
samples: 32768
