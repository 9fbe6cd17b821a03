# A surrogate of your own exotic, from a Python function.
# $ asymcli train exotic.yaml
name: exotic
pricer: {type: python, function: exotic.py:price}
inputs:               # a range is sampled, and a number is fixed
  spot: [70, 130]
  strike: 100
  barrier: 130
  maturity: [0.25, 2]
  rate: 0.03
  vol: [0.15, 0.4]
structure:            # optional: where the payoff has a kink or a jump
  levels: {spot: [strike, barrier]}
samples: 1024         # the most labels that you will pay for
tolerance: {max: 0.01}
