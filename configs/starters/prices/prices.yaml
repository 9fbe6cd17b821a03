# A surrogate from a file of prices.
# $ asymcli train prices.yaml
name: prices
data:
  file: prices.csv    # made up: calls at a strike of 100. Yours may be CSV, Parquet or xlsx
  inputs: [spot, maturity, vol]
  price: premium
  derivatives:        # optional, and worth many rows
    spot: delta
    vol: {column: vega, scale: 100}  # quoted per 1%
tolerance: {max: 0.01}
