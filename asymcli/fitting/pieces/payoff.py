"""The portfolio of claims that is nearest to the labels, and the regions where they are knocked out."""

from dataclasses import replace
from itertools import product

import numpy as np

from asymcli.fitting.coordinates import sample_of, spread
from asymcli.fitting.pieces.diffusion import best_diffusion, first_guess, with_diffusion
from asymcli.fitting.pieces.regression import by_piece, misfit, nearness, significant, with_ridge
from asymcli.labels.dataset import Dataset
from asymcli.maths.regression import coefficients
from asymcli.models.forms.base import Supports, support_terms
from asymcli.models.forms.payoff import Payoff
from asymcli.models.pieces import Pieces
from asymcli.structure import Structure

_FEWEST_KNOCKED_OUT = 6  # labels on each side of a level
_EARLY = 0.05  # of the longest wait: later, any payoff that is flat beyond a level looks knocked out
_CLEARLY = 0.7  # of the other side's misfit
_MOST_FACTORS = 12  # inputs that a holding may be linear in
_BLUNTEST = 1 / 14  # of its axis: a level that is nowhere this sharp is blurred, as in probing
_MOSTLY = 0.1  # of the prices' spread


def find_payoff(labels: Dataset, structure: Structure, supports: Supports = (None, None)) -> Payoff:
    """The guide for each axis, the knocked-out regions, and the holdings of each piece between dates."""
    payoff, alive = _with_knock_outs(_first_pieces(labels, structure), labels)
    pieces = payoff.pieces

    for bound in support_terms(supports, labels.inputs).values():  # there the bound is the price
        alive &= np.abs(labels.price - bound) > 1e-9 * spread(labels.price)
    regular = sample_of(labels.take(alive & ~is_tied(pieces, labels)))
    for axis in pieces.diffusions:
        pieces = with_diffusion(pieces, axis, best_diffusion(pieces, axis, regular, structure.exchangeable))
    pieces = _with_side_of_dates(pieces, regular)

    # A holding that grew with one of several exchangeable inputs would jump where they change places.
    excluded = pieces.market_inputs().union(*structure.exchangeable)
    inputs = tuple(name for name in labels.inputs if name not in excluded)[:_MOST_FACTORS]
    # On one stock a network learns the products of two dates' claims just as well by itself.
    compound = any(level.kind for level in pieces.levels)
    payoff = _with_holdings(replace(payoff, pieces=pieces, inputs=inputs, compound=compound), regular)
    payoff = _with_ties(payoff, labels.take(is_tied(pieces, labels)))
    return replace(payoff, scale=spread(_residuals(payoff, regular)), supports=supports)


def is_worth_holding(payoff: Payoff, labels: Dataset) -> bool:
    """Whether the portfolio takes out a sharp part of the price, or nearly all of it.

    Otherwise its own errors are harder to fit than the price. On a call on the worst of six stocks with 15
    correlations it leaves a third of the spread, and a network does half again as badly on top of it.
    """
    pieces = payoff.pieces
    has_jumps = bool(pieces.pending(labels.point)) or any(each.barrier for each in pieces.levels)
    return has_jumps or is_sharp(pieces, labels) or payoff.scale < _MOSTLY * spread(labels.price)


def is_sharp(pieces: Pieces, labels: Dataset) -> bool:
    """Whether a hundredth of the labels have so little variance left that some level is a corner to them."""
    point = labels.point
    for level in (level for level in pieces.levels if level.axis in pieces.diffusions):
        diffusion = pieces.diffusions[level.axis]
        width = diffusion.single(level, point, pieces.wait(point))[1]
        width = width * (np.mean(level.value(point)) if diffusion.lognormal else 1.0)
        if np.quantile(width, 0.01) < _BLUNTEST * np.ptp(level.gap(point)):
            return True
    return False


def is_tied(pieces: Pieces, labels: Dataset) -> np.ndarray:
    """Whether each label is exactly where the price jumps, so that its side is a convention.

    That is on a level with no time left, or on a barrier whose side is not known.
    """
    point, tied = labels.point, np.zeros(len(labels), bool)
    for level in pieces.levels:
        is_open = (level.barrier and not level.side) | (pieces.wait(point) == 0.0)
        tied |= (level.gap(point) == 0.0) & is_open
    return tied


def _residuals(payoff: Payoff, labels: Dataset) -> np.ndarray:
    return labels.price - payoff.terms(labels.point, {})["base"]


def _first_pieces(labels: Dataset, structure: Structure) -> Pieces:
    point, levels, schedule = labels.point, structure.levels, structure.schedule
    gaps = [level.gap(point) for level in levels]
    # Until something says otherwise, to touch a barrier is to cross it, away from most of the labels.
    ties = tuple(
        level.side or level.barrier * (1.0 if np.median(gap) < 0.0 else -1.0)
        for level, gap in zip(levels, gaps, strict=True)
    )
    axes = [level.axis for level in levels if not (schedule and schedule.input in level.underlyings)]
    # A level that the labels do not cross may be a barrier too, as only its far side would tell.
    mirrors = tuple(
        place
        for place, (level, gap) in enumerate(zip(levels, gaps, strict=True))
        if level.axis in axes and not level.kind and (level.barrier or not np.min(gap) < 0.0 < np.max(gap))
    )
    life = float(np.max(schedule.wait(point))) if schedule else 0.0
    pieces = Pieces(levels, schedule, {}, ties, mirrors, life)
    return replace(pieces, diffusions={axis: first_guess(pieces, axis, labels) for axis in axes})


def _with_knock_outs(pieces: Pieces, labels: Dataset) -> tuple[Payoff, np.ndarray]:
    """With the sides of levels on which every label is the same, and the rows that are on none of those.

    To touch such a level is to be knocked out, unless its side is known.
    """
    point, found, alive = labels.point, [], np.ones(len(labels), bool)
    is_early, ties = pieces.wait(point) >= _EARLY * pieces.life, list(pieces.ties)
    for (place, level), side in product(enumerate(pieces.levels), (-1.0, 1.0)):
        beyond = np.broadcast_to(side * level.gap(point), len(labels))
        prices = labels.price[beyond > 0.0]
        fewest = min(np.sum(is_early & (beyond > 0.0)), np.sum(alive & (beyond < 0.0)))
        if fewest >= _FEWEST_KNOCKED_OUT and np.ptp(prices) <= 1e-12 * np.ptp(labels.price):
            found.append((place, side, float(np.median(prices))))
            ties[place] = level.side or side
            alive &= beyond < 0.0
    return Payoff(replace(pieces, ties=tuple(ties)), knock_outs=tuple(found)), alive


def _with_side_of_dates(pieces: Pieces, labels: Dataset) -> Pieces:
    """The pieces with the side of their dates, if unknown: after, unless rows at a date show otherwise."""
    schedule = pieces.schedule
    if not schedule or schedule.before is not None:
        return pieces
    if not np.isin(labels.inputs.get(schedule.input, []), schedule.dates).any():
        return pieces
    other = replace(pieces, schedule=replace(schedule, before=True))
    return other if misfit(other, labels, 1.0) < _CLEARLY * misfit(pieces, labels, 1.0) else pieces


def _with_holdings(payoff: Payoff, labels: Dataset) -> Payoff:
    point = labels.point
    claims = payoff.pieces.claims(point, compound=payoff.compound)
    factors = payoff.pieces.factors(point, payoff.inputs)
    pairs = list(product(range(len(claims)), range(len(factors))))
    holdings = []
    products = [claims[claim] * factors[factor] for claim, factor in pairs]
    # Noise is as large near a date as anywhere, so weighing those rows up would only fit more of it.
    weighting = 1.0 if labels.noise.present else nearness(payoff.pieces, labels)
    for terms, prices in by_piece(payoff.pieces, labels, products, weighting):
        if labels.noise.present and len(prices):
            terms, prices = with_ridge(terms, prices)
        chosen = significant(terms, prices)
        weights = zip(chosen, coefficients(terms[chosen], prices).tolist(), strict=True)
        holdings.append(tuple((*pairs[term], weight) for term, weight in weights))
    return replace(payoff, holdings=tuple(holdings))


def _with_ties(payoff: Payoff, tied: Dataset) -> Payoff:
    """With the side of each level that best fits the labels that are exactly on it."""
    for place, level in enumerate(payoff.pieces.levels):
        ties = payoff.pieces.ties
        others = () if level.side or not len(tied) else (1.0, -1.0) if level.barrier else (0.0, 1.0, -1.0)
        tried = [
            replace(payoff, pieces=replace(payoff.pieces, ties=(*ties[:place], tie, *ties[place + 1 :])))
            for tie in (ties[place], *others)
        ]
        payoff = min(tried, key=lambda each: np.abs(_residuals(each, tied)).sum())
    return payoff
