import math

import pytest

from asymcli.config.load import load_config
from asymcli.structure import evaluate

FUNCTION = {"type": "python", "function": "math:sin"}
POINT = {"spot": 80.0, "strike": 100.0, "maturity": 2.0, "rate": 0.05}


def structure(declared, pricer=FUNCTION, **more):
    inputs = POINT | {"spot": [50, 150]} | more
    return load_config({"pricer": pricer, "inputs": inputs, "structure": declared}).full_structure()


def bounds(found):
    return [evaluate(each, POINT) for each in found.lower], [evaluate(each, POINT) for each in found.upper]


def test_a_bound_is_a_number_or_an_input():
    assert bounds(structure({"bounds": {"lower": -2, "upper": "strike"}})) == ([-2], [100])


def test_a_european_put_gets_its_bounds_with_a_missing_dividend_at_zero():
    lower, upper = bounds(structure({"european": "put"}))
    assert lower == pytest.approx([0, 100 * math.exp(-0.1) - 80])
    assert upper == pytest.approx([100 * math.exp(-0.1)])


def test_european_alone_claims_nothing_that_local_volatility_would_break():
    found = structure({"european": "call"})
    assert (found.scales_with, found.increasing, found.convex) == ((), (), ("strike",))


def test_an_american_put_is_worth_its_exercise():
    assert bounds(structure({"american": "put"})) == ([0, 20], [])


def test_the_user_adds_to_what_the_pricer_declares():
    declared = structure({}, "black-scholes", vol=0.2)
    added = structure({"convex": ["rate", "spot"], "bounds": {"lower": 0}}, "black-scholes", vol=0.2)
    assert added.convex == (*declared.convex, "rate")
    assert (added.lower, added.european) == (declared.lower, "call")
