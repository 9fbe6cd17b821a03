"""The surrogate's own error, where the reference is a simulation.

Independent noise makes every error look larger, so a limit that seems missed is tried again on a few points
with many repeats. Paths that all labels share make it look smaller: the fit follows their error too.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np

from asymcli.core.accuracy import Tolerance, rms
from asymcli.core.box import Column
from asymcli.core.quantity import Quantity
from asymcli.labels.repeats import nudged, repeated
from asymcli.serving.surrogate import Surrogate
from asymcli.system.progress import shown_by, silent, task
from asymcli.validation.evidence import Evidence, points_at
from asymcli.validation.scores import Scores, statistics, statistics_of
from asymcli.validation.vol import with_vol

SHARED_ERRORS = 3.0  # standard errors that one set of paths may be off by
_POINTS, _FEWEST_POINTS = 128, 16
_SECONDS, _MOST_CALLS = 60.0, 2**19  # of repeats, unless the test set itself took a quarter as much
_FIRST_REPEATS = 4

Bounds = dict[str, dict[str, float]]
"""By quantity and statistic."""


def at_most(errors: Column, std: Column) -> dict[str, float]:
    """What each statistic of the true errors is confidently under, given the noise in those seen."""
    squares = errors**2 - std**2
    rmse = np.sqrt(max(squares.mean() + 2.0 * squares.std() / np.sqrt(len(errors)), 0.0))
    # Noise only adds to a mean size, but may by chance hide the one largest error.
    return statistics(np.abs(errors) + std) | {"rmse": rmse, "mean": min(np.abs(errors).mean(), rmse)}


def at_least(errors: Column, std: Column | None) -> dict[str, float]:
    """A standard error from few paying paths can be far too small, so none counts as below the usual."""
    noise = 0.0 if std is None else 6.0 * np.maximum(std, rms(std))
    return statistics(np.maximum(np.abs(errors) - noise, 0.0))


def noise(
    surrogate: Surrogate, evidence: Evidence, sets: Mapping[str, Scores], tolerance: Tolerance
) -> dict[str, Any] | None:
    """The reference's noise and, in `own`, bounds on the surrogate's own errors."""
    test = sets["test"]
    std, errors = test.noise.get("price"), test.errors("price", test.known("price"))
    if std is None and not evidence.noise.present:
        return None
    size = rms(std) if std is not None else evidence.noise.rmse or 0.0
    # A file cannot be asked again, but errors well under its stated noise show that the fit has followed it.
    shared = evidence.noise.shared or (
        evidence.labeller is None and len(errors) >= 20 and rms(errors) < 0.5 * size
    )
    found = {"rmse": size, "net_rmse": np.sqrt(max(rms(errors) ** 2 - size**2, 0.0)), "shared": shared}
    if shared:
        own = {
            quantity: _with_shared(sets, quantity)
            for quantity in test.reference
            if test.noise.get(quantity) is not None
        }
        return found | {"net_rmse": np.hypot(rms(errors), size), "own": own}
    if evidence.labeller is None:
        return found | {"own": {} if std is None else {"price": at_most(errors, std)}}
    return found | _from_repeats(surrogate, evidence, sets, tolerance)


def _with_shared(sets: Mapping[str, Scores], quantity: str) -> dict[str, float]:
    def of(scores: Scores) -> dict[str, float]:
        rows, std = scores.known(quantity), scores.noise.get(quantity)
        return statistics(
            np.abs(scores.errors(quantity, rows)) + (0.0 if std is None else SHARED_ERRORS * std[rows])
        )

    return of(sets["test"]) | {"max": max(of(s)["max"] for s in sets.values() if len(s.known(quantity)))}


def _from_repeats(
    surrogate: Surrogate, evidence: Evidence, sets: Mapping[str, Scores], tolerance: Tolerance
) -> dict[str, Any]:
    """Double the repeats until each limit that noise may have broken is met, or is missed beyond doubt."""
    assert evidence.labeller
    test, seen = sets["test"], [scores.summary() for scores in sets.values()]
    doubtful = {
        (quantity, statistic): limit
        for quantity, limits in tolerance.by_quantity().items()
        for statistic, limit in limits.items()
        if quantity in ("vol", *test.labels.columns())
        and any(
            (statistics_of(summary, quantity) or {}).get(statistic, 0.0) > limit
            for summary in (seen if statistic == "max" else seen[:1])
        )
    }
    if not doubtful:
        return {"own": {}}
    budget = min(max(_SECONDS / (evidence.pricer_seconds or _SECONDS), 4 * len(test.order)), _MOST_CALLS)
    count = int(np.clip(budget // 64, _FEWEST_POINTS, _POINTS))
    parts = [points_at(test.labels, test.order[:count])]
    if any(statistic == "max" for _, statistic in doubtful):
        parts += [points_at(s.labels, s.order[s.worst_rows("price", count // 4)]) for s in sets.values()]
    points = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
    ordinary, size = slice(min(count, len(test.order))), len(next(iter(points.values())))
    derivatives = [name for quantity, _ in doubtful for name in Quantity.named(quantity).inputs]
    at = nudged(points, evidence.labeller.box, range(1), surrogate.structure)
    values = with_vol(surrogate, at, surrogate.greeks(at, outside="extrapolate"))
    draws: list[dict[str, Column]] = []
    done, own = 0, Bounds()
    with task("Repeating the simulation", None), shown_by(silent):
        while doubtful and (not done or 2 * done * size <= budget):
            draws.append(
                repeated(
                    evidence.labeller,
                    points,
                    list(dict.fromkeys(derivatives)),
                    range(done, done := 2 * done or _FIRST_REPEATS),
                    surrogate.structure,
                )
            )
            every = {name: np.concatenate([draw[name] for draw in draws]) for name in draws[0]}
            means = {name: np.nanmean(column, axis=0) for name, column in every.items()}
            moved = {
                name: means[name] + np.nanstd(every[name], axis=0, ddof=1) / np.sqrt(done) for name in every
            }
            means, moved = (with_vol(surrogate, at, each, as_reference=True) for each in (means, moved))
            for (quantity, statistic), limit in list(doubtful.items()):
                rows = slice(None) if statistic == "max" else ordinary
                errors, std = (
                    (values[quantity] - means[quantity])[rows],
                    np.abs(moved[quantity] - means[quantity])[rows],
                )
                errors, std = errors[known := np.isfinite(errors + std)], std[known]
                bound = own.setdefault(quantity, {})[statistic] = (
                    at_most(errors, std)[statistic] if known.any() else np.nan
                )
                if not bound > limit or at_least(errors, std)[statistic] > limit:
                    del doubtful[quantity, statistic]
    return {"own": own, "points": size, "repeats": done, "undecided": [".".join(key) for key in doubtful]}
