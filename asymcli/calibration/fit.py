"""The best parameters by the surrogate, corrected and confirmed by the slow pricer.

A solver seeks out the surrogate's errors, so the surrogate flatters its own fit. Its gap to the slow pricer
changes slowly with the parameters: added to the surrogate, it gives a better fit, which is priced in turn.
"""

import math
import shlex
import time
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from asymcli.calibration.chain import Chain
from asymcli.calibration.objective import Cube, Objective, Ranges, contracts_of
from asymcli.calibration.screening import Smiles
from asymcli.calibration.settings import CalibrationSettings
from asymcli.calibration.solver import Solution, least_squares
from asymcli.calibration.subject import Subject
from asymcli.core.accuracy import rms
from asymcli.core.box import Box, Column
from asymcli.core.errors import FitError, InputError, PricerError
from asymcli.labels.labelling import Labeller

_PRICINGS = 6
# Another pricing must promise to cut the RMSE by this share of it, and by this much vol.
_WORTH_SHARE, _WORTH_VOL = 1e-4, 1e-6
_WORTH_NOISE = 0.5  # and by this share of a simulation's noise, or the luckiest of several would be reported

# A wider box must promise to cut the RMSE by this share of it, and by this much vol.
_WIDER_SHARE, _WIDER_VOL = 0.02, 1e-4
_DOWNWARDS, _UPWARDS = 10.0, (3.0, 100.0)  # the factors by which the ends of a positive range move

_STARTS = 4
_SEARCHED_QUOTES = 256  # the starts race on this many, and only the winner sees them all
# No quote's vol is known better than the first. The second is what a market's tick leaves at best.
_LEAST_NOISE, _MARKET_NOISE = 1e-4, 1e-3
_UNDETERMINED = 0.1  # a standard error, as a share of the range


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


def for_parameters(cube: Cube, solution: Solution) -> Ranges:
    """Wider ranges for the parameters on a bound, if an unbounded Gauss–Newton step would gain."""
    step = np.linalg.lstsq(solution.slopes.T, -solution.residuals)[0]
    error = rms(solution.residuals)
    if error - rms(solution.residuals + step @ solution.slopes) < _WIDER_SHARE * error + _WIDER_VOL:
        return {}
    ranges, values = {}, cube.values(solution.place)
    hoped = values + step * cube.stretch(values)
    for index in np.flatnonzero(cube.on_bound(solution.place)):
        low, high, upwards = cube.low[index], cube.high[index], solution.place[index] > 0.5
        if low > 0 and upwards:
            high *= np.clip(2.0 * hoped[index] / high, *_UPWARDS)
        elif low > 0:
            low /= _DOWNWARDS
        else:
            low, high = (low, 2.0 * high - low) if upwards else (2.0 * low - high, high)
        ranges[cube.names[index]] = low, high
    return ranges


def train_command(subject: Subject, ranges: Ranges) -> str | None:
    """None if the run has no pricer, or if its pricer allows none of these ranges to grow."""
    keys = []
    for name, (low, high) in ranges.items() if subject.config else ():
        old_low, old_high = subject.ranges[name]
        least, most = subject.limits.get(name, (-math.inf, math.inf))
        # A pricer is at its hardest on its limits, such as a correlation of 1, so stop short of them.
        low = _rounded(max(low, 0.98 * least), -1) if low < old_low else old_low
        high = _rounded(min(high, 0.98 * most), 1) if high > old_high else old_high
        if low < old_low or high > old_high:
            keys.append(f"inputs.{name}=[{min(low, old_low):g},{max(high, old_high):g}]")
    return shlex.join(["asymcli", "train", str(subject.config), *keys]) if keys else None


def _rounded(value: float, direction: int) -> float:
    """To two digits, upwards (1) or downwards (−1)."""
    unit = 10.0 ** (math.floor(math.log10(abs(value) or 1.0)) - 1)
    return direction * math.ceil(direction * value / unit - 1e-9) * unit


@dataclass(frozen=True)
class Fit:
    """The best parameters, and how they were found."""

    parameters: dict[str, float]
    std: dict[str, float]
    at_bound: list[str]
    undetermined: list[str]
    model: Column  # each quote's vol, NaN if it was not used
    surrogate_rmse: float  # what the surrogate alone claimed, at its own best fit
    pricings: int  # of all the quotes, by the slow pricer
    wider: str | None  # the command that trains a run on a wider box, if one would help
    seconds: dict[str, float]


def fit_quotes(
    chain: Chain, smiles: Smiles, subject: Subject, settings: CalibrationSettings, labeller: Labeller | None
) -> Fit:
    """Least squares in vol on the quotes that the run covers. Without a `labeller`, it is not verified."""
    cube, (contracts, ranges) = Cube(subject.free), contracts_of(chain, smiles, subject)
    whole = Objective(subject, cube, contracts, smiles.mid, _weights(chain, smiles, settings))
    starts, started = _starts(cube, settings.start), time.perf_counter()
    while True:
        chain.require(len(cube.names), _advice(chain, subject, train_command(subject, ranges)))
        # By expiry, so that a pricer can share one solve among a smile's strikes.
        rows = chain.in_order(chain.used)
        objective = whole.part(rows)
        objective = replace(objective, weight=objective.weight / rms(objective.weight))
        solution = _search(objective, starts)
        # A domain need not be a box, so whether it holds a quote depends on the parameters too.
        point = objective.contracts.points | objective.parameters(solution.place) | subject.held
        if (inside := ~np.isnan(subject.surrogate.greeks(point, outside="blank")["price"])).all():
            break
        chain.drop("outside the domain at the best fit", rows[~inside])

    misfit, solved = solution.residuals / objective.weight, time.perf_counter()
    claimed, pricings, seconds = rms(misfit), 0, {"solve": solved - started, "verify": 0.0}
    if labeller:
        solution, pricings = verify(objective, solution, labeller, chain.notes)
        misfit, seconds["verify"] = solution.residuals / objective.weight, time.perf_counter() - solved
    if not solution.converged:
        chain.notes.append("The solver ran out of steps, so a slightly better fit may exist.")

    model, values = np.full(len(chain.row), np.nan), cube.values(solution.place)
    model[rows] = objective.target + misfit
    names, std = np.array(cube.names), _std(solution, _LEAST_NOISE) * cube.stretch(values)
    return Fit(
        objective.parameters(solution.place),
        dict(zip(cube.names, std.tolist(), strict=True)),
        names[cube.on_bound(solution.place)].tolist(),
        names[_std(solution, _MARKET_NOISE) > _UNDETERMINED].tolist(),
        model,
        claimed,
        pricings,
        train_command(subject, ranges | for_parameters(cube, solution)),
        seconds,
    )


def _weights(chain: Chain, smiles: Smiles, settings: CalibrationSettings) -> Column:
    if settings.weights == "equal":
        return np.sqrt(chain.weight)
    if not chain.two_sided:
        raise InputError(f"weights=spread needs bids and asks, and {chain.source} has single quotes")
    spread = np.nan_to_num(smiles.ask - smiles.bid, nan=1.0)
    # A locked market would otherwise take all the weight.
    least = max(0.1 * np.median(spread[chain.used]), _LEAST_NOISE) if chain.used.any() else 1.0
    return np.sqrt(chain.weight) / np.maximum(spread, least)


def _starts(cube: Cube, given: dict[str, float]) -> np.ndarray:
    """The user's or the centre, and others that differ in every parameter."""
    centre = cube.values(np.full(len(cube.names), 0.5))
    first = cube.place(
        np.array([given.get(name, value) for name, value in zip(cube.names, centre, strict=True)])
    )
    levels = np.tile(np.linspace(0.2, 0.8, _STARTS - 1)[:, None], len(cube.names))
    return np.vstack([first, np.random.default_rng(0).permuted(levels, axis=0)])


def _search(objective: Objective, starts: np.ndarray) -> Solution:
    count = len(objective.target)
    if count > _SEARCHED_QUOTES:
        some = np.random.default_rng(0).choice(count, _SEARCHED_QUOTES, replace=False)
        solution = least_squares(objective, least_squares(objective.part(some), starts).place[None], 1e-5)
    else:
        solution = least_squares(objective, starts)
    if not (np.isfinite(solution.residuals).all() and np.isfinite(solution.slopes).all()):
        raise FitError(
            "the surrogate gives no price, or no slope in some parameter, at these quotes. "
            "A run on a file has slopes only where its rows vary each parameter on its own"
        )
    return solution


def _std(solution: Solution, least_noise: float) -> Column:
    """Standard errors in the unit cube, √diag (J Jᵀ / s² + I)⁻¹, for independent residuals of variance s²."""
    parameters, quotes = solution.slopes.shape
    variance = max((solution.residuals**2).sum() / max(quotes - parameters, 1), least_noise**2)
    precision = solution.slopes @ solution.slopes.T / variance + np.eye(parameters)
    return np.sqrt(np.diag(np.linalg.inv(precision)))


def _advice(chain: Chain, subject: Subject, command: str | None) -> str:
    """What the run covers of the inputs that quotes were dropped for."""
    covered = subject.surrogate.domain_text()
    names = [name for name in covered if f"outside the domain: {name}" in chain.dropped()]
    advice = "".join(f". The run's {name} is {covered[name]}" for name in names)
    if subject.underlying in names and not subject.scales:
        advice += f". Trained with structure.scales_with: [{subject.underlying}, strike], it would take any"
    advice += f". To train a wider one: {command}" if command else ""
    return f", and there are {len(subject.free)} parameters to fit{advice}"
