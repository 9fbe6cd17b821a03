"""The best parameters by the surrogate, corrected and confirmed by the slow pricer.

A solver seeks out the surrogate's errors, so the surrogate flatters its own fit. Its gap to the slow pricer
changes slowly with the parameters: added to the surrogate, it gives a better fit, which is priced in turn.
"""

import math
import shlex
import time
from dataclasses import replace

import numpy as np

from asymcli.calibration.chain import Chain
from asymcli.calibration.objective import Cube, Objective, Ranges, Solution, contracts_of, least_squares
from asymcli.calibration.result import Fit
from asymcli.calibration.screening import Smiles
from asymcli.calibration.settings import CalibrationSettings
from asymcli.calibration.subject import Subject
from asymcli.core.accuracy import rms
from asymcli.core.box import Box, Column
from asymcli.core.errors import FitError, InputError, PricerError
from asymcli.core.streams import Stream, generator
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
    """Return the best fit that the slow pricer priced, with its residuals, and the number of pricings."""
    best, noise, valueless = _priced(objective, solution, labeller)
    pricings, trial = 1, _corrected(objective, solution, best)
    predicted = rms(trial.residuals)
    while pricings < _PRICINGS:
        error = rms(best.residuals)
        if error - predicted < _WORTH_SHARE * error + _WORTH_VOL + _WORTH_NOISE * noise:
            break
        (residuals,), (jacobian,) = objective(trial.position[None])
        plain = trial._replace(residuals=residuals, jacobian=jacobian)
        priced, pricings = _priced(objective, plain, labeller), pricings + 1
        if rms(priced[0].residuals) < error:
            best, noise, valueless = priced
            trial = _corrected(objective, plain, best)
            predicted = rms(trial.residuals)
        else:  # the gap changed along the way
            trial = trial._replace(position=0.5 * (best.position + trial.position))
            predicted = 0.5 * (error + predicted)
    if noise:
        notes.append(f"The errors include the slow pricer's own noise, about {1e4 * noise:.2g} bp of vol.")
    if valueless:
        notes.append(f"For {valueless:,} quotes the slow pricer gives no time value, and so the least vol.")
    return best, pricings


def _priced(objective: Objective, solution: Solution, labeller: Labeller) -> tuple[Solution, float, int]:
    """Return the slow pricer's residuals, its noise in vol, and how many prices have no time value."""
    contracts = objective.contracts
    quoted, scale = contracts.quoted, contracts.price_scale
    others = {name: value for name, value in labeller.box.fixed.items() if name not in quoted}
    others |= objective.parameters(solution.position) | objective.subject.held
    prices = labeller.prices(Box({}, others).filled(quoted))
    if failed := np.isnan(prices.price).sum():
        raise PricerError(f"the pricer failed on {failed:,} of the quotes: it {labeller.tally.cause}")
    vols, per_price = contracts.vols(prices.price * scale)
    noise = 0.0 if prices.std is None else float(np.median(prices.std * scale * per_price))
    residuals = (vols - objective.target) * objective.weight
    return solution._replace(residuals=residuals), noise, int((per_price == 0).sum())


def _corrected(objective: Objective, by_surrogate: Solution, by_pricer: Solution) -> Solution:
    """Solve again, with the gap between the pricer and the surrogate added to the surrogate."""
    gap = (by_pricer.residuals - by_surrogate.residuals) / objective.weight
    return least_squares(replace(objective, target=objective.target - gap), by_pricer.position[None], 1e-5)


def _wider_ranges(cube: Cube, solution: Solution) -> Ranges:
    """Wider ranges for the parameters on a bound, if an unbounded Gauss–Newton step would gain."""
    step = np.linalg.lstsq(solution.jacobian.T, -solution.residuals)[0]
    error = rms(solution.residuals)
    if error - rms(solution.residuals + step @ solution.jacobian) < _WIDER_SHARE * error + _WIDER_VOL:
        return {}
    ranges, values = {}, cube.values(solution.position)
    predicted = values + step * cube.derivative(values)
    for index in np.flatnonzero(cube.on_bound(solution.position)):
        low, high, upwards = cube.low[index], cube.high[index], solution.position[index] > 0.5
        if low > 0 and upwards:
            high *= np.clip(2.0 * predicted[index] / high, *_UPWARDS)
        elif low > 0:
            low /= _DOWNWARDS
        else:
            low, high = (low, 2.0 * high - low) if upwards else (2.0 * low - high, high)
        ranges[cube.names[index]] = low, high
    return ranges


def train_command(subject: Subject, ranges: Ranges) -> str | None:
    """Return the command that trains a run on wider `ranges`, or None if no range can grow."""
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


def fit_quotes(
    chain: Chain, smiles: Smiles, subject: Subject, settings: CalibrationSettings, labeller: Labeller | None
) -> tuple[Fit, Column]:
    """Fit by least squares in vol, and return the fit and each quote's model vol, or NaN if it is unused.

    With a `labeller`, the slow pricer corrects the fit and gives its errors.
    """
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
        point = objective.contracts.points | objective.parameters(solution.position) | subject.held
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

    model, values = np.full(len(chain.row), np.nan), cube.values(solution.position)
    model[rows] = objective.target + misfit
    names, std = np.array(cube.names), _std(solution, _LEAST_NOISE) * cube.derivative(values)
    within = ((model >= smiles.bid) & (model <= smiles.ask))[rows]
    return Fit(
        parameters=objective.parameters(solution.position) | subject.held,
        std=dict(zip(cube.names, std.tolist(), strict=True)),
        at_bound=names[cube.on_bound(solution.position)].tolist(),
        undetermined=names[_std(solution, _MARKET_NOISE) > _UNDETERMINED].tolist(),
        rmse=rms(misfit),
        max=float(np.abs(misfit).max()),
        surrogate_rmse=claimed,
        within_spread=float(within.mean()) if chain.two_sided else None,
        quotes={"used": len(rows), "dropped": chain.dropped()},
        verified=labeller is not None,
        pricings=pricings,
        wider=train_command(subject, ranges | _wider_ranges(cube, solution)),
        seconds=seconds,
    ), model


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
    """Return the user's start or the centre, and others from a Latin hypercube."""
    centre = dict(zip(cube.names, cube.values(np.full(len(cube.names), 0.5)), strict=True))
    first = cube.position(np.array(list((centre | given).values())))
    levels = np.tile(np.linspace(0.2, 0.8, _STARTS - 1)[:, None], len(cube.names))
    return np.vstack([first, generator(Stream.STARTS).permuted(levels, axis=0)])


def _search(objective: Objective, starts: np.ndarray) -> Solution:
    count = len(objective.target)
    if count > _SEARCHED_QUOTES:
        some = generator(Stream.SUBSAMPLE).choice(count, _SEARCHED_QUOTES, replace=False)
        solution = least_squares(objective, least_squares(objective.part(some), starts).position[None], 1e-5)
    else:
        solution = least_squares(objective, starts)
    if not (np.isfinite(solution.residuals).all() and np.isfinite(solution.jacobian).all()):
        raise FitError(
            "the surrogate gives no price, or no slope in some parameter, at these quotes. "
            "A run on a file has slopes only where its rows vary each parameter on its own"
        )
    return solution


def _std(solution: Solution, least_noise: float) -> Column:
    """Standard errors in the unit cube, √diag (J Jᵀ / s² + I)⁻¹, for independent residuals of variance s²."""
    parameters, quotes = solution.jacobian.shape
    variance = max((solution.residuals**2).sum() / max(quotes - parameters, 1), least_noise**2)
    precision = solution.jacobian @ solution.jacobian.T / variance + np.eye(parameters)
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
