import numpy as np
import pytest
import scipy.optimize
from hypothesis import given
from hypothesis import strategies as st

from asymcli.calibration.objective import least_squares


@given(st.integers(0, 10**6), st.integers(1, 6))
def test_linear_problems_with_bounds_match_scipy(seed, size):
    random = np.random.default_rng(seed)
    matrix = random.normal(size=(size, 20)) + 2 * random.normal(size=20)
    target = random.uniform(-0.5, 1.5, size) @ matrix + random.normal(0, 0.1, 20)
    found = least_squares(
        lambda places: (places @ matrix - target, np.tile(matrix, (len(places), 1, 1))),
        random.random((3, size)),
    )
    best = scipy.optimize.lsq_linear(matrix.T, target, (0, 1), method="bvls")
    assert found.converged
    assert (found.residuals**2).sum() == pytest.approx(2 * best.cost, rel=1e-5)


def test_the_deeper_of_two_valleys_wins():
    def residuals(x):
        values = np.hstack([10 * (x - 0.2) * (x - 0.8), x - 0.8])
        return values, np.hstack([10 * (2 * x - 1), np.ones_like(x)])[:, None]

    assert least_squares(residuals, np.array([[0.1]])).position < 0.3
    assert least_squares(residuals, np.array([[0.1], [0.99]])).position == pytest.approx(0.8, abs=1e-8)


def test_a_narrow_curved_valley_takes_few_calls():
    calls = []

    def rosenbrock(places):
        calls.append(places)
        x, y = 4 * places.T - 2
        slopes = np.array([[-800 * x, -4 + 0 * x], [400 + 0 * x, 0 * x]])
        return np.column_stack([100 * (y - x * x), 1 - x]), slopes.transpose(2, 0, 1)

    assert least_squares(rosenbrock, np.array([[0.2, 0.75]])).position == pytest.approx(0.75, abs=1e-8)
    assert len(calls) < 50
