# A Black–Scholes call against the spot.
pricer: {type: black-scholes, option: call}
inputs:
  spot: [0, 20]
  strike: 10
  maturity: 1
  vol: 0.1
samples: 50000
model: asymptotic-fixed
