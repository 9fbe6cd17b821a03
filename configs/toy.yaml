# A one-input test function with straight tails.
pricer: toy
inputs:
  x: [-10, 10]
samples: 50000
model: asymptotic-fixed
