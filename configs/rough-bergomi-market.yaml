# A rough Bergomi call on a box wide enough to calibrate to real markets. One simulation prices a surface.
name: rough-bergomi-market
pricer:
  type: rough-bergomi
  option: call
  paths: 2048
  per_call: {strike: 16, maturity: 4}
inputs:
  spot: 1
  strike: [0.4, 1.8]
  maturity: [0.02, 3]
  v0: [0.005, 0.5]
  vol_of_vol: [0.5, 4]
  rho: [-0.99, 0]
  hurst: [0.02, 0.5]
sampling: sobol
samples: 131072
tolerance:
  vol: {mean: 0.001}
