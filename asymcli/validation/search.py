"""The search for a surrogate's worst point, which random points almost never find.

It first prices suspects that the surrogate itself points to, at no cost in calls: where it bends or climbs
most, where its price is extreme, where other fits disagree with it, and far from any label. It then climbs
the true error from the worst prices seen so far, by random steps of every size (an evolution strategy, which
needs no gradient of the pricer and is not stopped by jumps).

Points are rows of the unit cube, of shape (count, inputs).
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from asymcli.core.accuracy import Tolerance
from asymcli.core.box import Column, Points, peaks, row_hashes
from asymcli.labels.dataset import Dataset
from asymcli.labels.labelling import Labeller
from asymcli.labels.repeats import Replicates
from asymcli.labels.sampling import from_unit
from asymcli.models.cores.gaussian_process import squared_distances
from asymcli.models.model import Model
from asymcli.serving.surrogate import Surrogate
from asymcli.validation.evidence import points_at
from asymcli.validation.scores import score

Measure = Callable[[np.ndarray], Column]

GENERATIONS = 6  # of the climb, which has half of the calls
_STEP, _FINEST = 0.01, 1e-7  # of each range: for the surrogate's slope and curvature, and to find a bend
_SLOPE, _CURVATURE = np.array([-1.0, 0.0, 1.0]), np.array([1.0, -2.0, 1.0])
_APART = 0.1  # of the ranges: closer points are taken to lie on one peak
_KNOWN = 512  # the worst prices seen, among which the climb picks its starts


@dataclass(frozen=True)
class Search:
    """The search for the point at which an error is the largest multiple of its limit on `max`."""

    surrogate: Surrogate
    labeller: Labeller  # its box is searched
    tolerance: Tolerance
    greeks: Sequence[str]  # the inputs whose derivatives come with each price
    rng: np.random.Generator
    repeats: int = 1  # prices of a simulation that are averaged at each point
    rivals: Sequence[Model] = ()  # other fits to the same labels
    generations: int = GENERATIONS

    def run(
        self, known: Sequence[Dataset], count: int, *, has_suspects: bool = True, stop_above: float = np.inf
    ) -> Dataset | None:
        """Prices at about `count` points, or fewer once one is `stop_above` times its limit.

        `known` are the prices that were seen before, the training labels first.
        """
        starts, heights = self._worst_of(known)
        if heights.max(initial=0.0) > stop_above:
            return None
        batch = self._suspects(count // 2, known[0]) if has_suspects else starts[:0]
        if known[0].noise.present:  # a label that looks worst may only be noisy, so it is priced again
            batch = np.vstack([batch, _peaks(starts, heights, count // 8)])
            starts, heights = starts[:0], heights[:0]
        children = max((count - len(batch)) // self.generations, 1)
        found: list[Dataset] = []
        for generation in range(self.generations + 1):
            if generation:
                # Many peaks at first, and in the end only the highest.
                parents = max(children * (self.generations + 1 - generation) // (3 * self.generations), 1)
                batch = self._mutated(np.resize(_peaks(starts, heights, parents), (children, self._size)))
            if len(priced := self._priced(batch)):
                found.append(priced)
                new = self.excess(priced)
                starts, heights = np.vstack([starts, self._unit(priced)]), np.append(heights, new)
                if new.max() > stop_above:
                    break
            elif not len(starts):
                break
        return found[0].joined(*found[1:]) if found else None

    def excess(self, labels: Dataset) -> Column:
        """For each row, the largest ratio of an error to its limit on `max`."""
        return excess(self.surrogate, labels, self.tolerance, ["max"])

    @property
    def _size(self) -> int:
        return len(self.labeller.box.sampled)

    @cached_property
    def _priced_before(self) -> set[int]:
        return set()

    def _unit(self, labels: Dataset) -> np.ndarray:
        return self.labeller.box.to_unit(points_at(labels)).T

    def _points(self, unit: np.ndarray) -> dict[str, Column]:
        return from_unit(unit.T, self.labeller.box)

    def _worst_of(self, known: Sequence[Dataset]) -> tuple[np.ndarray, Column]:
        units, heights = [], []
        for labels in filter(len, known):
            rows = np.argsort(-(ratios := self.excess(labels)))[:_KNOWN]
            unit = self._unit(labels.take(rows))
            is_inside = np.all((unit >= 0.0) & (unit <= 1.0), axis=1)
            units.append(unit[is_inside])
            heights.append(ratios[rows][is_inside])
        return np.vstack(units), np.concatenate(heights)

    def _priced(self, unit: np.ndarray) -> Dataset:
        """The prices at those points, less any that was priced before: many steps end in one corner."""
        hashes, first = np.unique(row_hashes(list(np.ascontiguousarray(unit.T))), return_index=True)
        fresh = np.sort(first[~np.isin(hashes, np.fromiter(self._priced_before, np.uint64))])
        self._priced_before.update(hashes.tolist())
        labeller, points = self.labeller, self._points(unit[fresh])
        if not len(fresh):
            return Dataset(points, np.empty(0))
        every = labeller.box.filled(points)
        if self.repeats == 1:
            prices = labeller.prices(every, self.greeks)
        else:
            replicates = Replicates(labeller, every, self.greeks, self.surrogate.structure)
            prices = replicates.add(self.repeats).mean()
        return labeller.dataset(points, prices, self.greeks, may_be_empty=True)

    def _measures(self, labels: Dataset) -> dict[str, Measure]:
        """Each is high where the surrogate may well be wrong, and costs no call.

        Most verdicts need none of them. Together they make a bad miss of the true maximum rarer.
        """
        labelled = self._unit(labels.thinned(4096))
        return {
            "curvature": lambda unit: self._differences(unit, _CURVATURE).sum(axis=0),
            "slope": lambda unit: self._differences(unit, _SLOPE).sum(axis=0),
            "extreme prices": lambda unit: np.abs(
                self._price(self._points(unit)) - np.median(labels.price[:4096])
            ),
            "distance": lambda unit: squared_distances(unit.T, labelled.T).min(axis=1),
        } | ({"disagreement": self._disagreement} if self.rivals else {})

    def _suspects(self, count: int, labels: Dataset) -> np.ndarray:
        """Points to price first: for each measure, half at its peaks and half drawn by its square."""
        pool, measures = self._pool(), self._measures(labels).values()
        each, parts = max(count // (2 * len(measures)), 1), []
        for measure in measures:
            heights = np.nan_to_num(measure(pool), posinf=1e100)
            drawn = np.argsort(-(heights**2) / self.rng.exponential(size=len(pool)))[:each]
            parts += [_peaks(pool, heights, each), pool[drawn]]
        parts[1][::2] = self._sharpened(parts[1][::2])
        return np.vstack([self._sharpened(parts[0]), *parts[1:]])

    def _sharpened(self, unit: np.ndarray) -> np.ndarray:
        """Each point moved, along the input in which the surrogate bends most, onto that very bend.

        A network can mimic a jump by a step that is far narrower than the gap between two labels, and is
        then wrong only in a sliver. Of three overlapping halves of a stencil, the most curved is kept.
        """
        rows, axes = np.arange(len(unit)), self._differences(unit, _CURVATURE).argmax(axis=0)
        centres, step = unit[rows, axes].clip(_STEP, 1 - _STEP), _STEP
        while (step := step / 2) > _FINEST:
            nodes = np.tile(unit, (5, 1, 1))
            nodes[:, rows, axes] = centres + step * np.arange(-2, 3)[:, None]
            prices = self._price(self._points(nodes.reshape(-1, self._size).clip(0.0, 1.0))).reshape(5, -1)
            centres = centres + step * (np.nan_to_num(np.abs(np.diff(prices, 2, axis=0))).argmax(axis=0) - 1)
        moved = unit.copy()
        moved[rows, axes] = np.where(np.isin(unit[rows, axes], (0.0, 1.0)), unit[rows, axes], centres)
        return moved

    def _pool(self) -> np.ndarray:
        """Points inside, on and just off the faces (as near expiry), and crowded at levels and dates."""
        count = int(np.clip(2e7 // (self._size * self.surrogate.function.core.width), 256, 4096))
        unit = self.rng.random((count, self._size))
        crowded = from_unit(unit[::5].T, self.labeller.box, self.surrogate.structure, 0.9)
        unit = self._towards_faces(unit, np.resize([0.0, 0.0, 0.3, 0.6, 0.95], (count, 1)))
        unit[::5] = self.labeller.box.to_unit(crowded).T
        return unit.clip(0.0, 1.0)

    def _towards_faces(self, unit: np.ndarray, chance: np.ndarray | float) -> np.ndarray:
        """With that chance each input goes to an end of its range: exactly, or to within 1e-4 to 0.1."""
        offset = 10 ** self.rng.uniform(-4, -1, unit.shape) * (self.rng.random(unit.shape) < 1 / 3)
        near = np.abs(self.rng.integers(2, size=unit.shape) - offset)
        return np.where(self.rng.random(unit.shape) < chance, near, unit)

    def _mutated(self, unit: np.ndarray) -> np.ndarray:
        """Each input moves by a normal step of its own size, from 0.001 to 0.5. Some jump to a face."""
        sizes = 10 ** self.rng.uniform(-3, -0.3, unit.shape)
        moved = np.clip(unit + sizes * self.rng.standard_normal(unit.shape), 0.0, 1.0)
        return self._towards_faces(moved, 0.3 / self._size)

    def _price(self, points: Points) -> Column:
        return self.surrogate.price(points, outside="extrapolate")

    def _differences(self, unit: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """|Σₖ weightₖ · price(x + k · step)| for k = −1, 0, 1 along each input, of shape (inputs, points)."""
        found, tiled = [], np.tile(unit, (3, 1))
        for axis in range(self._size):
            kept = tiled[:, axis].copy()
            tiled[:, axis] = kept.clip(_STEP, 1 - _STEP) + np.repeat([-_STEP, 0.0, _STEP], len(unit))
            found.append(np.abs(weights @ self._price(self._points(tiled)).reshape(3, -1)))
            tiled[:, axis] = kept
        return np.array(found)

    def _disagreement(self, unit: np.ndarray) -> Column:
        points = self._points(unit)
        others = [model.price(model.domain.fixed | points) for model in self.rivals]
        return np.median(np.abs(np.subtract(others, self._price(points))), axis=0)


def excess(surrogate: Surrogate, labels: Dataset, tolerance: Tolerance, statistics: Sequence[str]) -> Column:
    """For each row, the largest ratio of an error to a limit on one of these statistics.

    It is infinite where the surrogate gives no number, and zero where the labels cannot say.
    """
    limits = {
        quantity: min(found)
        for quantity, each in tolerance.by_quantity().items()
        if (found := [each[name] for name in statistics if name in each])
    }
    wanted = dict.fromkeys(limits.keys() & labels.columns().keys() - {"price"}, len(labels))
    scores, ratios = score(surrogate, labels, wanted, 0), np.zeros(len(labels))
    for quantity in limits.keys() & scores.reference.keys():
        rows = scores.known(quantity)
        own = np.nan_to_num(
            np.abs(scores.errors(quantity, rows)) / limits[quantity], nan=np.inf, posinf=np.inf
        )
        ratios[scores.order[rows]] = np.maximum(ratios[scores.order[rows]], own)
    return ratios


def _peaks(unit: np.ndarray, heights: Column, count: int) -> np.ndarray:
    return unit[peaks(heights + 1e-100, unit, count, _APART)]
