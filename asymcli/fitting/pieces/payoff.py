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

_FEWEST_KNOCKED_OUT = 6
_EARLY = 0.05  # of the longest wait: later, any payoff that is flat beyond a level looks knocked out
_CLEARLY = 0.7  # of the other side's misfit
_MOST_FACTORS = 12


def find_payoff(labels: Dataset, structure: Structure) -> Payoff:
    pieces = _first_pieces(labels, structure)
    knock_outs, alive = _knock_outs(pieces, labels)

    regular = sample_of(labels.take(alive & ~is_tied(pieces, labels)))
    for axis in pieces.diffusions:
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


def _first_pieces(labels: Dataset, structure: Structure) -> Pieces:
    point, levels, schedule = labels.fixed | labels.inputs, structure.levels, structure.schedule
    gaps = [point[level.axis] - level.value(point) for level in levels]
    # To touch a barrier is to cross it, away from most of the labels.
    ties = tuple(
        level.barrier * (1.0 if np.median(gap) < 0.0 else -1.0)
        for level, gap in zip(levels, gaps, strict=True)
    )
    # A level that the labels do not cross may be a barrier too, as only its far side would tell.
    mirrors = tuple(
        place
        for place, gap in enumerate(gaps)
        if levels[place].barrier or not np.min(gap) < 0.0 < np.max(gap)
    )
    pieces = Pieces(
        levels, schedule, {}, ties, mirrors, float(np.max(schedule.wait(point))) if schedule else 0.0
    )
    return replace(
        pieces, diffusions={level.axis: first_guess(pieces, level.axis, labels) for level in levels}
    )


def _knock_outs(pieces: Pieces, labels: Dataset) -> tuple[tuple[tuple[int, float, float], ...], np.ndarray]:
    """The sides of levels on which every label is the same, and the rows that are on none of them."""
    point, found, alive = labels.fixed | labels.inputs, [], np.ones(len(labels), bool)
    is_early = pieces.wait(point) >= _EARLY * pieces.life
    for place, side in product(range(len(pieces.levels)), (-1.0, 1.0)):
        distance = np.broadcast_to(side * pieces.distance(place, point), len(labels))
        prices = labels.price[distance > 0.0]
        fewest = min(np.sum(is_early & (distance > 0.0)), np.sum(alive & (distance < 0.0)))
        if fewest >= _FEWEST_KNOCKED_OUT and np.ptp(prices) <= 1e-12 * np.ptp(labels.price):
            found.append((place, side, float(np.median(prices))))
            alive &= distance < 0.0
    return tuple(found), alive


def _with_side_of_dates(pieces: Pieces, labels: Dataset) -> Pieces:
    """Unless it is known, it is after the event, or what rows exactly at a date clearly show."""
    schedule = pieces.schedule
    if (
        not schedule
        or schedule.before is not None
        or not np.isin(labels.inputs.get(schedule.input, []), schedule.dates).any()
    ):
        return pieces
    other = replace(pieces, schedule=replace(schedule, before=True))
    return other if misfit(other, labels, 1.0) < _CLEARLY * misfit(pieces, labels, 1.0) else pieces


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
