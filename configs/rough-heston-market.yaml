# A rough Heston call on a box wide enough to calibrate to real markets. One solve prices a smile.
name: rough-heston-market
pricer:
  type: rough-heston
  option: call
  per_call: {strike: 16}
inputs:
  spot: 1
  strike: [0.4, 1.8]
  maturity: [0.02, 3]
  v0: [0.005, 1]
  kappa: [0.05, 10]
  long_var: [0.01, 0.5]
  vol_of_vol: [0.05, 2]
  rho: [-0.99, 0.2]
  hurst: [0.02, 0.5]
sampling: sobol
samples: 131072
tolerance:
  vol: {mean: 0.00015, p99: 0.001, max: 0.03}
