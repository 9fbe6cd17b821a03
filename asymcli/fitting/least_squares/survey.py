"""A wide sample of the residuals, and how much each of them counts in the steps that follow."""

from dataclasses import dataclass

import numpy as np

from asymcli.fitting.least_squares.batches import SelectedResiduals, Selection
from asymcli.fitting.least_squares.in_vol import vega_weights
from asymcli.fitting.least_squares.precision import precision_weights
from asymcli.fitting.least_squares.regularisation import kind_weights
from asymcli.fitting.least_squares.residuals import Problem
from asymcli.labels.dataset import Dataset

_LEAST_OF_SLOPES = 0.03  # of the weight that evens out the variances


@dataclass(frozen=True)
class Survey:
    pool: Selection  # with every weight applied
    residuals: np.ndarray
    variances: np.ndarray  # of each kind of residual, before any weight for its noise
    variance: float  # of the values, after it

    @classmethod
    def of(
        cls,
        problem: Problem,
        labels: Dataset,
        theta: np.ndarray,
        pool: Selection,
        slope_weight: float | None,
        *,
        is_fitted: bool,
    ) -> "Survey":
        """Residuals say nothing of the noise until the network `is_fitted` a little."""
        residuals = SelectedResiduals(problem, labels, pool, reused=False).residuals(theta)
        if problem.is_in_vol:
            pool = pool.times(vega_weights(problem, labels, theta, pool))
        variances = weighted = pool.variances(residuals)
        if labels.noise.present and is_fitted:
            pool = pool.times(precision_weights(problem, labels, theta, pool, residuals))
            weighted = pool.variances(residuals)
        weights = kind_weights(weighted, slope_weight)
        if slope_weight is None and not labels.noise.present:
            # Where values alone pin the weights down, rougher slopes only draw the fit away from them.
            weights[1:] *= np.clip(problem.size / len(labels), _LEAST_OF_SLOPES, 1.0)
        return cls(pool.times(weights[pool.kind]), residuals, variances, float(weighted[0]))
