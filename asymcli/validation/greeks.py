"""Which Greeks are scored, on how many rows, and against what.

A Greek that the tolerance limits is scored on every row. The others get a random sample whose size
follows from counts alone, never from a clock, so that a run's figures repeat.
"""

import sys
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np

from asymcli.core.accuracy import Tolerance, rms
from asymcli.core.box import Column, Points, take
from asymcli.core.errors import AsymcliError, InputError
from asymcli.core.names import Quantity, greek_names
from asymcli.labels.dataset import Dataset
from asymcli.labels.labelling import Labeller
from asymcli.pricers.user.calls import with_seeds
from asymcli.serving.surrogate import Surrogate
from asymcli.system.progress import log, shown_by, silent, task
from asymcli.validation.differences import NODES, Bump, Span, bumped, differences
from asymcli.validation.evidence import Evidence, points_at
from asymcli.validation.probes import TestPlan
from asymcli.validation.scores import Scores, points_of, score
from asymcli.validation.violations import shape_checks

EVERY_ROW = sys.maxsize
FEWEST_DIFFERENCED = 30  # statistics of fewer rows are not worth the pricer's time
_TRIED = 16  # points at which a pricer's differences are tried first
MOST_SKIPPED = 0.2  # of the rows; beyond it the reference is rough, not kinked here and there


def affordable_rows(surrogate: Surrogate, order: int) -> int:
    """How many rows a secondary check may have, with derivatives up to the first or second order."""
    inputs = len(surrogate.inputs)
    # A row's cost grows with its inputs or the core's width, which for a GP is its count of labels.
    cost = max(20 * inputs, surrogate.function.core.width) * inputs ** (order - 1)
    return int(np.clip(20_000_000 // cost, 200, 100_000))


def score_with_greeks(
    surrogate: Surrogate, evidence: Evidence, tolerance: Tolerance, seed: int
) -> dict[str, Scores]:
    """The scores of each of the evidence's sets of points."""
    differenced = dict(_differenced(surrogate, evidence, tolerance))
    wanted = _wanted(surrogate, evidence.test, tolerance, differenced)
    sets = {key: score(surrogate, labels, wanted, seed) for key, labels in evidence.sets().items()}
    if differenced:
        with task("Differencing the pricer", len(differenced)) as advance, shown_by(silent):
            for name, rows in differenced.items():
                _add_differences(list(sets.values()), surrogate, evidence, name, rows, tolerance)
                advance(1, name)
    return sets


def _add_differences(
    sets: list[Scores], surrogate: Surrogate, evidence: Evidence, name: str, rows: int, tolerance: Tolerance
) -> None:
    """Extend each set's reference columns, unless the pricer fails or is too rough."""
    assert evidence.labeller
    parts = [(scores, slice(rows if scores is sets[0] else rows // 4)) for scores in sets]
    points = points_of(parts)
    span, scale = evidence.spans(surrogate)[name], evidence.scales(surrogate)[name]
    span = min(span[0], points[name].min()), max(span[1], points[name].max())
    given = evidence.test.columns()
    ends = np.cumsum([len(scores.order[part]) for scores, part in parts])[:-1]
    reference = _Reference(evidence.labeller, name, span, scale, name in evidence.test.derivatives)
    try:
        wanted = [greek for greek in greek_names([name]) if name in evidence.bumps or greek not in given]
        judged = [greek for greek in wanted if greek in tolerance.greeks] or wanted
        bump = evidence.bumps.get(name) or reference.needed_bump(take(points, slice(_TRIED)), judged)
        greeks = {greek: each for greek, each in reference.greeks(points, bump).items() if greek in wanted}
    except AsymcliError as error:
        log.warning("Derivatives in %s are not all validated: %s", name, error)
        return
    own = bumped(partial(surrogate.price, outside="extrapolate"), points, name, bump, span) if bump else {}
    for greek, column in greeks.items():
        truths = np.split(column, ends)
        for place, scores in enumerate(sets if np.isnan(truths[0]).mean() <= MOST_SKIPPED else ()):
            scores.reference[greek] = truths[place]
            if bump:
                scores.surrogate[greek][: len(truths[place])] = np.split(own[greek], ends)[place]
                scores.bumps[greek] = str(bump)


@dataclass(frozen=True)
class _Reference:
    """A pricer's Greeks in one input, by differences."""

    labeller: Labeller
    name: str
    span: Span  # which they stay inside
    scale: float
    has_slopes: bool

    def greeks(self, points: Points, bump: Bump | None) -> dict[str, Column]:
        labeller, name = self.labeller, self.name
        if bump:  # a simulation's bumped prices share their paths
            points = with_seeds(points) if labeller.pricer.opaque else points
            return bumped(lambda moved: labeller.prices(moved).price, points, name, bump, self.span)
        least = labeller.step(name, points)
        return differences(
            labeller.prices, points, name, self.span, self.scale, has_slopes=self.has_slopes, least_step=least
        )

    def needed_bump(self, points: Points, greeks: list[str]) -> Bump | None:
        """A desk's usual 1% bump if the pricer is too rough for a small step, as a grid is; else None."""
        if not self.labeller.pricer.opaque:
            return None
        small = self.greeks(points, None)
        if all(np.isnan(small[greek]).mean() <= MOST_SKIPPED / 2 for greek in greeks):
            return None
        is_level = self.span[0] > 0 and 0.04 * self.span[1] < self.scale
        bump = Bump(0.01, True) if is_level else Bump(float(f"{0.01 * self.scale:.2g}"))
        values, noise = self.with_noise(points, bump)
        is_steady = all(np.median(np.abs(noise[greek])) < 0.25 * rms(values[greek]) for greek in greeks)
        return bump if is_steady else None

    def with_noise(self, points: Points, bump: Bump) -> tuple[dict[str, Column], dict[str, Column]]:
        """The Greeks, and their noise: the change at a bump a tenth longer, over √2."""
        one, other = (self.greeks(points, bump._replace(size=times * bump.size)) for times in (1.0, 1.1))
        return one, {greek: np.nan_to_num(one[greek] - other[greek]) / np.sqrt(2.0) for greek in one}


def check_measurable(labeller: Labeller, labels: Dataset, plan: TestPlan, tolerance: Tolerance) -> None:
    """Refuse, in a few calls, a limit on a Greek that the function is too rough for."""
    points = points_at(labels, slice(_TRIED))
    for greek, limits in tolerance.greeks.items():
        name, order = Quantity.named(greek).inputs[0], Quantity.named(greek).order
        if name not in plan.box.sampled or (order == 1 and name not in plan.bumps):
            continue
        span = plan.box.sampled[name]
        reference = _Reference(labeller, name, span, span[1] - span[0], name in plan.greeks)
        is_noisy = labels.noise.present
        bump = plan.bumps.get(name) or (None if is_noisy else reference.needed_bump(points, [greek]))
        key, cure = f"tolerance.greeks.{greek}", f"set a wider test.bump.{name}, or more precise test.args"
        if bump is None:
            if is_noisy or np.isnan(reference.greeks(points, None)[greek]).mean() > 2 * MOST_SKIPPED:
                raise InputError(f"{key}: the pricer is too rough to give this Greek; {cure}")
            continue
        noise = float(np.median(np.abs(reference.with_noise(points, bump)[1][greek])))
        if noise > (limit := min(limits.by_statistic().values())):
            raise InputError(
                f"{key}: at a bump of {bump} the pricer's own {greek} is uncertain by"
                f" about {noise:.2g}, so a limit of {limit:g} cannot be judged; {cure}"
            )


def _spot_first(surrogate: Surrogate) -> list[str]:
    """The inputs with Greeks, led by the one whose second derivative is gamma."""
    roles = surrogate.function.domain.roles
    return sorted(surrogate.greek_inputs, key=lambda name: (name != roles.spot, name != roles.strike))


def _wanted(
    surrogate: Surrogate, test: Dataset, tolerance: Tolerance, differenced: dict[str, int]
) -> dict[str, int]:
    """The Greeks to ask the surrogate for, and on how many rows."""
    given = test.columns()
    shapes = {check.greek for check in shape_checks(surrogate.structure, surrogate.greek_inputs)}
    judged = set(tolerance.greeks) | (shapes if tolerance.violations is not None else set())
    wanted = {}
    for order in (1, 2):
        for name in _spot_first(surrogate):
            greek, rows = Quantity(*[name] * order).name, differenced.get(name, 0)
            if greek in given or greek in shapes:
                rows = max(rows, EVERY_ROW if greek in judged else affordable_rows(surrogate, order))
            if rows:
                wanted[greek] = rows
    return wanted


def _differenced(surrogate: Surrogate, evidence: Evidence, tolerance: Tolerance) -> Iterator[tuple[str, int]]:
    """The inputs in which to difference the pricer, each with its number of test rows.

    Gamma may ask the pricer for as many points as the test set has, and the other inputs share as
    many again. That is halved for a user's function without derivatives, and a slow one is spared it.
    """
    test = evidence.test
    if evidence.labeller is None:
        return
    is_noisy = evidence.test.noise.present or (test.std is not None and test.std.any())
    spans, rounded = evidence.spans(surrogate), [each.input for each in surrogate.structure.rounding]
    names = [name for name in _spot_first(surrogate) if name in test.derivatives or np.ptp(spans[name])]
    for name in (name for name in names if name in evidence.bumps or not is_noisy):
        shares = (1 if name == names[0] else len(names) - 1) * (1 if name in test.derivatives else 2)
        rows = min(len(test) // (NODES * shares), affordable_rows(surrogate, 2))
        given = () if name in evidence.bumps else test.columns()
        if tolerance.greeks.keys() & set(greek_names([name])) - set(given):
            yield name, EVERY_ROW
        elif name in evidence.bumps and name not in rounded:
            yield name, max(rows, FEWEST_DIFFERENCED)
        elif rows >= FEWEST_DIFFERENCED and not evidence.is_slow:
            yield name, rows
