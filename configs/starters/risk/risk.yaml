# A book's VaR and expected shortfall, from few calls of its pricer.
# $ asymcli risk risk.yaml
pricer: black-scholes     # or your own: {type: python, function: desk.py:price}
trades: trades.csv        # a row a trade: its quantity, and the pricer's inputs and settings
inputs: {rate: 0.03}      # what the trades leave out
scenarios: scenarios.csv  # a row a scenario. Both tables are made up
shocks:
  spot: {column: "{index}", kind: relative}  # {index} is that cell of the trade's row
  vol: {column: vol, kind: log}
  rate: {column: rate, kind: absolute}
confidence: 0.99
