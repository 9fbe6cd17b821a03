"""Every estimator, in the order in which `auto` tries them: the cheapest first.

Beside each is the `model` by which a config asks for it, if it has one of its own. They are not imported
here, as that would double the time to check a config.
"""

ESTIMATORS = {
    "gaussian_process.Kriging": "gpr",
    "black_trend.BlackTrend": "black-gpr",
    "small_network.SmallNetwork": "",
    "search.NetworkSearch": "",
    "large_network.LargeNetwork": "",
}
