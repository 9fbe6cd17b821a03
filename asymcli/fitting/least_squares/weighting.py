"""How much each residual and each weight counts in a fit, set by the evidence (MacKay, 1992).

The same rules serve exact labels, whose "noise" is the fit's own error: decay then fades as that error does.

Simulated prices are far noisier in some regions than in others. With one noise level for all, a fit would
chase the noise where it is high and be too stiff where it is low.
"""

from dataclasses import dataclass

import numpy as np

from asymcli.core.box import Column
from asymcli.fitting.least_squares.batches import SelectedResiduals, Selection
from asymcli.fitting.least_squares.residuals import Problem
from asymcli.labels.dataset import Dataset
from asymcli.maths.black import log_ratio, normal_pdf
from asymcli.maths.implied import has_vol
from asymcli.models.market import Market
from asymcli.models.model import Model
from asymcli.serving.volatility import inverted_vol, option_sign

# Of the noisiest direction's variance, added to each: rare large derivatives make a quiet one look exact.
_QUIETEST = 0.02

# Vega counts as no smaller than at this d1, a little beyond a delta of 1%. Further out the error in price is
# still held, but not the vol, of which a price says ever less.
_FURTHEST = 2.6
_SHORTEST = 1e-4  # years

_BINS = 8  # of each column: a thousand labels then give each bin's variance to an eighth
_ROWS_PER_BIN = 32  # of prior: a bin with as few is pulled halfway to no effect
# Added to every variance, as a share of the mean. Each variance is itself an estimate, and a label of
# zero noise (no path paid) is often a little biased.
_FLOOR = 0.1


def kind_weights(variances: np.ndarray, slope_weight: float | None = None) -> np.ndarray:
    """1 for the values; for each direction the given weight, else one that evens out the variances."""
    of_slopes = variances[1:] + _QUIETEST * variances[1:].max(initial=0.0)
    if slope_weight is not None:
        return np.append(1.0, np.full(len(of_slopes), slope_weight))
    return np.append(1.0, np.clip(variances[0] / of_slopes, 1e-6, 1e4))


def _groups(problem: Problem) -> np.ndarray:
    """For each parameter, the group that shares a decay; −1 for those with none.

    Each feature's weights are a group, so that a feature which does not matter is switched off.
    """
    groups: list[np.ndarray] = []
    for inputs, outputs in problem.layers():
        first = max((int(group.max()) + 1 for group in groups), default=0)
        of_unit = np.append(np.full(inputs, first), first + 1) if groups else np.arange(inputs + 1)
        groups.append(np.tile(of_unit, outputs))
    groups[-1][-1] = -1
    known = np.concatenate(groups)
    return np.concatenate([known, np.full(problem.size - len(known), -1)])


def weight_decay(
    problem: Problem, labels: Dataset, theta: np.ndarray, determined: np.ndarray, variance: float
) -> np.ndarray:
    """For each parameter, the penalty on its square that makes the labels most likely.

    `variance` is the mean square of the value residuals, whose weights sum to one.
    """
    groups = _groups(problem)
    decayed = groups >= 0
    # A weak prior keeps a group that has shrunk to nothing from being held there for ever.
    counts = np.bincount(groups[decayed], determined[decayed]) + 0.1
    squares = np.bincount(groups[decayed], theta[decayed] ** 2) + 0.001
    free = max(1.0 - determined.sum() / (len(labels) * (1 + problem.directions)), 0.1)
    # The rule counts the parameters of the linearised network, but a unit can also turn towards
    # whichever direction fits the noise. Unless that is charged for, decay and weights run away together.
    in_use = np.sqrt(squares[: len(problem.coordinates.matrix)])
    search = min(in_use.sum() ** 2 / (in_use @ in_use), 4.0) if labels.noise.present else 1.0
    return np.where(decayed, (counts / squares)[groups], 0.0) * (search * variance / (free * len(labels)))


def _black_terms(labels: Dataset, prices: Column, sign: float) -> tuple[Column, Column, Column, Column]:
    """The asset and the cash, the vol at which they give these prices, and the root of the maturity."""
    point = labels.fixed | labels.inputs
    guide = Market(None).guide(point)
    return guide["asset"], guide["cash"], inverted_vol(prices, point, sign), np.sqrt(point["maturity"])


def vega_weights(labels: Dataset, fitted: Column, model: Model) -> Column:
    """For each residual's square. They follow the fitted prices, so a label's own noise cannot move them."""
    sign = option_sign(model)
    assert sign
    asset, cash, vol, root = _black_terms(labels, fitted, sign)
    d1 = log_ratio(asset, cash) / (vol * root) + 0.5 * vol * root
    vega = asset * normal_pdf(np.fmin(np.abs(d1), _FURTHEST)) * np.maximum(root, np.sqrt(_SHORTEST))
    return (np.median(vega) / vega) ** 2


def vol_errors(labels: Dataset, fitted: Column, sign: float) -> Column:
    """At the labels whose delta is from 1% to 99%. A fitted price with no vol counts as a vol of zero."""
    asset, cash, vol, root = _black_terms(labels, labels.price, sign)
    return (np.nan_to_num(_black_terms(labels, fitted, sign)[2]) - vol)[has_vol(asset, cash, vol * root)]


def _binned(column: np.ndarray) -> np.ndarray:
    edges = np.quantile(column[:: max(len(column) // 4096, 1)], np.linspace(0, 1, _BINS + 1)[1:-1])
    return np.searchsorted(edges, column).astype(np.uint8)


def _smoothed(squares: np.ndarray, columns: list[np.ndarray]) -> np.ndarray:
    """A product of one step function of each column, fitted to the squares a column at a time."""
    variance = np.full(len(squares), squares.mean())
    for bins in 2 * [_binned(column) for column in columns]:
        factors = (np.bincount(bins, squares / variance) + _ROWS_PER_BIN) / (
            np.bincount(bins) + _ROWS_PER_BIN
        )
        variance *= factors[bins]
    return variance


def _fitted_prices(problem: Problem, labels: Dataset, theta: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """Never the labels' own prices: a weight that follows a label's own noise biases the fit."""
    rows, places = np.unique(wanted, return_inverse=True)
    values = Selection(rows, np.zeros_like(rows), np.ones(len(rows)))
    residuals = SelectedResiduals(problem, labels, values, reused=False).residuals(theta)
    return (labels.price[rows] + problem.coordinates.price_scale * residuals)[places]


def _is_impartial(std: np.ndarray, residuals: np.ndarray, variance: np.ndarray) -> bool:
    """A standard error from few paths is small just when its price came out low, and must not weigh it."""
    stated, errors = std / np.sqrt(variance), residuals / np.sqrt(variance)
    products = (stated - stated.mean()) * errors
    return bool(abs(products.sum()) < 3.0 * np.linalg.norm(products))


def _precision_weights(
    problem: Problem, labels: Dataset, theta: np.ndarray, pool: Selection, residuals: np.ndarray
) -> np.ndarray:
    """For each residual, its kind's mean variance over its own.

    That takes a tenth off the error of the scorecard's simulations. A stated `std` adds nothing there, but
    only it can tell rows of many paths from rows of few.
    """
    fitted = _fitted_prices(problem, labels, theta, pool.label)
    weights = np.ones(len(pool))
    for kind in np.unique(pool.kind):
        rows = np.flatnonzero(pool.kind == kind)
        label, squares = pool.label[rows], residuals[rows] ** 2
        if not squares.any():
            continue
        # With many inputs, each one's effect is too slight to measure.
        guides = [
            fitted[rows],
            *(column[label] for column in labels.inputs.values() if len(labels.inputs) <= 12),
        ]
        floored = squares + _FLOOR * squares.mean()
        variance = _smoothed(floored, guides)
        if labels.std is not None and _is_impartial(labels.std[label], residuals[rows], variance):
            variance = _smoothed(floored, [labels.std[label], *guides])
        weights[rows] = squares.mean() / variance
    return weights


@dataclass(frozen=True)
class Survey:
    """A wide sample of the residuals, and how much each counts in the steps that follow."""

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
            pool = pool.times(
                vega_weights(
                    labels.take(pool.label),
                    _fitted_prices(problem, labels, theta, pool.label),
                    problem.model(theta),
                )
            )
        variances = weighted = pool.variances(residuals)
        if labels.noise.present and is_fitted:
            pool = pool.times(_precision_weights(problem, labels, theta, pool, residuals))
            weighted = pool.variances(residuals)
        weights = kind_weights(weighted, slope_weight)
        return cls(pool.times(weights[pool.kind]), residuals, variances, float(weighted[0]))
