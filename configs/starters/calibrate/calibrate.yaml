# Heston's parameters from an option chain.
# $ asymcli train calibrate.yaml
# $ asymcli calibrate smile chain.csv date=2025-03-04
#
# Train once, on a box that holds every market that you expect. A European run needs no rates, and one
# spot serves all. The chain is made up, with v0 0.03, kappa 2, long_var 0.05, vol_of_vol 0.6 and rho -0.7.
name: smile
pricer: heston
inputs:
  spot: 1
  strike: [0.6, 1.4]
  maturity: [0.2, 2]
  v0: [0.01, 0.1]
  kappa: [0.5, 5]
  long_var: [0.02, 0.1]
  vol_of_vol: [0.2, 1]
  rho: [-0.9, -0.2]
samples: 512
