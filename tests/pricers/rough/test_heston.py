"""Rough Heston against Heston, QuantLib and a power series, on a box wider than any market."""

import numpy as np
import pytest
from scipy.special import gamma

from asymcli.core.errors import PricerError
from asymcli.pricers.fourier import integral
from asymcli.pricers.fourier.heston import Heston
from asymcli.pricers.rough import heston, riccati
from asymcli.pricers.rough.heston import RoughHeston
from benchmarks import quantlib_rough_heston
from benchmarks.rough_pricers import HESTON_BOX, smiles, vol_gaps

MILD = {"maturity": (0.2, 2), "v0": (0.03, 0.2), "kappa": (0.1, 2), "vol_of_vol": (0.1, 0.4)}


def test_at_hurst_one_half_it_is_heston():
    points = smiles(HESTON_BOX | {"hurst": (0.5, 0.5)}, 200, strikes=4)
    ours, truth = (pricer.price(points, ["vol_of_vol", "maturity"]) for pricer in (RoughHeston(), Heston()))
    assert vol_gaps(points, ours.price, truth.price).max() < 1e-5
    for name, slope in truth.derivatives.items():
        np.testing.assert_allclose(ours.derivatives[name], slope, rtol=0, atol=1e-5)


def test_it_matches_quantlib_where_that_converges():
    points = smiles(HESTON_BOX | MILD, 8, strikes=4)
    truth = quantlib_rough_heston.calls(points, steps=1024)
    assert vol_gaps(points, RoughHeston().price(points).price, truth).max() < 1e-5


@pytest.mark.parametrize("alpha", [0.5, 0.62, 1.0])
def test_the_riccati_integrals_converge_to_the_power_series_at_fifth_order(alpha):
    source, linear, square = -0.6 + 0.2j, -0.3 - 0.4j, 0.15
    powers, terms = alpha * np.arange(1, 120), []
    for n, power in enumerate(powers):
        drive = linear * terms[-1] + square * np.dot(terms[:-1], terms[:-1][::-1]) if n else source
        terms.append(drive * gamma(power + 1 - alpha) / gamma(power + 1))
    exact = [np.sum(terms * gamma(powers + 1) / gamma(powers + 1 + order)) for order in (1 - alpha, 1)]
    equation = np.array([[source]]), np.array([[linear]]), np.array([square]), np.array([alpha])
    for step in (0.1, 0.025):
        np.testing.assert_allclose(riccati.integrals(*equation, step).ravel(), exact, rtol=step**5)


def test_prices_depend_on_neither_the_contour_nor_the_steps(monkeypatch):
    points = smiles(HESTON_BOX | {"rho": (-1, 1), "hurst": (0, 0.5), "maturity": (1e-4, 30)}, 200, strikes=3)
    prices = RoughHeston().price(points).price
    monkeypatch.setattr(integral, "ANGLE", 0.15)
    monkeypatch.setattr(heston, "STEPS", (0.04, 0.03))
    assert vol_gaps(points, prices, RoughHeston().price(points).price).max() < 1e-5


def test_the_strikes_of_a_smile_share_their_solves(monkeypatch):
    solved, solve = [], riccati.integrals
    monkeypatch.setattr(riccati, "integrals", lambda *args: solved.append(len(args[0])) or solve(*args))
    RoughHeston().price(smiles(HESTON_BOX | MILD, 1, strikes=200))
    assert max(solved) <= 2  # a path on either side of the real axis


def test_steps_that_disagree_are_an_error_that_names_the_inputs(monkeypatch):
    monkeypatch.setattr(heston, "STEPS", (0.8, 0.4))
    with pytest.raises(PricerError, match=r"Riccati equation does not converge at .*hurst="):
        RoughHeston().price(smiles(HESTON_BOX | MILD, 4, strikes=4))
