# A Heston call on a box wide enough to calibrate to real markets, accurate in implied vol.
name: heston-market
pricer: {type: heston, option: call}
inputs:
  spot: 1
  strike: [0.4, 1.8]
  maturity: [0.02, 3]
  v0: [0.005, 1]
  kappa: [0.2, 20]
  long_var: [0.01, 0.3]
  vol_of_vol: [0.1, 4]
  rho: [-0.95, 0.2]
sampling: sobol
samples: 65536
tolerance:
  vol: {mean: 0.00005, p99: 0.0005, max: 0.006}
