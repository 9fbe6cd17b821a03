"""Rough Bergomi against its limits, an exact simulation, and its own standard errors."""

import numpy as np
import pytest
from scipy.integrate import quad
from scipy.special import hyp2f1, ndtri
from scipy.stats.qmc import Sobol

from asymcli.core.box import take
from asymcli.maths.black import black
from asymcli.pricers.numerics import sobol
from asymcli.pricers.rough import bergomi
from asymcli.pricers.rough.bergomi import RoughBergomi
from asymcli.pricers.rough.paths import Driver, simulate
from benchmarks.rough_pricers import BERGOMI_BOX, smiles, vol_gaps, vols


def smile(strikes, **inputs):
    inputs = {"spot": 1, "maturity": 0.5, "rate": 0, "dividend": 0, "v0": 0.04, "rho": -0.7} | inputs
    return {n: np.full(len(strikes), float(v)) for n, v in inputs.items()} | {"strike": np.array(strikes)}


def test_without_vol_of_vol_it_is_black_scholes():
    points = smile([0.85, 1.0, 1.2], vol_of_vol=0, hurst=0.1, rate=0.03)
    np.testing.assert_allclose(vols(points, RoughBergomi(steps=8).price(points).price), 0.2, atol=3e-5)


@pytest.mark.parametrize("hurst", [0.05, 0.25, 0.5])
def test_a_small_vol_of_vol_gives_the_power_law_of_the_skew(hurst):
    points = smile(np.exp([-0.01, 0.01]), vol_of_vol=0.1, hurst=hurst, maturity=0.1)
    skew = np.diff(vols(points, RoughBergomi().price(points).price))[0] / 0.02
    law = -0.7 * 0.1 * np.sqrt(2 * hurst) / (2 * (hurst + 0.5) * (hurst + 1.5)) * 0.1 ** (hurst - 0.5)
    assert skew == pytest.approx(law, rel=0.01)


@pytest.mark.parametrize("rho", [-0.7, 0.3])
def test_it_matches_paths_drawn_from_the_exact_covariance(rho):
    hurst, eta, maturity, steps, paths = 0.15, 1.2, 0.5, 64, 2**15
    times, power = maturity * np.arange(steps + 1) / steps, hurst + 0.5
    early, late = np.minimum.outer(times[1:], times[1:]), np.maximum.outer(times[1:], times[1:])
    own = (
        2 * hurst / power * early**power * late ** (power - 1) * hyp2f1(1, 1 - power, 1 + power, early / late)
    )
    cross = np.sqrt(2 * hurst) / power * (times[1:, None] ** power - (times[1:, None] - early) ** power)
    sizes, axes = np.linalg.eigh(np.block([[own, cross], [cross.T, early]]))
    draws = (axes * np.sqrt(sizes))[:, ::-1] @ ndtri(Sobol(2 * steps, rng=0).random(paths)).T
    driver, walk = (np.pad(part, [(1, 0), (0, 0)]) for part in np.split(draws, 2))
    variance = 0.04 * np.exp(eta * driver - eta**2 / 2 * times[:, None] ** (2 * hurst))[:-1]
    total = variance.mean(axis=0) * maturity
    forward = np.exp(rho * (np.sqrt(variance) * np.diff(walk, axis=0)).sum(axis=0) - rho**2 / 2 * total)
    points = smile([0.85, 1.0, 1.1], vol_of_vol=eta, hurst=hurst, rho=rho)
    deviation = np.sqrt((1 - rho**2) * total)
    truth = [black(forward / forward.mean(), strike, deviation, 1.0).mean() for strike in points["strike"]]
    assert vol_gaps(points, RoughBergomi(steps=steps).price(points).price, np.array(truth)).max() < 1e-3


def test_a_surface_shares_its_paths_and_each_price_is_the_one_that_it_has_alone(monkeypatch):
    monkeypatch.setattr(bergomi, "SMILES", 3)
    points, pricer = smiles(BERGOMI_BOX, 2, strikes=3, maturities=4), RoughBergomi(paths=1024, steps=20)
    noise = np.repeat([[0.3], [0.6]], 12, axis=0)
    alone = [pricer.label(take(points, [row]), noise[[row]]).price[0] for row in range(24)]
    np.testing.assert_allclose(pricer.label(points, noise).price, alone, rtol=0, atol=1e-15)
    strikes = smile(np.linspace(0.5, 1.5, 41), vol_of_vol=3, hurst=0.1)
    assert np.diff(pricer.price(strikes).price, 2).min() > 0  # fresh paths for each would not be convex


def test_the_standard_error_is_the_spread_of_labels():
    points = smile(np.repeat([0.85, 1.0, 1.1], 200), vol_of_vol=2, hurst=0.1)
    labels = RoughBergomi(paths=1024, steps=16).label(points, np.tile(np.linspace(0.1, 0.9, 200), 3)[:, None])
    spread, claimed = labels.price.reshape(3, -1).std(axis=1), labels.std.reshape(3, -1)
    np.testing.assert_allclose(np.sqrt((claimed**2).mean(axis=1)), spread, rtol=0.15)


def test_the_paths_have_the_true_forward():
    prices = RoughBergomi(paths=1024, steps=16).price(smile([5.0], vol_of_vol=1, hurst=0.1))
    assert max(prices.price[0], prices.std[0]) < 1e-14


def test_the_noise_within_a_step_is_integrated_out_to_the_models_own_moments():
    hurst, eta, steps = 0.03, 1.5, 16
    sequence = sobol.bisections(steps), sobol.sobol_points(steps), 128, np.zeros(steps, np.int32)
    still, moving = simulate(Driver.of(hurst, steps), np.array([0.0, eta]), *sequence).reshape(
        2, -1, 3, sobol.LANES
    )
    assert moving[:, 0].mean() / steps == pytest.approx(1.0, rel=3e-3)
    # The covariance of ∫√v dW with W is the integral of the mean of √v.
    mean_vol = quad(lambda t: np.exp(-(eta**2) / 8 * t ** (2 * hurst)), 0, 1)[0]
    assert (moving[:, 2] * still[:, 2]).mean() / steps == pytest.approx(mean_vol, rel=3e-3)
