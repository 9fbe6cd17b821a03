# A call learnt from single simulated payoffs.
pricer: {type: mc-regression, option: call}
inputs:
  spot: [0, 20]
  strike: 10
  maturity: 1
  vol: 0.1
samples: 10000
model: asymptotic-fixed
