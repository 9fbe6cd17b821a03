"""The slow pricer's own word on a fit.

A solver seeks out the surrogate's errors, so the surrogate flatters its own fit. Its gap to the slow pricer
changes slowly with the parameters: added to the surrogate, it gives a better fit, which is priced in turn.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from asymcli.calibration.objective import Objective
from asymcli.calibration.solver import Solution, least_squares
from asymcli.core.accuracy import rms
from asymcli.core.box import Box, Column
from asymcli.core.errors import PricerError
from asymcli.labels.labelling import Labeller

_PRICINGS = 6
# Another pricing must promise to cut the RMSE by this share of it, and by this much vol.
_WORTH_SHARE, _WORTH_VOL = 1e-4, 1e-6
_WORTH_NOISE = 0.5  # and by this share of a simulation's noise, or the luckiest of several would be reported


def verify(
    objective: Objective, solution: Solution, labeller: Labeller, notes: list[str]
) -> tuple[Solution, int]:
    """The best of the fits that the slow pricer priced, with its own residuals, and how many it priced."""
    best, priced = _priced(objective, solution, labeller)
    pricings, trial = 1, _corrected(objective, solution, best)
    hoped = rms(trial.residuals)
    while pricings < _PRICINGS:
        error = rms(best.residuals)
        if error - hoped < _WORTH_SHARE * error + _WORTH_VOL + _WORTH_NOISE * priced.noise:
            break
        plain = _by_surrogate(objective, trial.place, trial.converged)
        true, its = _priced(objective, plain, labeller)
        pricings += 1
        if rms(true.residuals) < error:
            best, priced, trial = true, its, _corrected(objective, plain, true)
            hoped = rms(trial.residuals)
        else:  # the gap changed along the way
            trial, hoped = trial._replace(place=0.5 * (best.place + trial.place)), 0.5 * (error + hoped)
    if priced.noise:
        notes.append(
            f"The slow pricer's own noise is about {1e4 * priced.noise:.2g} bp of vol, and is in the errors."
        )
    if priced.valueless:
        notes.append(
            f"For {priced.valueless:,} quotes the slow pricer gives no time value, and so the least vol."
        )
    return best, pricings


class _Quality(NamedTuple):
    noise: float  # in vol
    valueless: int


def _priced(objective: Objective, solution: Solution, labeller: Labeller) -> tuple[Solution, _Quality]:
    contracts = objective.contracts
    quoted, scale = contracts.quoted, contracts.price_scale
    others = {name: value for name, value in labeller.box.fixed.items() if name not in quoted}
    others |= objective.parameters(solution.place) | objective.subject.held
    prices = labeller.prices(Box({}, others).filled(quoted))
    if failed := np.isnan(prices.price).sum():
        raise PricerError(f"the pricer failed on {failed:,} of the quotes: it {labeller.tally.cause}")
    vols, per_price = contracts.vols(prices.price * scale)
    noise = 0.0 if prices.std is None else float(np.median(prices.std * scale * per_price))
    residuals = (vols - objective.target) * objective.weight
    return solution._replace(residuals=residuals), _Quality(noise, int((per_price == 0).sum()))


def _by_surrogate(objective: Objective, place: Column, converged: bool) -> Solution:
    (residuals,), (slopes,) = objective(place[None])
    return Solution(place, residuals, slopes, converged)


def _corrected(objective: Objective, by_surrogate: Solution, by_pricer: Solution) -> Solution:
    gap = (by_pricer.residuals - by_surrogate.residuals) / objective.weight
    return least_squares(replace(objective, target=objective.target - gap), by_pricer.place[None], 1e-5)
