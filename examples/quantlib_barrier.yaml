# A barrier option priced by a QuantLib engine (pip install QuantLib).
pricer:
  type: python
  function: quantlib_barrier.py:down_and_out_call
  args: {grid: 200}
  timeout: 10
inputs:
  spot: [85, 130]
  strike: 100
  barrier: [60, 80]
  maturity: [0.5, 2]
  rate: [0, 0.05]
  vol: [0.15, 0.4]
structure:
  bounds: {lower: 0}
  increasing: [spot]
samples: 2048
test: {samples: 1000}
