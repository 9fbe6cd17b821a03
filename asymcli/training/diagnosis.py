"""Why a run missed its tolerance, and the overrides that should help, taken together."""

import math
import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from asymcli.config.schema import Config
from asymcli.core import capacity
from asymcli.core.errors import PricerError
from asymcli.core.metrics import Diagnosis, Line, Statistics, Validated
from asymcli.core.noise import Noise, has_pattern
from asymcli.fitting.coordinates import sample_of
from asymcli.fitting.settings import Gpr, NetworkModel
from asymcli.labels.dataset import Dataset
from asymcli.labels.labelling import Labeller
from asymcli.models.cores.activations import units
from asymcli.models.cores.gated import GatedEnsemble
from asymcli.models.cores.network import Ensemble, Network
from asymcli.models.forms.blend import Blend
from asymcli.models.model import Model
from asymcli.serving.surrogate import Surrogate
from asymcli.validation.misses import Miss, excess, jump_near, largest_at
from asymcli.validation.validate import Validation

_WIDTHS, _STEPS = (16, 36), 400  # of each of a larger network's layers, and of its fit
_PATHS = re.compile("path|sim", re.IGNORECASE)  # in the name of a function's argument
_MORE = (2.0, 16.0)  # the least and the most times as many labels or paths to advise
_AS_BAD = 0.6  # of the test points' RMSE: a fit that is this far from its own labels has not learnt them
_BEYOND_NOISE = 1.2  # a residual must be so many times the noise, which is itself known to about 10%
_RARE = 0.05  # of the test points: a miss at fewer is local


def _more_labels(config: Config, labels: Dataset, times: int) -> list[str]:
    samples = min(
        times * len(labels), capacity.GP_ROWS if isinstance(config.model, Gpr) else capacity.SAMPLES
    )
    overrides = [f"samples={samples}"] if samples > (config.samples or 0) else []
    if config.method != "adaptive" and not labels.noise.present:
        overrides.append(f"sampling{'' if isinstance(config.sampling, str) else '.method'}=adaptive")
    return overrides + _more_time(config, times)


def _more_of_a_file(config: Config, model: Model) -> list[str]:
    """Its other rows or, failing that, the mean of several networks if the model is not a mean already."""
    if config.samples:
        return ["samples=null"]
    is_mean = model.type == "blend" or model.members[1:] or getattr(config.model, "members", 1) > 1
    return ["model.members=8"] if isinstance(config.model, NetworkModel) and not is_mean else []


def _more_paths(config: Config, times: int) -> list[str]:
    settings = config.pricer.model_dump(include={"paths", "args"}) if config.pricer else {}
    counts = {f"args.{key}": value for key, value in settings.pop("args", {}).items() if _PATHS.search(key)}
    return [f"pricer.{key}={n * times}" for key, n in (settings | counts).items() if type(n) is int]


def larger_model(config: Config, model: Model) -> list[str]:
    """Overrides for a model with more capacity: a wider network, or as many wider ones as it had."""
    if isinstance(model.core, GatedEnsemble):  # it grows with the time that it is given
        return [f"budget={4 * (config.budget or 75):g}"]
    others = model.shape.form.others if isinstance(model.shape.form, Blend) else ()
    parts = [each for each in (model, *others) if isinstance(each, Model)]
    sizes = [each.core.hidden for each in parts if isinstance(each.core, Network | Ensemble)]
    if not sizes and not others:
        return ["model.type=dnn"]
    hidden, members = max(sizes, key=max, default=(0,)), max(len(each.members) for each in parts)
    width = int(np.clip(1.5 * max(hidden), *_WIDTHS))
    layers = units(getattr(config.model, "activation", "tanh"), int(np.clip(len(hidden), 3, 4)))
    overrides = [f"model.hidden={_listed(width - width % unit.rows for unit in layers)}"]
    if members > getattr(config.model, "members", 1):
        overrides.append(f"model.members={members}")
    if config.optimizer.type in ("adam", "search"):
        overrides.append("optimizer.type=levenberg-marquardt")
    steps = max(_STEPS, 2 * (getattr(config.optimizer, "steps", None) or 0))
    return [*overrides, f"optimizer.steps={steps}", *_more_time(config, 4)]


def _other_ranges(ranges: Mapping[str, tuple[float, float]]) -> list[str]:
    return [f"inputs.{name}={_listed(float(f'{end:.12g}') for end in ends)}" for name, ends in ranges.items()]


def _more_time(config: Config, times: int) -> list[str]:
    return [f"budget={times * config.budget:g}"] if config.budget else []


def _listed(values: Iterable[float | str]) -> str:
    return f"[{','.join(map(str, values))}]"


class Finding(NamedTuple):
    """A cause of the miss, a sentence on it, and the overrides to try."""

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
) -> Diagnosis | None:
    """The `diagnosis` of metrics.json, for the limit that is missed by most. None if all are met."""
    missed = [line for line in validation.metrics["verdict"] if not line["passed"]]
    if not missed:
        return None
    line = max(missed, key=lambda line: (math.isfinite(excess(line)), excess(line)))
    metrics = validation.metrics
    estimates = filter(None, [metrics["cross_validation"], *metrics["between_levels"].values()])
    place = next((each.get("worst") for each in estimates if each["where"] == line["where"]), None)
    miss = None if place else Miss.of(line, validation.refined or validation.sets)
    case = _Case(config, labels, noise_in_fit, surrogate, metrics, line, is_searched)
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
    where = f"Among {line['where']}." if line["measured"] else line["where"]
    where = largest_at(place) if place else miss.place() if miss else where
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
    metrics: Validated
    line: Line
    is_searched: bool  # then its size is the best for these labels, and grows with more

    def outside(self, miss: Miss) -> Finding | None:
        if not miss.is_outside[np.argmax(miss.errors)]:
            return None
        tested, wider = self.metrics["tested"], {}
        for name, (low, high) in self.surrogate.ranges.items() if self.config.pricer else ():
            if (ends := (min(low, tested[name][0]), max(high, tested[name][1]))) != (low, high):
                wider[name] = ends
        return Finding("points outside the box", "The surrogate has no labels there.", _other_ranges(wider))

    def jump(self, miss: Miss, labeller: Labeller | None) -> Finding | None:
        jump, box = None, self.config.box()
        labeller = labeller if labeller and labeller.answers_at_once else None  # it bisects
        if labeller and labeller.pricer.opaque and not self.labels.noise.present and box and not box.bands:
            with suppress(PricerError):
                worst = max(self.metrics["price"]["max"], miss.errors.max() * (self.line["name"] == "max"))
                found = (jump_near(self.surrogate, labeller, at, 0.5 * worst) for at in miss.worst_points())
                jump = next(filter(None, found), None)
        if not jump:
            return None
        why = f"The pricer jumps by {jump.size:.3g} at {jump.input}={jump.at:g}"
        if not jump.is_fixed:
            why += ", a place that moves with other inputs: declare it in structure.barriers."
            return Finding("a jump", why, [])
        why += ", and the model was not told so."
        dates = dict.fromkeys([*(self.config.structure.dates or {}).get(jump.input, ()), jump.at])
        return Finding("a jump", why, [f"structure.dates.{jump.input}={_listed(dates)}"])

    def noise(self) -> Finding | None:
        times, known = self._times(2.0), self.labels.noise
        paths, noise = _more_paths(self.config, times), known if known.present else self.noise_in_fit
        if known.shared:
            why = "No fit averages away the error of paths that all labels share: take a `seed` parameter."
            return Finding("noise", why, paths)
        if not noise.present or self._is_underfit():
            return None
        why = f"The labels are noisy, as {noise.reason}."
        if self.config.pricer and known.present:
            why += " Half the error takes four times the paths."
            return Finding("noise", why, paths or _more_labels(self.config, self.labels, times))
        if self.metrics["price"]["rmse"] < _AS_BAD * self._in_sample["rmse"]:  # the test's are not
            return self._more_rows("noise", why)
        relaxed = f"tolerance.{self.line['name']}={1.2 * excess(self.line) * self.line['limit']:.2g}"
        return Finding("noise", f"{why} So are the test prices, and their noise counts as error.", [relaxed])

    def corner(self, miss: Miss) -> Finding | None:
        is_size_given = getattr(self.config.model, "hidden", None) and self._is_underfit()
        if not self.config.pricer or is_size_given:
            return None
        narrower, why = miss.without_its_end(self.surrogate.ranges), "The rest of the box does far better"
        if narrower and (self.config.method == "adaptive" or self._is_underfit()):
            why += ": there the price turns too sharply for these labels."
            more = [] if self._is_underfit() else _more_labels(self.config, self.labels, 2)
            return Finding("a corner of the box", why, _other_ranges(narrower) + more)
        is_local = not miss.share_over or (narrower and miss.share_over < _RARE)
        if self.config.method != "adaptive" and is_local and not self._is_underfit():
            why += ", and few labels fell there."
            return Finding("a corner of the box", why, _more_labels(self.config, self.labels, 2))
        return None

    def too_small(self) -> Finding | None:
        if not self._is_underfit():
            return None
        why = "It misses its own labels by about as much, so more of them would not help."
        if noise := self._known_noise():
            own = self._in_sample["rmse"]
            why += f" Their noise is {noise:.2g}, and its RMSE on them {own:.2g}."
        return Finding("too small a model", why, larger_model(self.config, self.surrogate.function))

    def too_few_labels(self) -> Finding:
        why = "The model is better at its own labels than between them."
        if self.config.pricer:
            return Finding("too few labels", why, _more_labels(self.config, self.labels, self._times(0.75)))
        return self._more_rows("too few labels", why)

    @property
    def _in_sample(self) -> Statistics:
        assert self.metrics["in_sample"]  # only an evaluation lacks it
        return self.metrics["in_sample"]

    def _more_rows(self, cause: str, why: str) -> Finding:
        overrides = _more_of_a_file(self.config, self.surrogate.function)
        return Finding(cause, f"{why} More rows would help most.", overrides)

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

    def _has_pattern(self) -> bool:
        labels = sample_of(self.labels)
        places = np.column_stack([column / (np.ptp(column) or 1.0) for column in labels.inputs.values()])
        return has_pattern(places, self.surrogate.function.price(labels.point) - labels.price)

    def _is_underfit(self) -> bool:
        """Whether the model misses its own labels, beyond their noise, by about as much as new points."""
        own, statistic, noise = self._in_sample, self.line["name"], self._known_noise()
        if noise is None and (self.labels.noise.present or self.noise_in_fit.present):
            return not self.is_searched and self._has_pattern()
        if noise and own["rmse"] < _BEYOND_NOISE * noise:
            return False
        beyond = math.sqrt(own["rmse"] ** 2 - (noise or 0.0) ** 2)
        tested = (self.metrics["noise"] or {}).get("net_rmse", self.metrics["price"]["rmse"])
        is_over = statistic not in own or own[statistic] > self.line["limit"]
        return not self.is_searched and bool(is_over and beyond > _AS_BAD * tested)

    def _times(self, power: float) -> int:
        """As many labels or paths as the miss calls for, with a margin."""
        return math.ceil(np.clip(1.5 * excess(self.line) ** power, *_MORE))
