import numpy as np
import pytest
from scipy.stats import norm

from asymcli.pricers.base import Prices
from asymcli.validation.differences import differences

X = np.array([0.5, 0.50001, 0.5004, *np.linspace(0.6, 1.4, 50), 1.4995, 1.5])


def d1(spot):
    return np.log(spot) / 0.2 + 0.1


@pytest.mark.parametrize("has_slopes", [True, False])
@pytest.mark.parametrize(("unit", "money"), [(1, 1), (1e5, 1e-6), (1e-4, 1e9)])
def test_black_scholes_greeks_in_any_units_without_leaving_the_range(has_slopes, unit, money):
    def reference(points, derivatives):
        assert (points["s"] >= 0.5 * unit).all() and (points["s"] <= 1.5 * unit).all()
        s = points["s"] / unit
        price = s * norm.cdf(d1(s)) - norm.cdf(d1(s) - 0.2)
        return Prices(money * price, {name: money / unit * norm.cdf(d1(s)) for name in derivatives})

    span = (0.5 * unit, 1.5 * unit)
    found = differences(reference, {"s": X * unit}, "s", span, unit, has_slopes=has_slopes)
    gamma = norm.pdf(d1(X)) / (0.2 * X)
    np.testing.assert_allclose(found["d2_s"] * unit**2 / money, gamma, atol=1e-9 if has_slopes else 1e-6)
    if not has_slopes:
        np.testing.assert_allclose(found["d_s"] * unit / money, norm.cdf(d1(X)), atol=1e-9)


def test_a_kink_gives_no_number_and_spoils_no_other():
    def reference(points, derivatives):
        return Prices(points["s"] ** 2 + np.abs(points["s"] - 1.0))

    found = differences(reference, {"s": np.append(X, 1.0001)}, "s", (0.5, 1.5), 1.0, has_slopes=False)
    assert np.isnan(found["d_s"][-1]) and np.isnan(found["d2_s"][-1])
    np.testing.assert_allclose(found["d2_s"][:-1], 2.0, atol=1e-6)


def test_a_straight_line_has_no_curvature():
    found = differences(lambda p, _: Prices(3 * p["s"] + 1), {"s": X}, "s", (0.5, 1.5), 1.0, has_slopes=False)
    np.testing.assert_allclose(found["d2_s"], 0.0, atol=1e-6)
