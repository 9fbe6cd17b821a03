"""Cut a fitted model's domain down to what the evidence covers."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from asymcli.core.accuracy import Tolerance, error_statistics, rms
from asymcli.core.quantity import Quantity
from asymcli.fitting.coordinates import sample_of, spread
from asymcli.fitting.fit import fit
from asymcli.fitting.grounds.grid import errors_between, grid_levels
from asymcli.fitting.grounds.holes import holes_around, holes_in
from asymcli.fitting.grounds.span import too_thin, unspanned
from asymcli.fitting.grounds.tested import tested_part
from asymcli.fitting.settings import Recipe
from asymcli.labels.dataset import Dataset
from asymcli.labels.labelling import Labeller
from asymcli.models.domain import Domain
from asymcli.models.model import Model
from asymcli.runs.material import Material
from asymcli.serving.surrogate import Surrogate
from asymcli.structure import intrinsic
from asymcli.system.progress import shown_by, silent, task
from asymcli.validation.tails import reach, tail_count

_REFITTED_ROWS = 32_768


def grounded(
    model: Model, material: Material, labeller: Labeller | None, recipe: Recipe, tolerance: Tolerance
) -> tuple[Model, dict[str, Any]]:
    """The model as it will be served and, for each input of a grid, the errors between its levels."""
    roles, option = model.domain.roles, model.structure.european or model.structure.american
    if option and roles.maturity in model.domain.trained and model.domain.trained[roles.maturity][0] == 0.0:
        model = replace(model, payoff=intrinsic(option, discounted=False))
    between: dict[str, Any] = {}
    if labeller:
        domain = _by_pricer(model, material, labeller, tolerance, recipe)
    else:
        domain, between = _by_rows(model, material, recipe, tolerance.by_statistic())
    if tolerance.by_quantity():
        domain = tested_part(replace(model, domain=domain), material.train, material.test, material.edges)
    # The anchor's Greeks rest on the scaling, and on those of the inputs that scale with it.
    is_unconfirmed = domain.anchor_range and domain.anchor_range[0] == domain.anchor_range[1]
    if model.anchor and (is_unconfirmed or set(domain.ungrounded) & set(model.structure.scales_with)):
        domain = replace(domain, ungrounded=(*domain.ungrounded, model.anchor))
    return replace(model, domain=domain), between


def _by_pricer(
    model: Model, material: Material, labeller: Labeller, tolerance: Tolerance, recipe: Recipe
) -> Domain:
    domain = model.domain
    if material.anchor_range:
        domain = replace(domain, anchor_range=(material.anchor_range[0], material.anchor_range[1]))
    if material.failed:
        priced = material.train.joined(material.test, *filter(None, [material.edges]))
        domain = replace(domain, holes=holes_around(material.failed.inputs, priced.inputs))
    if domain.bands:
        # A Greek that was fitted, or that the verdict judges, has evidence of its own.
        limited = {name for greek in tolerance.greeks for name in Quantity.named(greek).inputs}
        known = limited.union(material.train.derivatives if recipe.loss.type == "dml" else ())
        doubtful = too_thin(model, material.train, material.test)
        domain = replace(domain, ungrounded=tuple(name for name in doubtful if name not in known))
    if domain.axis:
        with task("Following the tails", None):
            ends = reach(
                Surrogate(model),
                labeller,
                tolerance,
                spread(material.test.price),
                tail_count(len(material.test)),
                recipe.seed,
            )
        domain = replace(domain, allowed={**domain.allowed, domain.axis: ends})
    return domain


def _by_rows(
    model: Model, material: Material, recipe: Recipe, limits: Mapping[str, float]
) -> tuple[Domain, dict[str, Any]]:
    """No pricer can be asked, so the tails and the scaling reach only as far as the test rows do."""
    domain, train, test = model.domain, material.train, material.test
    tested, _ = model.rescaled(domain.fixed | test.fixed | test.inputs)
    if model.anchor:
        spots = np.append((test.fixed | test.inputs).get(model.anchor, []), domain.fixed[model.anchor])
        domain = replace(domain, anchor_range=(float(spots.min()), float(spots.max())))
    # A test row is evidence too, and is never in a hole.
    rows = train.joined(replace(test, inputs={name: tested[name] for name in train.inputs}))
    holes, between, ungrounded = list(holes_in(rows, domain)), {}, []
    if domain.axis:
        values = np.append(tested[domain.axis], np.array(domain.allowed[domain.axis], float))
        domain = replace(
            domain, allowed={**domain.allowed, domain.axis: (float(values.min()), float(values.max()))}
        )
    for name, levels in grid_levels(train).items():
        if np.mean(tested[name] > levels.highs[levels.of(tested[name])]) > 0.5:
            continue  # the test rows lie between its levels
        with task(f"Holding out levels of {name}", None), shown_by(silent):
            errors = errors_between(model, train, name, levels, partial(_refit, model, recipe), limits)
        closed = [gap for gap in range(len(levels.lows) - 1) if not {gap, gap + 1} & errors.keys()]
        holes += [levels.hole(name, gap) for gap in closed]
        if closed and name != domain.axis:  # the margin past its ends is no better founded
            ends = float(levels.lows[0]), float(levels.highs[-1])
            domain = replace(domain, allowed={**domain.allowed, name: ends})
        if 2 * len(closed) >= len(levels.lows) - 1 and not (
            recipe.loss.type == "dml" and name in train.derivatives
        ):
            ungrounded.append(name)
        if errors:
            every = np.concatenate(list(errors.values()))
            between[name] = {"points": len(every), "price": error_statistics(every), "greeks": {}}
    few = sample_of(test, 2048)
    error = rms(np.nan_to_num(model.price(domain.fixed | few.fixed | few.inputs) - few.price))
    ungrounded += unspanned(model, train, error, recipe.loss.type == "dml")
    return replace(
        domain, holes=tuple(dict.fromkeys(holes)), ungrounded=tuple(dict.fromkeys(ungrounded))
    ), between


def _refit(model: Model, recipe: Recipe, labels: Dataset) -> Model:
    return fit(sample_of(labels, _REFITTED_ROWS), None, model.structure, recipe).surrogate.function


def limitations(model: Model) -> list[str]:
    """What the domain leaves out that a user would expect in it, in words."""
    domain, notes = model.domain, []
    if domain.holes:
        more = f"; and in {len(domain.holes) - 3} more places" if domain.holes[3:] else ""
        places = "; where ".join(map(domain.hole_text, domain.holes[:3]))
        notes.append(f"There is no evidence, and so no price, where {places}{more}.")
    for name, (low, high) in domain.trained.items():
        start, end = domain.allowed[name]
        if (start is not None and start > low) or (end is not None and end < high):
            notes.append(
                f"The test points cover, and so the domain holds, only {name} in {domain.text()[name]}."
            )
    if domain.anchor_range and domain.anchor_range[1] < 1e11 * domain.anchor_range[0]:
        notes.append(
            "Scaling is confirmed, and served, for {} in [{:g}, {:g}].".format(
                model.anchor, *domain.anchor_range
            )
        )
    if domain.ungrounded:
        notes.append(
            f"The labels do not determine the Greeks in {', '.join(domain.ungrounded)}, so none is given."
        )
    return notes
