"""Cut a fitted model's domain down to what the evidence covers."""

from dataclasses import replace
from typing import Any

from asymcli.core.accuracy import Tolerance
from asymcli.core.names import Quantity
from asymcli.fitting.coordinates import spread
from asymcli.fitting.settings import Recipe
from asymcli.fitting.support.empty import holes_around
from asymcli.fitting.support.greeks import too_thin
from asymcli.fitting.support.ranges import tested_part
from asymcli.labels.labelling import Labeller
from asymcli.models.domain import Domain
from asymcli.models.model import Model
from asymcli.runs.splits import Splits
from asymcli.serving.surrogate import Surrogate
from asymcli.structure import intrinsic
from asymcli.system.progress import task
from asymcli.training.file_support import by_rows
from asymcli.validation.tails import reach, tail_count


def as_served(
    model: Model, splits: Splits, labeller: Labeller, recipe: Recipe, tolerance: Tolerance
) -> Model:
    """A pricer's model with its domain, but for the failures, which the verdict may yet add to."""
    model = _with_payoff(model)
    return _finished(model, _by_pricer(model, splits, labeller, tolerance, recipe), splits, tolerance)


def served_from_file(
    model: Model, splits: Splits, recipe: Recipe, tolerance: Tolerance, folds: list[Model]
) -> tuple[Model, dict[str, Any]]:
    """A file's model with its domain, and the errors to expect there as fields of `Evidence`."""
    model = _with_payoff(model)
    domain, estimates = by_rows(model, splits.train, splits.test, recipe, tolerance, folds)
    return _finished(model, domain, splits, tolerance), estimates


def without_failures(model: Model, splits: Splits) -> Model:
    """With holes wherever the pricer failed."""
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
        domain = replace(domain, ungrounded=(*domain.ungrounded, model.anchor))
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
        domain = replace(domain, allowed={**domain.allowed, domain.axis: ends})
    return domain


def limitations(model: Model) -> list[str]:
    """What the domain leaves out that a user would expect in it, in words."""
    domain, notes = model.domain, []
    if regions := domain.left_out():
        more = f"; and in {len(regions) - 3} more places, which the report lists" if regions[3:] else ""
        notes.append(f"There is no evidence, and so no price, where {'; where '.join(regions[:3])}{more}.")
    for name, (low, high) in domain.trained.items():
        start, end = domain.allowed[name]
        if (start is not None and start > low) or (end is not None and end < high):
            notes.append(
                f"The test points cover, and so the domain holds, only {name} in {domain.text()[name]}."
            )
    if domain.anchor_range and domain.anchor_range[1] < 1e11 * domain.anchor_range[0]:
        low, high = domain.anchor_range
        notes.append(f"Scaling is confirmed, and served, for {model.anchor} in [{low:g}, {high:g}].")
    if domain.ungrounded:
        notes.append(
            f"The labels do not determine the Greeks in {', '.join(domain.ungrounded)}, so none is given."
        )
    return notes
