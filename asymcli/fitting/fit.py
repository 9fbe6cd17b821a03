"""From labels and a recipe to a surrogate: settle the form and the loss, then select among estimators."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from asymcli.core.band import tied
from asymcli.core.box import Box
from asymcli.core.errors import InputError
from asymcli.fitting import bounding, choices
from asymcli.fitting.checks import recipe_problems
from asymcli.fitting.coordinates import spread
from asymcli.fitting.estimators.base import Fitted
from asymcli.fitting.pieces.payoff import is_tied
from asymcli.fitting.selection import select
from asymcli.fitting.settings import NetworkModel, Recipe
from asymcli.labels.dataset import Dataset
from asymcli.structure import Structure


def _not_knocked_out(labels: Dataset, structure: Structure) -> Dataset:
    """The model is zero elsewhere by construction, and the jump would only spoil the core."""
    alive = ~np.broadcast_to(structure.knocked_out(labels.fixed | labels.inputs), len(labels))
    if np.count_nonzero(alive) < 2:
        raise InputError("there is nothing to fit: the option is already knocked out at nearly every label")
    return labels.take(alive)


def _without_repeats(labels: Dataset) -> Dataset:
    """One of each set of rows that have the same inputs and price, to nine and six digits.

    A copy says nothing new, yet it makes a fit look exact at held-out rows, and a GP's likelihood unbounded.
    If repeated inputs often have different prices they are independent draws, and all of them are kept.
    """
    keys, rng = np.zeros(len(labels), np.uint64), np.random.default_rng(0)
    for column in labels.inputs.values():
        steps = np.rint(1e9 * (column - column.min()) / (np.ptp(column) or 1.0))
        keys += steps.astype(np.uint64) * (rng.integers(2**63, dtype=np.uint64) | np.uint64(1))
    _, first, place, counts = np.unique(keys, return_index=True, return_inverse=True, return_counts=True)
    differs = (
        np.bincount(place, np.abs(labels.price - labels.price[first][place]) > 1e-6 * spread(labels.price))
        > 0
    )
    if len(first) in (1, len(labels)) or differs[counts > 1].mean() > 0.1:
        return labels
    return labels.take(differs[place] | (first[place] == np.arange(len(labels))))


def fit(
    labels: Dataset, box: Box | None, structure: Structure, recipe: Recipe, checkpoint: Path | None = None
) -> Fitted:
    """`box` is None for labels from a file. A fit goes on from `checkpoint` if that file exists."""
    if not labels.inputs:
        raise InputError("there is nothing to fit: no input varies")
    if problems := list(recipe_problems(recipe, list(labels.inputs), labels.fixed, len(labels), structure)):
        raise InputError("\n".join(problems))
    domain = bounding.domain_of(labels, box)
    labels = replace(labels, tied=frozenset(tied(domain.bands)), positive=bounding.positive(labels, box))
    labels = _without_repeats(labels)
    if structure.knock_out:
        labels = _not_knocked_out(labels, structure)
    task = choices.task_of(recipe, labels, structure, domain, is_file=box is None)
    usual, made = choices.settled(task)
    if structure.has_pieces and (
        pieces := task.shape(usual.model.type, usual.model.features).features.pieces
    ):
        task = replace(task, labels=task.labels.take(~is_tied(pieces, task.labels)))
    best, choice = select(task, usual, checkpoint)
    if recipe.optimizer.type == "auto" and isinstance(recipe.model, NetworkModel):
        made.append(choice)
    return replace(best, choices=tuple(made))
