"""Cut a fitted model's domain down to what the evidence covers.

A pricer is asked how far the tails hold. A file has none, so its rows are cross-validated instead.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np
from scipy.spatial import KDTree

from asymcli.core.accuracy import Tolerance, error_statistics, rms
from asymcli.core.box import Box, Column, Points
from asymcli.core.metrics import Estimate, Inputs
from asymcli.core.names import Quantity
from asymcli.core.streams import Stream, generator
from asymcli.fitting.adaptive.schedule import starts_from
from asymcli.fitting.coordinates import sample_of, spread
from asymcli.fitting.fit import fit
from asymcli.fitting.settings import Gpr, Recipe
from asymcli.fitting.support.doubtful import doubtful_holes, on_chords, worst_places
from asymcli.fitting.support.empty import empty_regions, holes_around
from asymcli.fitting.support.greeks import too_thin, unspanned
from asymcli.fitting.support.grid import Levels, errors_between, grid_levels
from asymcli.fitting.support.ranges import tested_part
from asymcli.labels.dataset import Dataset
from asymcli.labels.labelling import Labeller
from asymcli.models.domain import Domain
from asymcli.models.model import Model
from asymcli.runs.splits import Splits
from asymcli.serving.surrogate import Surrogate
from asymcli.structure import intrinsic
from asymcli.system.progress import shown_by, silent, task
from asymcli.validation.evidence import Findings, inputs_at
from asymcli.validation.extremes import reach, tail_count
from asymcli.validation.own_error import beyond_noise
from asymcli.validation.probes import draws
from asymcli.validation.scores import as_summary, with_vol

_FOLDS = 5  # of the cross-validation
_REFITTED_ROWS = 32_768  # in one fit; and about as many in all the folds, of which a large file runs two
_OTHER_KERNEL = {"matern52": "squared-exponential"}
# A point is doubtful if its error may be so many times a limit: 2% of the domain that far off would add as
# much again to a mean's square.
_DOUBTFUL = {"mean": 10.0, "rmse": 7.0, "p99": 1.5, "max": 1.0}
# On the scorecard's files the true error was mostly within 2.5 times the folds' second largest gap. The
# largest may be one fold's own fault.
_GAPS = 2.5


def as_served(
    model: Model, splits: Splits, labeller: Labeller, recipe: Recipe, tolerance: Tolerance
) -> Model:
    """A pricer's model with its domain, but for the failures, which the verdict may yet add to."""
    model = _with_payoff(model)
    return _finished(model, _by_pricer(model, splits, labeller, tolerance, recipe), splits, tolerance)


def served_from_file(
    model: Model, splits: Splits, recipe: Recipe, tolerance: Tolerance, folds: list[Model]
) -> tuple[Model, Findings]:
    """A file's model with its domain, and the errors to expect there."""
    model = _with_payoff(model)
    domain, estimates = _by_rows(model, splits.train, splits.test, recipe, tolerance, folds)
    return _finished(model, domain, splits, tolerance), estimates


def without_failures(model: Model, splits: Splits) -> Model:
    """The model with holes in its domain wherever the pricer failed."""
    if not splits.failed:
        return model
    holes = holes_around(splits.failed.inputs, splits.priced().inputs)
    return replace(model, domain=model.domain.constrained(*holes))


def _with_payoff(model: Model) -> Model:
    roles, option = model.domain.roles, model.structure.european or model.structure.american
    if option and roles.maturity in model.domain.trained and model.domain.trained[roles.maturity][0] == 0.0:
        return replace(model, payoff=intrinsic(option, discounted=False))
    return model


def _finished(model: Model, domain: Domain, splits: Splits, tolerance: Tolerance) -> Model:
    if tolerance.by_quantity():
        domain = tested_part(replace(model, domain=domain), splits.train, splits.test, splits.edges)
    # The anchor's Greeks rest on the scaling, and on those of the inputs that scale with it.
    is_unconfirmed = domain.anchor_range and domain.anchor_range[0] == domain.anchor_range[1]
    if model.anchor and (is_unconfirmed or set(domain.ungrounded) & set(model.structure.scales_with)):
        domain = _ungrounded(domain, model.anchor)
    return replace(model, domain=domain)


def _by_pricer(
    model: Model, splits: Splits, labeller: Labeller, tolerance: Tolerance, recipe: Recipe
) -> Domain:
    domain = model.domain
    if splits.anchor_range:
        domain = replace(domain, anchor_range=(splits.anchor_range[0], splits.anchor_range[1]))
    if domain.bands:
        # A Greek that was fitted, or that the verdict judges, has evidence of its own.
        limited = {name for greek in tolerance.greeks for name in Quantity.named(greek).inputs}
        known = limited.union(splits.train.derivatives if recipe.loss.type == "dml" else ())
        doubtful = too_thin(model, splits.train, splits.test)
        domain = replace(domain, ungrounded=tuple(name for name in doubtful if name not in known))
    if domain.axis:
        count, price_spread = tail_count(len(splits.test)), spread(splits.test.price)
        with task("Following the tails", None):
            ends = reach(Surrogate(model), labeller.reference, tolerance, price_spread, count, recipe.seed)
        domain = _between(domain, domain.axis, *ends)
    return domain


def limitations(model: Model) -> list[str]:
    """What the domain leaves out that a user would expect in it, in words."""
    domain, notes = model.domain, []
    if regions := domain.left_out():
        more = f"; and in {len(regions) - 3} more places, which the report lists" if regions[3:] else ""
        notes.append(f"There is no evidence, and so no price, where {'; where '.join(regions[:3])}{more}.")
    cut = []
    for name, (low, high) in domain.trained.items():
        start, end = domain.allowed[name]
        if (start is not None and start > low) or (end is not None and end < high):
            cut.append(f"{name} in {domain.text()[name]}")
    if cut:
        notes.append(f"The test points cover, and so the domain holds, only {_some(cut, 3)}.")
    if domain.anchor_range and domain.anchor_range[1] < 1e11 * domain.anchor_range[0]:
        low, high = domain.anchor_range
        notes.append(f"Scaling is confirmed, and served, for {model.anchor} in [{low:g}, {high:g}].")
    if domain.ungrounded:
        notes.append(
            f"The labels do not determine the Greeks in {_some(domain.ungrounded, 8)}, so none is given."
        )
    return notes


def _some(inputs: Sequence[str], most: int) -> str:
    return ", ".join(inputs[:most]) + f" and {len(inputs) - most} more inputs" * (len(inputs) > most)


def _by_rows(
    model: Model, train: Dataset, test: Dataset, recipe: Recipe, tolerance: Tolerance, folds: list[Model]
) -> tuple[Domain, Findings]:
    """The domain, and the `between_levels` and `cross_validation` of the evidence.

    The cross-validation goes on from any earlier `folds`, and leaves its own fits in that list.
    """
    domain, limits = model.domain, tolerance.by_quantity()
    if model.anchor:
        spots = np.append((test.point).get(model.anchor, []), domain.fixed[model.anchor])
        domain = replace(domain, anchor_range=(float(spots.min()), float(spots.max())))
    few = sample_of(test, 2048)
    error = rms(np.nan_to_num(model.price(domain.fixed | few.point) - few.price))
    rescaled, _ = model.rescaled(domain.fixed | test.point)
    test = replace(test, inputs={name: rescaled[name] for name in train.inputs})
    rows = train.joined(test)  # a test row is evidence too, and is never in an empty region
    domain = domain.constrained(*empty_regions(rows, domain))
    if domain.axis:
        ends = np.append(test.inputs[domain.axis], np.array(domain.allowed[domain.axis], float))
        domain = _between(domain, domain.axis, ends.min(), ends.max())

    refits, between, crossed = _Refits(model, train, recipe, limits, tuple(folds)), {}, None
    grid = grid_levels(train)
    for name in set(train.numeric) - {domain.axis} if limits else ():
        # The rows fall short of their box by about one spacing, and nothing vouches for more.
        (low, high), values = np.array(domain.allowed[name], float), rows.inputs[name]
        margin = 0.0 if name in grid else 2.0 * np.ptp(values) / len(np.unique(values))
        domain = _between(domain, name, max(low, values.min() - margin), min(high, values.max() + margin))
    for name, levels in grid.items():
        if np.mean(test.inputs[name] > levels.highs[levels.of(test.inputs[name])]) <= 0.5:
            # The test rows lie on its levels.
            with task(f"Holding out levels of {name}", None), shown_by(silent):
                domain, errors = refits.between_levels(domain, name, levels, rows, error)
            between[name] = _summary(f"between the levels of {name}", errors)
    domain = _ungrounded(domain, *unspanned(model, train, error, recipe.loss.type == "dml"))
    if limits:
        with task("Cross-validating", None), shown_by(silent):
            domain, crossed, between["all inputs"] = refits.cross_validated(domain)
        folds[:] = refits.folds
        crossed["draws"] = draws(train.take(refits.fold < len(refits.folds))) + draws(test)
    between = {name: summary for name, summary in between.items() if summary["points"]}
    return domain, {"between_levels": between, "cross_validation": crossed}


@dataclass(frozen=True)
class _Refits:
    """A model, and what it takes to fit it again on some of its rows."""

    model: Model
    train: Dataset
    recipe: Recipe
    limits: Mapping[str, dict[str, float]]  # by quantity and statistic
    earlier: tuple[Model, ...]  # the folds of a fit that stopped early

    def refit(self, labels: Dataset, number: int = 0) -> Model:
        """A fit to these rows. Each `number` has other weights or another kernel, so that errors differ."""
        box, settings = Box(self.model.domain.trained, self.model.domain.fixed), self.recipe.model
        if isinstance(settings, Gpr) and number in (2, 4):
            settings = settings.model_copy(update={"kernel": _OTHER_KERNEL.get(settings.kernel, "matern52")})
        # Any other weights have seen the rows that are left out.
        starts = starts_from(*self.earlier[number - 1 : number]) if number else ()
        recipe = replace(self.recipe, model=settings, starts=starts, seed=self.recipe.seed + number)
        return fit(sample_of(labels, _REFITTED_ROWS), box, self.model.structure, recipe).surrogate.function

    @cached_property
    def fold(self) -> np.ndarray:
        """Each row's fold. A group stays whole.

        A row that alone has its category's value is in none. Nor is one at the end of a range, such as a
        grid's face: a fit without it would have to extrapolate, which the model never does there.
        """
        train, rng = self.train, generator(Stream.FOLDS, self.recipe.seed)
        codes = np.arange(len(train)) if train.groups is None else train.groups
        groups = np.unique(codes, return_inverse=True)[1]
        fold = rng.permutation(groups.max() + 1)[groups] % _FOLDS
        at_ends = [np.isin(x, [x.min(), x.max()]) for x in map(train.inputs.__getitem__, train.numeric)]
        if np.mean(is_end := np.isin(groups, groups[np.any(at_ends, axis=0)])) < 0.5:
            fold[is_end] = _FOLDS
        for name, values in train.inputs.items():
            kinds = values if name in train.categories else values == values[0]
            for kind in np.unique(kinds):
                if len(np.unique(fold[kinds == kind])) == 1:
                    fold[kinds == kind] = _FOLDS
        return fold

    @cached_property
    def folds(self) -> list[Model]:
        count = int(np.clip(_REFITTED_ROWS // len(self.train), 2, _FOLDS))
        return [self.refit(self.train.take(self.fold != number), number + 1) for number in range(count)]

    def between_levels(
        self, domain: Domain, name: str, levels: Levels, rows: Dataset, on_levels: float
    ) -> tuple[Domain, dict[str, Column]]:
        """The domain less the gaps that held-out levels do not support, and the errors in the rest."""
        judged: dict[str, dict[str, float]] = {"price": {}, **self.limits}
        between = partial(errors_between, self.model, self.train, name, levels)
        found = {
            q: between(partial(_values, q), self.refit, limits, on_levels) for q, limits in judged.items()
        }
        sound = set.intersection(*map(set, found.values()))
        closed = [gap for gap in range(len(levels.lows) - 1) if not {gap, gap + 1} & sound]
        holes = [levels.hole(name, gap) for gap in closed]
        domain = domain.constrained(*(hole for hole in holes if hole not in domain.constraints))
        if closed and name != domain.axis:  # nothing vouches for a margin past its ends
            domain = _between(domain, name, rows.inputs[name].min(), rows.inputs[name].max())
        is_fitted = self.recipe.loss.type == "dml" and name in self.train.derivatives
        if 2 * len(closed) >= len(levels.lows) - 1 and not is_fitted:
            domain = _ungrounded(domain, name)
        errors = {quantity: [each[level] for level in sound] for quantity, each in found.items()}
        return domain, {quantity: np.concatenate(parts) for quantity, parts in errors.items() if parts}

    def cross_validated(self, domain: Domain) -> tuple[Domain, Estimate, Estimate]:
        """The domain less a few doubtful places, and the error statistics at and between the rows."""
        train = self.train
        judged = [q for q in self.limits if set(Quantity.named(q).inputs).isdisjoint(domain.ungrounded)]
        left_out = {quantity: self._left_out(quantity) for quantity in judged}
        allowed = {q: min(_DOUBTFUL[name] * limit for name, limit in self.limits[q].items()) for q in judged}
        scales = {name: np.ptp(column) or 1.0 for name, column in train.inputs.items()}
        some = slice(None, None, 1 + len(train) // _REFITTED_ROWS)
        tree = KDTree(np.column_stack([train.inputs[name][some] / scale for name, scale in scales.items()]))

        def expected(quantity: str, points: Points) -> Column:
            """What the folds' gaps suggest or, if more, the nearest row's error when it was left out."""
            at = np.column_stack([points[name] / scale for name, scale in scales.items()])
            nearest = np.nan_to_num(left_out[quantity][some][tree.query(at, eps=1.0)[1]])
            gap = self._gaps(quantity, points)[-2 if len(self.folds) > 2 else -1]
            return np.maximum(_GAPS * gap, nearest)

        def excess(points: Points) -> Column:
            return np.max([expected(quantity, points) / allowed[quantity] for quantity in judged], axis=0)

        if judged:
            domain = domain.constrained(*doubtful_holes(excess, train, domain))
        is_served = domain.contains(domain.fixed | train.inputs)
        chords = on_chords(train, 4096, generator(Stream.SUPPORT, 2))
        chords = {name: np.append(chords[name], x) for name, x in sample_of(train, 256).inputs.items()}
        is_inside = domain.contains(domain.fixed | chords)
        at_rows, off_rows, worst = {}, {}, {}
        places: list[tuple[float, Inputs]] = []
        for quantity in judged:
            errors = left_out[quantity][is_served]
            at_rows[quantity] = errors[np.isfinite(errors)]
            # Two fits' errors are about independent, so their gap is √2 times either's on average.
            off_rows[quantity] = np.median(self._gaps(quantity, chords), axis=0)[is_inside] / np.sqrt(2.0)
            points, errors = worst_places(partial(expected, quantity), train, domain, 0)
            worst[quantity] = errors.max(initial=0.0)
            if worst[quantity]:
                row = inputs_at(replace(train, inputs=dict(points)), int(errors.argmax()))
                places.append((worst[quantity] / allowed[quantity], row))
        between = _summary("between the rows, by how far other fits differ", off_rows, **worst)
        if places:
            between["worst"] = max(places, key=lambda place: place[0])[1]
        return domain, _summary("rows left out in turn", at_rows), between

    def _gaps(self, quantity: str, points: Points) -> np.ndarray:
        """The folds' distances from the model, a row for each, in rising order at each point."""
        own = _values(quantity, self.model, points)
        gaps = np.abs([_values(quantity, each, points) - own for each in self.folds])
        return np.sort(np.nan_to_num(gaps, posinf=1e100), axis=0)

    def _left_out(self, quantity: str) -> Column:
        """Each row's error under the fold that left it out, or the model if that is more; less its noise."""
        train, truth = self.train, self.train.columns()
        at = train.point
        if quantity == "vol":
            truth = with_vol(Surrogate(self.model), at, truth, as_reference=True)
        if quantity not in truth:
            return np.full(len(train), np.nan)
        errors = np.abs(_values(quantity, self.model, train.inputs) - truth[quantity])
        for number, model in enumerate(self.folds):
            rows = self.fold == number
            unseen = np.abs(_values(quantity, model, train.take(rows).inputs) - truth[quantity][rows])
            errors[rows] = np.maximum(errors[rows], unseen)
        if train.std is None:
            return errors
        return beyond_noise(errors, train.std) if quantity == "price" else np.full(len(train), np.nan)


def _values(quantity: str, model: Model, points: Points) -> Column:
    """NaN where there is none to judge: a Greek at expiry, or a vol far from the money."""
    point, inputs = model.domain.fixed | dict(points), Quantity.named(quantity).inputs
    with np.errstate(all="ignore"):
        values = model.greeks(point, inputs[:1], inputs[1:]) if inputs else {"price": model.price(point)}
        if quantity == "vol":
            values = with_vol(Surrogate(model), point, values, as_reference=True)
    return np.broadcast_to(values[quantity], np.shape(values["price"]))


def _summary(where: str, errors: Mapping[str, Column], **largest: float) -> Estimate:
    found = {quantity: error_statistics(each) for quantity, each in errors.items() if len(each)}
    for quantity in found.keys() & largest:
        found[quantity]["max"] = float(largest[quantity])
    return {"where": where, **as_summary(max(map(len, errors.values()), default=0), found)}


def _between(domain: Domain, name: str, low: float, high: float) -> Domain:
    return replace(domain, allowed={**domain.allowed, name: (float(low), float(high))})


def _ungrounded(domain: Domain, *names: str) -> Domain:
    return replace(domain, ungrounded=tuple(dict.fromkeys([*domain.ungrounded, *names])))
