import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from asymcli.pricers.base import Prices
from asymcli.pricers.user.differences import with_differences


def slope(function, name, point, ranges, bumps=None):
    def price(points):
        return Prices(function(**points))

    points = {key: np.array([value], float) for key, value in point.items()}
    return with_differences(price, points, price(points), [name], bumps or {}, ranges).derivatives[name][0]


@given(st.floats(0, 1), st.sampled_from([1e-5, 1.0, 1e6]))
def test_a_smooth_function_is_differenced_inside_its_range_in_any_units(share, unit):
    def function(x):
        assert ((unit <= x) & (x <= 2 * unit)).all()
        return np.sin(3 * x / unit)

    found = slope(function, "x", {"x": (1 + share) * unit}, {"x": (unit, 2 * unit)})
    assert found * unit == pytest.approx(3 * np.cos(3 * (1 + share)), abs=1e-6)


@given(st.floats(-3e-4, 3e-4), st.sampled_from([0.0, 1.0]))
def test_a_hidden_jump_or_kink_is_not_stepped_over(offset, jump):
    x = 0.5 + offset
    found = slope(lambda x: np.where(x > 0.5, jump + 2 * (x - 0.5), 0.0), "x", {"x": x}, {"x": (0, 1)})
    if x != 0.5:
        assert found == pytest.approx(2.0 if x > 0.5 else 0.0, abs=0.011)


@pytest.mark.parametrize(("name", "expected"), [("spot", 1), ("barrier", -1)])
def test_a_live_option_is_never_bumped_onto_its_barrier(name, expected):
    def function(spot, barrier):
        assert (spot > barrier).all()
        return spot - barrier

    ranges = {"spot": (50, 150), "barrier": (60, 95)}
    assert slope(function, name, {"spot": 90.001, "barrier": 90}, ranges) == pytest.approx(expected)


@pytest.mark.parametrize("x", [0.0, 1e-9, 1.0, -1.0])
def test_with_no_range_a_sign_and_a_correlation_stay_valid(x):
    def function(rho):
        assert (np.abs(rho) <= 1).all() and (rho * np.copysign(1, x) >= 0).all()
        return np.exp(rho)

    assert slope(function, "rho", {"rho": x}, {}) == pytest.approx(np.exp(x), rel=1e-7)


def test_a_given_bump_is_the_step():
    assert slope(lambda x: x**3 + 1000 * x, "x", {"x": 5}, {"x": (0, 10)}, {"x": 0.5}) == 1075.25
