"""The surrogate's own error, where the reference is a simulation.

If e is an error against a reference with standard error s, then e² − s² estimates the square of the true
error without bias. s is stated by the pricer or measured at each point by pricing it again, as it varies
across the box. Repeats double until every limit is decided and the RMSE is known well, or the calls run out.

Paths that all labels share do the opposite: the fit follows their error, which is then added to its own.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np
from scipy.special import stdtrit

from asymcli.core.accuracy import STATISTICS, Tolerance, rms
from asymcli.core.box import Column
from asymcli.core.metrics import ReferenceNoise
from asymcli.core.names import Quantity
from asymcli.labels.dataset import Dataset
from asymcli.labels.repeats import Replicates
from asymcli.serving.surrogate import Surrogate
from asymcli.system.progress import shown_by, silent, task
from asymcli.validation.evidence import Evidence
from asymcli.validation.scores import Scores, judged_rows, points_of, score, statistics

_SHARED_ERRORS = 3.0  # standard errors that one set of paths may be off by
_FEWEST_ROWS = 20  # for a file's errors to show that its paths are shared
_KNOWN_WELL = 1.4  # the ratio of an interval's ends at which repeats stop, if no limit needs more
_SAMPLE = 512  # points of each set whose average is refined: with more, their own scatter hardly falls
_RACED = (8, 128)  # the fewest and the most of each set's worst points that are priced again for `max`
_FIRST_REPEATS = 4  # of each of those points
SLOW_REPEATS = 64  # all that a slow pricer is asked for, unless a limit is in doubt


def rmse_interval(errors: Column, std: Column | float) -> tuple[float, float, float]:
    """The true RMSE, √mean(e² − s²), and the ends of its 95% interval by the central limit theorem."""
    squares = errors**2 - std**2
    reach = 1.96 * squares.std() / np.sqrt(len(errors))
    estimate, low, high = np.sqrt(np.maximum(squares.mean() + np.array([0.0, -reach, reach]), 0.0))
    return estimate, low, high


def upper_ends(errors: Column, std: Column) -> dict[str, float]:
    """An upper confidence bound on each statistic of the true errors at these points."""
    rmse = rmse_interval(errors, std)[2]
    # Noise only adds to a mean size, but may by chance hide the one largest error.
    return statistics(np.abs(errors) + std) | {"rmse": rmse, "mean": min(np.abs(errors).mean(), rmse)}


def beyond_noise(errors: Column, std: Column | None) -> Column:
    """|e| less the most that noise explains in any of n prices: z = √(2 ln(n / 0.001)) standard errors.

    A standard error from few paying paths can be far too small, so none counts as below the usual.
    """
    if std is None:
        return np.abs(errors)
    return np.maximum(np.abs(errors) - np.sqrt(2 * np.log(1000 * len(errors))) * np.maximum(std, rms(std)), 0)


@dataclass
class OwnError:
    """`metrics` is the `noise` of metrics.json, and `sets` has the points whose noise was averaged away."""

    metrics: ReferenceNoise | None = None
    sets: dict[str, Scores] = field(default_factory=dict)


def own_error(
    surrogate: Surrogate, evidence: Evidence, sets: Mapping[str, Scores], tolerance: Tolerance
) -> OwnError:
    """Bound the surrogate's own error net of the reference's noise, with repeats if a limit needs them."""
    test = sets["test"]
    std, errors = test.noise.get("price"), test.errors("price", test.known("price"))
    if std is None and not evidence.test.noise.present:
        return OwnError()
    size = rms(std) if std is not None else evidence.test.noise.rmse or 0.0
    # A file cannot be asked again, but errors well under its stated noise show that the fit has followed it.
    is_followed = evidence.labeller is None and len(errors) >= _FEWEST_ROWS and rms(errors) < 0.5 * size
    if evidence.test.noise.shared or is_followed:
        own = {quantity: _with_shared(sets, quantity) for quantity in test.noise if len(test.known(quantity))}
        return OwnError({"rmse": size, "net_rmse": np.hypot(rms(errors), size), "shared": True, "own": own})
    if evidence.labeller is None:
        own = {} if std is None else {"price": upper_ends(errors, std)}
        net = rmse_interval(errors, size if std is None else std)
        return OwnError(_described(size, net) | {"own": own})
    with task("Repeating the simulation", None), shown_by(silent):
        return _Repeater(surrogate, evidence, sets, tolerance).result()


def _described(noise: float, net: tuple[float, float, float]) -> ReferenceNoise:
    return {"rmse": noise, "net_rmse": net[0], "net_rmse_interval": net[1:], "shared": False}


def _with_shared(sets: Mapping[str, Scores], quantity: str) -> dict[str, float]:
    """Each statistic on its worst set, with the error of the shared paths added at every point."""

    def measured(statistic: str, scores: Scores, rows: np.ndarray) -> float:
        shared = _SHARED_ERRORS * scores.noise[quantity][rows] if quantity in scores.noise else 0.0
        return statistics(np.abs(scores.errors(quantity, rows)) + shared)[statistic]

    return {
        statistic: max(measured(statistic, *part) for part in judged_rows(sets, quantity, statistic).values())
        for statistic in STATISTICS
    }


class _Repeater:
    """Spends a verdict's repeats: on the largest errors, on the averages, and then on the RMSE's interval."""

    def __init__(
        self, surrogate: Surrogate, evidence: Evidence, sets: Mapping[str, Scores], tolerance: Tolerance
    ) -> None:
        self.surrogate, self.evidence, self.sets = surrogate, evidence, sets
        self.own: dict[str, dict[str, float]] = {}
        self.undecided: list[str] = []
        self.refined: dict[str, Scores] = {}
        self.samples: dict[tuple[str, str], Replicates] = {}  # by set and region
        self.repeats = self.points = 0
        # Independent noise only makes errors look larger, so a limit that the noisy errors meet is met.
        self.missed = [
            (quantity, statistic, limit)
            for quantity, limits in tolerance.by_quantity().items()
            if quantity in ("vol", *sets["test"].labels.columns())
            for statistic, limit in limits.items()
            if any(
                statistics(scores.errors(quantity, rows))[statistic] > limit
                for scores, rows in judged_rows(sets, quantity, statistic).values()
            )
        ]
        self.greeks = sorted({name for each, *_ in self.missed for name in Quantity.named(each).inputs})

    def result(self) -> OwnError:
        for quantity, statistic, limit in self.missed:
            decide = self._largest if statistic == "max" else self._average
            low, high = decide(quantity, statistic, limit)
            self.own.setdefault(quantity, {})[statistic] = high
            if low <= limit < high:
                self.undecided.append(f"{quantity}.{statistic}")
        described = self._rmse()
        counts: ReferenceNoise = {"points": self.points, "repeats": self.repeats} if self.repeats else {}
        sets = dict(sorted(self.refined.items()))  # the fair sample first
        return OwnError(described | counts | {"own": self.own, "undecided": self.undecided}, sets)

    def _replicates(self, parts: list[tuple[Scores, np.ndarray]], first: int = 0) -> Replicates:
        assert self.evidence.labeller
        points = points_of(parts)
        self.points += len(next(iter(points.values())))
        return Replicates(self.evidence.labeller, points, self.greeks, self.surrogate.structure, first)

    def _scored(self, replicates: Replicates) -> Scores:
        """The surrogate against the means so far, with the standard errors of every quantity."""
        test, mean = self.sets["test"].labels, replicates.mean()
        inputs = {name: replicates.points[name] for name in test.inputs}
        price = np.where(replicates.counts > 1, mean.price, np.nan)
        labels = Dataset(inputs, price, mean.derivatives, std=mean.std, fixed=test.fixed)
        scores = score(self.surrogate, labels, {Quantity(name).name: len(labels) for name in self.greeks}, 0)
        noise = {name: each[scores.order] for name, each in replicates.standard_errors().items()}
        self.repeats = max(self.repeats, int(replicates.counts.max()))
        return replace(scores, noise={"vol": np.zeros(len(labels))} | scores.noise | noise)

    def _largest(self, quantity: str, statistic: str, limit: float) -> tuple[float, float]:
        """A race: a point is priced again until it is confidently under the limit, or one is over it.

        If the calls run out first, each must be under it by one standard error.
        """
        budget, parts = self.evidence.repeat_calls, []
        for scores, rows in judged_rows(self.sets, quantity, statistic).values():
            over = np.count_nonzero(np.abs(scores.errors(quantity, rows)) > limit)
            most = np.clip(budget // 64, *_RACED)
            parts.append((scores, scores.worst_rows(quantity, int(np.clip(over, _RACED[0], most)))))
        # New paths, as these points were chosen for the luck of their first ones.
        replicates = self._replicates(parts, first=1024)
        racing, repeats = np.arange(len(replicates.counts)), _FIRST_REPEATS
        first = np.abs(np.concatenate([scores.errors(quantity, rows) for scores, rows in parts]))
        while True:
            budget -= repeats * len(racing)
            self.refined["worst"] = scores = self._scored(replicates.add(repeats, racing))
            if not len(rows := scores.known(quantity)):
                return np.nan, np.nan
            errors, std = np.abs(scores.errors(quantity, rows)), np.abs(scores.noise[quantity][rows])
            counts = replicates.counts[scores.order[rows]]
            low = errors - stdtrit(counts - 1, 1 - 0.005 / len(rows)) * np.maximum(std, np.median(std))
            high = errors + stdtrit(counts - 1, 0.975) * std
            uncleared = first[replicates.counts < 2]  # they could not be priced again
            if low.max() > limit or high.max() <= limit:
                return float(low.max()), float(uncleared.max(initial=high.max()))
            # Repeats double, but each round leaves half of the calls, and so the field narrows to the worst.
            repeats = min(int(counts[np.argmax(high)]), budget)
            if repeats < _FIRST_REPEATS:
                return float(low.max()), float(uncleared.max(initial=(errors + std).max()))
            size = min(np.count_nonzero(high > limit), max(budget // (2 * repeats), 1))
            racing = scores.order[rows[np.argsort(-high)[:size]]]

    def _sample(self, key: tuple[str, str], scores: Scores, rows: np.ndarray, calls: int) -> Replicates:
        """A fair sample of a set, whose first prices are the set's own."""
        if key not in self.samples:
            rows = rows[: min(_SAMPLE, calls)]
            first = scores.labels.take(scores.order[rows]).columns()
            self.samples[key] = self._replicates([(scores, rows)])
            self.samples[key].include({name: column[None] for name, column in first.items()}).add(1)
        return self.samples[key]

    def _average(self, quantity: str, statistic: str, limit: float) -> tuple[float, float]:
        parts = judged_rows(self.sets, quantity, statistic)
        if len(parts["test", "all"][1]) == len(parts.get(("test", "inside"), (None, ()))[1]):
            del parts["test", "inside"]
        budget, ends = self.evidence.repeat_calls // len(parts), []
        for key, (scores, rows) in parts.items():
            sample = self._sample(key, scores, rows, budget // 4)
            while True:
                refined = self._scored(sample)
                if not len(known := refined.known(quantity)):
                    return np.nan, np.nan
                errors, std = refined.errors(quantity, known), np.abs(refined.noise[quantity][known])
                low = statistics(np.maximum(np.abs(errors) - 2.0 * std, 0.0))[statistic]
                low = rmse_interval(errors, std)[1] if statistic == "rmse" else low
                high = upper_ends(errors, std)[statistic]
                if not low <= limit < high or not _doubled(sample, budget):
                    break
            ends.append((low, high))
        low, high = np.max(ends, axis=0)
        return float(low), float(high)

    def _rmse(self) -> ReferenceNoise:
        """From the stated standard errors or from repeats, whichever gives the narrower interval."""
        test = self.sets["test"]
        rows, stated = test.known("price"), test.noise.get("price")
        found = [] if stated is None else [(rms(stated), rmse_interval(test.errors("price", rows), stated))]
        budget = SLOW_REPEATS if self.evidence.is_slow else 2 * len(rows)
        is_settled = found and (self.evidence.is_slow or _is_narrow(found[0][1]))
        if ("test", "all") in self.samples or not is_settled:
            sample = self._sample(("test", "all"), test, rows, budget)
            while True:
                self.refined["test"] = refined = self._scored(sample)
                if not len(known := refined.known("price")):  # no point could be priced again
                    size = self.evidence.test.noise.rmse or 0.0
                    return _described(size, rmse_interval(test.errors("price", rows), size))
                errors, std = refined.errors("price", known), refined.noise["price"][known]
                net = rmse_interval(errors, std)
                if _is_narrow(net) or not _doubled(sample, budget):
                    break
            noise = rms(std * np.sqrt(sample.counts[refined.order[known]]))
            found.append((found[0][0] if found else noise, net))
        return _described(*min(found, key=lambda each: each[1][2] ** 2 - each[1][1] ** 2))


def _is_narrow(net: tuple[float, float, float]) -> bool:
    return net[2] <= _KNOWN_WELL * net[1]


def _doubled(sample: Replicates, budget: int) -> bool:
    """Double the repeats, unless that would take the sample over its budget of calls."""
    if 2 * sample.counts.sum() > budget:
        return False
    sample.add(int(sample.counts.max()))
    return True
