import numpy as np

from asymcli.core.box import Box
from asymcli.pricers.black_scholes import BlackScholes
from asymcli.pricers.checks import box_problems, first_invalid_row, with_defaults
from asymcli.pricers.fourier.variance_gamma import VarianceGamma

MARKET = {"spot": 1.0, "strike": 1.0, "maturity": 1.0}


def test_defaults_fill_only_what_is_left_out():
    box = with_defaults(BlackScholes(), Box({"rate": (0, 0.1)}, MARKET))
    assert box == Box({"rate": (0, 0.1)}, MARKET | {"dividend": 0})


def test_every_mistake_is_reported_at_once():
    box = Box({"vol": (-0.1, 0.3)}, {"spot": 1, "strik": 1, "maturity": 1})
    assert box_problems(BlackScholes(), box) == [
        "inputs.strike: missing; the black-scholes pricer needs it",
        "inputs.vol: must be at least 0, not -0.1",
        "inputs.strik: not an input of black-scholes; did you mean 'strike'?",
    ]


def test_a_box_with_one_invalid_corner_is_refused():
    ranges = {"vol": (0.1, 0.5), "nu": (0.1, 2.0)}
    assert box_problems(VarianceGamma(), Box(ranges | {"skew": (-0.5, 0.37)}, MARKET)) == []
    (problem,) = box_problems(VarianceGamma(), Box(ranges | {"skew": (-0.5, 0.38)}, MARKET))
    assert "nu 2, skew 0.38 and vol 0.5" in problem


def test_rows_are_judged_alone_and_the_first_bad_one_is_named():
    points = {name: np.ones(6) for name in VarianceGamma().inputs()}
    points |= {"nu": np.tile([5.0, 0.1], 3), "skew": np.tile([-1.0, 1.0], 3)}
    assert first_invalid_row(VarianceGamma(), points) is None
    points["spot"][5] = points["vol"][4] = -1
    assert first_invalid_row(VarianceGamma(), points) == (4, "vol: must be at least 0, not -1")
    points["skew"][2] = 0
    row, reason = first_invalid_row(VarianceGamma(), points)
    assert (row, reason.split(" at ")[0]) == (2, "nu: the forward is infinite")
