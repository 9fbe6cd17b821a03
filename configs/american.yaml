# An American put in five inputs.
pricer: {type: american, option: put}
inputs:
  spot: 1
  strike: [0.4, 1.6]
  maturity: [0.9166666666666666, 1]
  rate: [0.015, 0.025]
  dividend: [0, 0.05]
  vol: [0.05, 0.55]
samples: 10000
