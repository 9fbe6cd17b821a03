import numpy as np
import pytest
from scipy.stats import multivariate_normal

from asymcli.models.pieces import all_above


@pytest.mark.parametrize("rho", [0.0, 0.5, 0.95])
@pytest.mark.parametrize("count", [2, 5])
def test_the_chance_that_all_stocks_end_above_is_the_multivariate_normals(count, rho):
    scores = np.random.default_rng(0).normal(0.7, 0.7, (count, 4))
    covariance = rho + (1 - rho) * np.eye(count)
    exact = multivariate_normal.cdf(scores.T, cov=covariance, abseps=1e-4)
    assert all_above(list(scores), rho) == pytest.approx(exact, abs=1.5e-3)
