"""A search from its first generation to its last, as models."""

from typing import Any, NamedTuple

import numpy as np

from asymcli.core.errors import FitError
from asymcli.fitting.coordinates import scattered
from asymcli.fitting.search.entrant import Entrant
from asymcli.fitting.search.generation import Generation
from asymcli.fitting.settings import Recipe, Search
from asymcli.labels.dataset import Dataset
from asymcli.models.domain import Domain
from asymcli.models.forms.implied_volatility import ImpliedVolatility
from asymcli.models.model import Model, Shape
from asymcli.structure import Structure

_UNLABELLED = 2048


class Winners(NamedTuple):
    models: list[Model]  # the best first
    error: float  # the best one's mean at labels left out
    unlabelled: Dataset  # points all around the labels, each with their mean for a price
    history: list[dict[str, Any]]


def winners(shape: Shape, labels: Dataset, structure: Structure, domain: Domain, recipe: Recipe) -> Winners:
    """`shape` is that of the recipe's own model."""
    assert isinstance(recipe.optimizer, Search)
    unlabelled, lineage = _around(labels, structure, domain), recipe.lineage
    history: list[dict[str, Any]] = []
    leaders: list[Entrant] = []
    for number in range(recipe.optimizer.generations):
        rng = np.random.default_rng([recipe.seed, len(labels), number])
        generation = Generation(shape, labels, unlabelled, structure, recipe, lineage, rng, history)
        if not (leaders := generation.leaders() or leaders):  # past the deadline it fits none
            raise FitError("no network of the search had a finite error; use optimizer: levenberg-marquardt")
        lineage = lineage._replace(leaders=tuple(each.problem.finished(each.theta) for each in leaders))
    models = [
        Model(
            "implied-vol" if isinstance(own.form, ImpliedVolatility) else "dnn",
            own,
            network,
            structure,
            domain,
        )
        for own, network in lineage.leaders
    ]
    return Winners(models, leaders[0].error * leaders[0].problem.coordinates.price_scale, unlabelled, history)


def _around(labels: Dataset, structure: Structure, domain: Domain) -> Dataset:
    points = scattered(labels, _UNLABELLED, np.random.default_rng(0))
    points |= {name: points[name].clip(*domain.trained[name]) for name in labels.numeric}
    every = Dataset(points, np.full(_UNLABELLED, labels.price.mean()), fixed=labels.fixed)
    return every.take(~structure.knocked_out(labels.fixed | points)) if structure.knock_out else every
