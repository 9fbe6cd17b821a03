"""The portfolio of claims that is nearest to the labels, and the regions where they are knocked out."""

from dataclasses import replace
from itertools import product

import numpy as np

from asymcli.fitting.coordinates import sample_of, spread
from asymcli.fitting.pieces.diffusion import best_diffusion, first_guess
from asymcli.fitting.pieces.regression import by_piece, least_squares, misfit, nearness, significant
from asymcli.labels.dataset import Dataset
from asymcli.models.forms.payoff import Payoff
from asymcli.models.pieces import Pieces
from asymcli.structure import Structure

_FEWEST_KNOCKED_OUT = 8
_MOST_FACTORS = 12


def find_payoff(labels: Dataset, structure: Structure) -> Payoff:
    pieces = Pieces(structure.levels, structure.schedule, {}, (0.0,) * len(structure.levels))
    axes = list(dict.fromkeys(level.axis for level in pieces.levels))
    pieces = replace(pieces, diffusions={axis: first_guess(pieces, axis, labels) for axis in axes})
    pieces = replace(
        pieces, ties=tuple(_usual_tie(pieces, place, labels) for place in range(len(pieces.levels)))
    )
    life = float(np.max(pieces.wait(labels.fixed | labels.inputs)))
    pieces = replace(pieces, mirrors=_mirrors(pieces, labels), life=life)
    knock_outs, alive = _knock_outs(pieces, labels)

    regular = sample_of(labels.take(alive & ~is_tied(pieces, labels)))
    for axis in axes:
        pieces = replace(pieces, diffusions=pieces.diffusions | {axis: best_diffusion(pieces, axis, regular)})
    pieces = _with_side_of_dates(pieces, regular)

    inputs = tuple(name for name in labels.inputs if name not in pieces.market_inputs())[:_MOST_FACTORS]
    payoff = _with_holdings(Payoff(pieces, inputs=inputs, knock_outs=knock_outs), regular)
    payoff = _with_ties(payoff, labels.take(is_tied(pieces, labels)))
    return replace(payoff, scale=spread(_residuals(payoff, regular)))


def is_tied(pieces: Pieces, labels: Dataset) -> np.ndarray:
    """Exactly on a level with no time left, where a jump's side is a convention and a slope is infinite."""
    point = labels.fixed | labels.inputs
    on_level = sum(
        (point[level.axis] == level.value(point) for level in pieces.levels), np.zeros(len(labels))
    )
    return (on_level > 0) & (pieces.wait(point) == 0.0)


def _residuals(payoff: Payoff, labels: Dataset) -> np.ndarray:
    return labels.price - payoff.terms(labels.fixed | labels.inputs, {})["base"]


def _usual_tie(pieces: Pieces, place: int, labels: Dataset) -> float:
    """To touch a barrier is to cross it, away from most of the labels."""
    is_below = np.median(pieces.distance(place, labels.fixed | labels.inputs)) < 0
    return (1.0 if is_below else -1.0) if pieces.levels[place].barrier else 0.0


def _mirrors(pieces: Pieces, labels: Dataset) -> tuple[int, ...]:
    """The barriers, and any level that the labels do not cross, as only the far side would tell."""
    point = labels.fixed | labels.inputs
    gaps = [point[level.axis] - level.value(point) for level in pieces.levels]
    is_crossed = [np.min(gap) < 0.0 < np.max(gap) for gap in gaps]
    return tuple(place for place, level in enumerate(pieces.levels) if level.barrier or not is_crossed[place])


def _knock_outs(pieces: Pieces, labels: Dataset) -> tuple[tuple[tuple[int, float, float], ...], np.ndarray]:
    """The sides of levels on which every label is the same, and the rows that are on none of them."""
    found, alive = [], np.ones(len(labels), bool)
    for place, side in product(range(len(pieces.levels)), (-1.0, 1.0)):
        distance = side * pieces.distance(place, labels.fixed | labels.inputs)
        prices = labels.price[np.broadcast_to(distance > 0.0, len(labels))]
        is_constant = len(prices) >= _FEWEST_KNOCKED_OUT and np.ptp(prices) <= 1e-12 * np.ptp(labels.price)
        if is_constant and np.count_nonzero(alive & (distance < 0.0)) >= _FEWEST_KNOCKED_OUT:
            found.append((place, side, float(np.median(prices))))
            alive &= distance < 0.0
    return tuple(found), alive


def _with_side_of_dates(pieces: Pieces, labels: Dataset) -> Pieces:
    """Rows exactly at a date may show that it belongs to its other side."""
    if not pieces.schedule:
        return pieces
    other = replace(pieces, schedule=replace(pieces.schedule, before=not pieces.schedule.before))
    point = labels.fixed | labels.inputs
    if not np.isin(point[pieces.schedule.input], pieces.schedule.dates).any():
        return pieces
    return other if misfit(other, labels, 1.0) < 0.7 * misfit(pieces, labels, 1.0) else pieces


def _with_holdings(payoff: Payoff, labels: Dataset) -> Payoff:
    point = labels.fixed | labels.inputs
    claims, factors = payoff.pieces.claims(point), payoff.pieces.factors(point, payoff.inputs)
    pairs = list(product(range(len(claims)), range(len(factors))))
    holdings = []
    products = [claims[claim] * factors[factor] for claim, factor in pairs]
    for terms, prices in by_piece(payoff.pieces, labels, products, nearness(payoff.pieces, labels)):
        chosen = significant(terms, prices)
        weights = least_squares(terms[chosen], prices)
        holdings.append(
            tuple((*pairs[row], float(weight)) for row, weight in zip(chosen, weights, strict=True))
        )
    return replace(payoff, holdings=tuple(holdings))


def _with_ties(payoff: Payoff, tied: Dataset) -> Payoff:
    for place in range(len(payoff.pieces.levels)):
        ties = payoff.pieces.ties
        tried = [
            replace(payoff, pieces=replace(payoff.pieces, ties=(*ties[:place], tie, *ties[place + 1 :])))
            for tie in (ties[place], 0.0, 1.0, -1.0)
        ]
        payoff = min(tried, key=lambda each: np.abs(_residuals(each, tied)).sum())
    return payoff
