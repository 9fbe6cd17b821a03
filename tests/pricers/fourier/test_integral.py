"""Heston and variance gamma against other methods, on boxes far wider than any study's."""

import numpy as np
import pytest
import QuantLib as ql
from hypothesis import given
from hypothesis import strategies as st
from scipy import integrate, special

from asymcli.core.errors import PricerError
from asymcli.pricers.black_scholes import BlackScholes
from asymcli.pricers.fourier import integral
from asymcli.pricers.fourier.heston import Heston
from asymcli.pricers.fourier.variance_gamma import VarianceGamma
from benchmarks.quantlib_heston import QuantLibHeston, adaptive, laguerre

HESTON = {"v0": 0.04, "kappa": 1.5, "long_var": 0.06, "vol_of_vol": 0.5, "rho": -0.7}
MARKET = {"spot": 1.0, "strike": 1.0, "maturity": 1.0, "rate": 0.0, "dividend": 0.0}


def one_row(*parts, **changes):
    return {n: np.array([float(v)]) for part in (MARKET, *parts, changes) for n, v in part.items()}


def wide_points(count, uniform, log_uniform):
    rng = np.random.default_rng(0)
    uniform = {"spot": (1, 1), "rate": (-0.03, 0.1), "dividend": (0, 0.05)} | uniform
    log_uniform = {"maturity": (1 / 365, 30)} | log_uniform
    points = {name: rng.uniform(*ends, count) for name, ends in uniform.items()}
    points |= {name: np.exp(rng.uniform(*np.log(ends), count)) for name, ends in log_uniform.items()}
    return points | {"strike": np.exp(0.4 * np.sqrt(points["maturity"]) * rng.normal(size=count))}


def wide_heston(count):
    ranges = {"v0": (0.002, 1), "kappa": (0.05, 10), "long_var": (0.002, 1), "vol_of_vol": (0.02, 3)}
    return wide_points(count, {"rho": (-0.99, 0.99)}, ranges)


def wide_variance_gamma(count):
    return wide_points(count, {"skew": (-0.8, 0.15)}, {"vol": (0.03, 0.8), "nu": (0.01, 2)})


def gamma_mixture(spot, strike, maturity, rate, dividend, vol, nu, skew):
    """Black's put integrated over the gamma clock's quantiles, and the call from it by parity."""
    forward = spot * np.exp((rate - dividend) * maturity)
    drift = maturity * np.log1p(-nu * (skew + vol**2 / 2)) / nu

    def put(log_odds):
        below, above = special.expit(log_odds), special.expit(-log_odds)
        clock = nu * special.gammainccinv(maturity / nu, above)
        given_clock = forward * np.exp(drift + (skew + vol**2 / 2) * clock)
        return below * above * ql.blackFormula(ql.Option.Put, strike, given_clock, vol * np.sqrt(clock))

    mean = integrate.quad(put, -32, 32, points=np.arange(-15, 16), epsabs=1e-13, epsrel=1e-13, limit=500)[0]
    return np.exp(-rate * maturity) * (mean + forward - strike)


def test_heston_matches_quantlib():
    points = wide_heston(300)
    ours = Heston().price(points).price
    # Each engine loses digits on a few rows of this box, but never on the same ones.
    errors = [
        np.abs(QuantLibHeston(engine).calls(points) - ours) for engine in (adaptive(1e-12), laguerre(192))
    ]
    assert np.min(errors, axis=0).max() < 1e-13


def test_variance_gamma_matches_the_gamma_mixture():
    points = wide_variance_gamma(100)
    expected = [gamma_mixture(**{name: column[row] for name, column in points.items()}) for row in range(100)]
    np.testing.assert_allclose(VarianceGamma().price(points).price, expected, rtol=0, atol=2e-12)


@pytest.mark.parametrize(
    ("pricer", "wide"), [(Heston(), wide_heston), (VarianceGamma(), wide_variance_gamma)]
)
def test_derivatives_match_differences_on_wide_boxes(pricer, wide):
    points = wide(200)
    for name, slope in pricer.price(points, list(points)).derivatives.items():
        step = 1e-6 * np.maximum(np.abs(points[name]), 0.02)
        up, down = (pricer.price(points | {name: points[name] + bump}).price for bump in (step, -step))
        np.testing.assert_allclose(slope, (up - down) / (2 * step), rtol=5e-7, atol=5e-7, err_msg=name)


@pytest.mark.parametrize(
    ("pricer", "still"),
    [
        (Heston(), HESTON | {"long_var": 0.04, "vol_of_vol": 0}),
        (Heston(), HESTON | {"kappa": 0, "vol_of_vol": 0}),
        (VarianceGamma(), {"vol": 0.2, "nu": 0, "skew": -0.3}),
    ],
)
def test_constant_variance_gives_black_scholes_and_one_sided_derivatives(pricer, still):
    point = one_row(still, strike=1.1, rate=0.03)
    prices = pricer.price(point, list(point))
    expected = BlackScholes().price(one_row(strike=1.1, rate=0.03, vol=0.2), list(MARKET))
    assert prices.price == pytest.approx(expected.price, abs=5e-12)
    for name in MARKET:
        assert prices.derivatives[name] == pytest.approx(expected.derivatives[name], abs=1e-11)
    for name in still:
        near, far = (pricer.price(point | {name: point[name] + bump}).price for bump in (1e-5, 2e-5))
        assert prices.derivatives[name] == pytest.approx((4 * near - far - 3 * prices.price) / 2e-5, abs=7e-7)


def test_a_tiny_variance_is_not_mistaken_for_a_converged_integral():
    # Nearly every path's variance dies at once, so the price is of order v0, far below Black's 4e-8.
    point = one_row(HESTON, v0=1e-14, long_var=0, vol_of_vol=1)
    assert Heston().price(point).price[0] < 4e-12


def positive(low, high):
    return st.just(0.0) | st.floats(np.log(low), np.log(high)).map(np.exp)


markets = st.fixed_dictionaries({"strike": st.floats(-4, 4).map(np.exp), "maturity": positive(1e-6, 100)})
variances = positive(1e-6, 4)


def assert_independent_of_the_contour(pricer, point):
    prices = pricer.price(point, ["strike"])
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(integral, "ANGLE", 0.15)
        patch.setattr(integral, "FIRST_STEP", 0.03)
        assert prices.price == pytest.approx(pricer.price(point).price, abs=1e-10)
    assert -1 - 1e-7 <= prices.derivatives["strike"][0] <= 1e-7


@given(markets, variances, positive(1e-4, 100), variances, positive(1e-6, 10), st.floats(-1, 1))
def test_heston_converges_at_extremes(market, v0, kappa, long_var, vol_of_vol, rho):
    point = one_row(market, v0=v0, kappa=kappa, long_var=long_var, vol_of_vol=vol_of_vol, rho=rho)
    assert_independent_of_the_contour(Heston(), point)


@given(markets, positive(1e-4, 0.9), positive(1e-6, 1.2), st.floats(-2, 0.4))
def test_variance_gamma_converges_at_extremes(market, vol, nu, skew):
    assert_independent_of_the_contour(VarianceGamma(), one_row(market, vol=vol, nu=nu, skew=skew))


def test_an_unconverged_integral_is_an_error_that_names_the_inputs(monkeypatch):
    monkeypatch.setattr(integral, "FIRST_STEP", 40.0)
    with pytest.raises(PricerError, match=r"does not converge at spot=1\.0, .*vol_of_vol=0\.5"):
        Heston().price(one_row(HESTON))
