"""Why a run missed its tolerance, and the overrides that should help, taken together."""

import math
import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from asymcli.config.schema import Config
from asymcli.core import capacity
from asymcli.core.box import Column
from asymcli.core.errors import PricerError
from asymcli.core.noise import Noise
from asymcli.fitting.coordinates import sample_of
from asymcli.fitting.settings import Gpr, NetworkModel
from asymcli.labels.dataset import Dataset
from asymcli.labels.labelling import Labeller
from asymcli.models.cores.activations import units
from asymcli.models.cores.gated import GatedEnsemble
from asymcli.models.cores.network import Network
from asymcli.models.model import Model
from asymcli.serving.surrogate import Surrogate
from asymcli.validation.misses import Miss, excess, has_pattern, largest_at
from asymcli.validation.validate import Validation

_WIDTHS, _STEPS = (16, 36), 400  # of each of a larger network's layers, and of its fit
_PATHS = re.compile("path|sim", re.IGNORECASE)  # in the name of a function's argument

_SUSPECTS = 2  # inputs
_REACH, _NODES = 0.05, 7  # of a range, each way; prices along that
_HALVINGS = 30

_MORE = (2.0, 16.0)  # the least and the most times as many labels or paths to advise
_AS_BAD = 0.6  # of the test points' RMSE: a fit that is this far from its own labels has not learnt them
_BEYOND_NOISE = 1.2  # a residual must be so many times the noise, which is itself known to about 10%
_RARE = 0.05  # of the test points


def more_labels(config: Config, labels: Dataset, times: int) -> list[str]:
    samples = min(
        times * len(labels), capacity.GP_ROWS if isinstance(config.model, Gpr) else capacity.SAMPLES
    )
    overrides = [f"samples={samples}"] if samples > (config.samples or 0) else []
    if config.method != "adaptive" and not labels.noise.present:
        overrides.append(
            "sampling=adaptive" if isinstance(config.sampling, str) else "sampling.method=adaptive"
        )
    return overrides + _more_time(config, times)


def more_of_a_file(config: Config) -> list[str]:
    """Its other rows or, failing that, the mean of several networks."""
    if config.samples:
        return ["samples=null"]
    return ["model.members=8"] if isinstance(config.model, NetworkModel) and config.model.members == 1 else []


def more_paths(config: Config, times: int) -> list[str]:
    settings = config.pricer.model_dump(include={"paths", "args"}) if config.pricer else {}
    counts = {f"args.{key}": value for key, value in settings.pop("args", {}).items() if _PATHS.search(key)}
    return [
        f"pricer.{key}={value * times}" for key, value in (settings | counts).items() if type(value) is int
    ]


def larger_model(config: Config, model: Model) -> list[str]:
    if isinstance(model.core, GatedEnsemble):  # it grows with the time that it is given
        return [f"budget={4 * (config.budget or 75):g}"]
    if not isinstance(model.core, Network):
        return ["model.type=dnn"]
    hidden, members = model.core.hidden, getattr(config.model, "members", 1)
    width, activation = (
        int(np.clip(1.5 * max(hidden) / members, *_WIDTHS)),
        getattr(config.model, "activation", "tanh"),
    )
    wider = [width - width % unit.rows for unit in units(activation, int(np.clip(len(hidden), 3, 4)))]
    overrides = [f"model.hidden={_listed(wider)}"]
    if config.optimizer.type in ("adam", "search"):
        overrides.append("optimizer.type=levenberg-marquardt")
    steps = max(_STEPS, 2 * (getattr(config.optimizer, "steps", None) or 0))
    return [*overrides, f"optimizer.steps={steps}", *_more_time(config, 4)]


def another_date(config: Config, name: str, date: float) -> list[str]:
    known = (config.structure.dates or {}).get(name, ())
    return [f"structure.dates.{name}={_listed(dict.fromkeys([*known, date]))}"]


def other_ranges(ranges: Mapping[str, tuple[float, float]]) -> list[str]:
    return [f"inputs.{name}={_listed(float(f'{end:.12g}') for end in ends)}" for name, ends in ranges.items()]


def _more_time(config: Config, times: int) -> list[str]:
    return [f"budget={times * config.budget:g}"] if config.budget else []


def _listed(values: Iterable[float | str]) -> str:
    return f"[{','.join(map(str, values))}]"


class Jump(NamedTuple):
    input: str
    at: float
    size: float
    is_fixed: bool  # whether it stays there as the other inputs move


def jump_near(
    surrogate: Surrogate, labeller: Labeller, point: Mapping[str, float], least: float
) -> Jump | None:
    """One of at least that size, along an input in which the surrogate bends most, in under 80 calls."""
    box = labeller.box

    def along(name: str, values: Column, at: Mapping[str, float] = point) -> dict[str, Column]:
        return box.filled({other: np.full(len(values), at[other]) for other in box.sampled} | {name: values})

    def fitted(points: dict[str, Column]) -> Column:
        return np.asarray(surrogate.function.price(points))

    lines = {}
    for name, (low, high) in box.sampled.items():
        reach = _REACH * (high - low)
        lines[name] = np.linspace(max(point[name] - reach, low), min(point[name] + reach, high), _NODES)
    bends = {name: np.abs(np.diff(fitted(along(name, x)), 3)).max() for name, x in lines.items()}
    for name in sorted(bends, key=lambda name: -bends[name])[:_SUSPECTS]:
        x = lines[name]
        prices = labeller.uncached(along(name, x)).price
        slope = np.median(np.diff(prices) / np.diff(x))
        cell = int(np.argmax(np.abs(np.diff(prices - slope * x))))
        ends, values = x[cell : cell + 2].copy(), prices[cell : cell + 2].copy()
        for _ in range(_HALVINGS):
            if not abs(np.diff(values - slope * ends)[0]) > least:
                break
            middle = ends.mean()
            value = labeller.uncached(along(name, np.array([middle]))).price[0]
            like = int(np.argmin(np.abs(values - value - slope * (ends - middle))))
            ends[like], values[like] = middle, value
        else:
            if abs(np.diff(values - fitted(along(name, ends)))[0]) > least:
                middle_of = box.middle()
                nearby = {
                    other: point[other] + 0.05 * (middle_of[other] - point[other]) for other in box.sampled
                }
                size, again = np.ptp(values), np.ptp(labeller.uncached(along(name, ends, nearby)).price)
                return Jump(name, _plainest(*ends), float(size), bool(again > 0.1 * size))
    return None


def _plainest(low: float, high: float) -> float:
    """The number between them that has the fewest digits."""
    rounded = (float(f"{0.5 * (low + high):.{digits}g}") for digits in range(1, 18))
    return 0.0 if low <= 0.0 <= high else next(value for value in rounded if low <= value <= high)


class Finding(NamedTuple):
    cause: str
    why: str
    overrides: list[str]


def diagnosis(
    config: Config,
    labels: Dataset,
    noise_in_fit: Noise,
    surrogate: Surrogate,
    validation: Validation,
    labeller: Labeller | None,
    *,
    is_searched: bool,
) -> dict[str, Any] | None:
    """Of the limit that is missed by most, if any is."""
    missed = [line for line in validation.metrics["verdict"] if not line["passed"]]
    if not missed:
        return None
    line = max(missed, key=lambda line: (math.isfinite(excess(line)), excess(line)))
    estimates = filter(
        None, [validation.metrics["cross_validation"], *validation.metrics["between_levels"].values()]
    )
    place = next((each.get("worst") for each in estimates if each["where"] == line["where"]), None)
    miss = None if place else Miss.of(line, validation.refined or validation.sets)
    case = _Case(config, labels, noise_in_fit, surrogate, validation.metrics, line, is_searched)
    if line["measured"] is None:
        found = Finding("not measured", "No figure could be set against the limit.", [])
    elif miss is None:
        found = case.too_few_labels()
    else:
        found = (
            case.outside(miss)
            or case.jump(miss, labeller)
            or case.noise()
            or case.corner(miss)
            or case.too_small()
            or case.too_few_labels()
        )
    where = (
        largest_at(place)
        if place
        else miss.place()
        if miss
        else f"Among {line['where']}."
        if line["measured"]
        else line["where"]
    )
    return {
        "limit": line["name"],
        "where": where,
        "cause": found.cause,
        "why": found.why,
        "try": found.overrides,
    }


@dataclass(frozen=True)
class _Case:
    config: Config
    labels: Dataset
    noise_in_fit: Noise
    surrogate: Surrogate
    metrics: dict[str, Any]
    line: dict[str, Any]
    is_searched: bool  # then its size is the best for these labels, and grows with more

    def outside(self, miss: Miss) -> Finding | None:
        if not miss.is_outside[np.argmax(miss.errors)]:
            return None
        tested, wider = self.metrics["tested"], {}
        for name, (low, high) in self.surrogate.ranges.items() if self.config.pricer else ():
            if (ends := (min(low, tested[name][0]), max(high, tested[name][1]))) != (low, high):
                wider[name] = ends
        return Finding("points outside the box", "The surrogate has no labels there.", other_ranges(wider))

    def jump(self, miss: Miss, labeller: Labeller | None) -> Finding | None:
        jump, box = None, self.config.box()
        labeller = labeller if labeller and labeller.answers_at_once else None  # it bisects
        if labeller and labeller.pricer.opaque and not self.labels.noise.present and box and not box.bands:
            with suppress(PricerError):
                worst = max(self.metrics["price"]["max"], miss.errors.max() * (self.line["name"] == "max"))
                jump = jump_near(self.surrogate, labeller, miss.worst_point(), 0.5 * worst)
        if not jump:
            return None
        why = f"The pricer jumps by {jump.size:.3g} at {jump.input}={jump.at:g}"
        if not jump.is_fixed:
            why += ", a place that moves with other inputs: declare it in structure.barriers."
            return Finding("a jump", why, [])
        why += ", and the model was not told so."
        return Finding("a jump", why, another_date(self.config, jump.input, jump.at))

    def noise(self) -> Finding | None:
        times, known = self._times(2.0), self.labels.noise
        paths, noise = more_paths(self.config, times), known if known.present else self.noise_in_fit
        if known.shared:
            why = "No fit averages away the error of paths that all labels share: take a `seed` parameter."
            return Finding("noise", why, paths)
        if not noise.present or self._is_underfit():
            return None
        why = f"The labels are noisy, as {noise.reason}."
        if self.config.pricer and known.present:
            why += " Half the error takes four times the paths."
            return Finding("noise", why, paths or more_labels(self.config, self.labels, times))
        if self.metrics["price"]["rmse"] < _AS_BAD * self.metrics["in_sample"]["rmse"]:  # the test's are not
            return Finding("noise", f"{why} More rows would help most.", more_of_a_file(self.config))
        relaxed = f"tolerance.{self.line['name']}={1.2 * self.line['measured']:.2g}"
        return Finding("noise", f"{why} So are the test prices, and their noise counts as error.", [relaxed])

    def corner(self, miss: Miss) -> Finding | None:
        is_size_given = getattr(self.config.model, "hidden", None) and self._is_underfit()
        if not self.config.pricer or is_size_given:
            return None
        narrower, why = miss.without_its_end(self.surrogate.ranges), "The rest of the box does far better"
        if narrower and (self.config.method == "adaptive" or self._is_underfit()):
            why += ": there the price turns too sharply for these labels."
            more = [] if self._is_underfit() else more_labels(self.config, self.labels, 2)
            return Finding("a corner of the box", why, other_ranges(narrower) + more)
        is_local = not miss.share_over or (narrower and miss.share_over < _RARE)
        if self.config.method != "adaptive" and is_local and not self._is_underfit():
            why += ", and few labels fell there."
            return Finding("a corner of the box", why, more_labels(self.config, self.labels, 2))
        return None

    def too_small(self) -> Finding | None:
        if not self._is_underfit():
            return None
        why = "It misses its own labels by about as much, so more of them would not help."
        if noise := self._known_noise():
            why += (
                f" Their noise is {noise:.2g}, and its RMSE on them {self.metrics['in_sample']['rmse']:.2g}."
            )
        return Finding("too small a model", why, larger_model(self.config, self.surrogate.function))

    def too_few_labels(self) -> Finding:
        why = "The model is better at its own labels than between them."
        if self.config.pricer:
            return Finding("too few labels", why, more_labels(self.config, self.labels, self._times(0.75)))
        return Finding("too few labels", f"{why} More rows would help most.", more_of_a_file(self.config))

    def _known_noise(self) -> float | None:
        """The RMSE of a label's noise, if it is stated or measured, and not only inferred from the fit."""
        measured, known = self.metrics["noise"] or {}, self.labels.noise
        if (
            known.present
            and measured.get("repeats")
            and not self.config.test.args
            and self.labels.std is None
        ):
            return float(measured["rmse"]) if self.config.pricer and self.config.pricer.opaque else None
        return known.rmse if known.present else None

    def _is_underfit(self) -> bool:
        """Whether the model misses its own labels, beyond their noise, by about as much as new points."""
        own, statistic, noise = self.metrics["in_sample"], self.line["name"], self._known_noise()
        if noise is None and (self.labels.noise.present or self.noise_in_fit.present):
            return not self.is_searched and has_pattern(self.surrogate, sample_of(self.labels))
        if noise and own["rmse"] < _BEYOND_NOISE * noise:
            return False
        beyond = math.sqrt(own["rmse"] ** 2 - (noise or 0.0) ** 2)
        tested = (self.metrics["noise"] or {}).get("net_rmse", self.metrics["price"]["rmse"])
        is_over = statistic not in own or own[statistic] > self.line["limit"]
        return not self.is_searched and bool(is_over and beyond > _AS_BAD * tested)

    def _times(self, power: float) -> int:
        """As many labels or paths as the miss calls for, with a margin."""
        return math.ceil(np.clip(1.5 * excess(self.line) ** power, *_MORE))
