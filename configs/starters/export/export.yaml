# A model to hand to C++, to Excel and to a validator.
# $ asymcli train export.yaml
# $ asymcli export put -o put.c
# $ asymcli export put -o put.xlsx
#
# Each export comes with test vectors, and the run's report.html has the evidence.
name: put
pricer: {type: american, option: put}
inputs:
  spot: 100           # the export takes any spot, as the price scales with it
  strike: [80, 120]
  maturity: [0.25, 2]
  rate: [0.01, 0.05]
  vol: [0.15, 0.4]
samples: 256
tolerance:
  max: 0.02
  greeks: {d_spot: {p99: 0.005}}
