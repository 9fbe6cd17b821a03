"""Why a run missed its tolerance, and the overrides that should help, taken together."""

import math
import re
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from asymcli.config.schema import Config
from asymcli.core import capacity
from asymcli.core.errors import PricerError
from asymcli.fitting.coordinates import sample_of
from asymcli.fitting.fit import Fit
from asymcli.fitting.settings import Adam, Gpr, NetworkModel
from asymcli.labels.dataset import Dataset
from asymcli.labels.labelling import Labeller
from asymcli.serving.surrogate import Surrogate
from asymcli.validation.jumps import jump_near
from asymcli.validation.misses import Miss, excess, has_pattern
from asymcli.validation.validate import Validation

_MORE = (2.0, 16.0)  # the least and the most times as many labels or paths to advise
_AS_BAD = 0.6  # of the test points' RMSE: a fit that is this far from its own labels has not learnt them
_RARE = 0.05  # of the test points
_WIDTHS, _STEPS = (16, 36), 400  # of each of a larger network's layers
_PATHS = re.compile("path|sim", re.IGNORECASE)  # in the name of a function's argument


class Finding(NamedTuple):
    cause: str
    why: str
    overrides: list[str]


def diagnosis(
    config: Config,
    labels: Dataset,
    result: Fit,
    surrogate: Surrogate,
    validation: Validation,
    labeller: Labeller | None,
) -> dict[str, Any] | None:
    """Of the limit that is missed by most, if any is."""
    missed = [line for line in validation.metrics["verdict"] if not line["passed"]]
    if not missed:
        return None
    line = max(missed, key=lambda line: (math.isfinite(excess(line)), excess(line)))
    miss, case = (
        Miss.of(line, validation.sets),
        _Case(config, labels, result, surrogate, validation.metrics, line),
    )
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
    where = miss.place() if miss else f"Among {line['where']}." if line["measured"] else line["where"]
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
    result: Fit
    surrogate: Surrogate
    metrics: dict[str, Any]
    line: dict[str, Any]

    def outside(self, miss: Miss) -> Finding | None:
        if not miss.is_outside[np.argmax(miss.errors)]:
            return None
        tested = {name: self.metrics["tested"][name] for name in self.config.test.inputs}
        wider = {
            name: (min(low, self.surrogate.ranges[name][0]), max(high, self.surrogate.ranges[name][1]))
            for name, (low, high) in tested.items()
        }
        return Finding("points outside the box", "The surrogate has no labels there.", _ranges(wider, "r"))

    def jump(self, miss: Miss, labeller: Labeller | None) -> Finding | None:
        jump, box = None, self.config.box()
        if labeller and labeller.pricer.opaque and not self.labels.noise.present and box and not box.bands:
            with suppress(PricerError):
                worst = self.metrics["price"]["max"]
                jump = jump_near(self.surrogate, labeller, miss.worst_point(), 0.5 * worst)
        if not jump:
            return None
        why = f"The pricer jumps by {jump.size:.3g} at {jump.input}={jump.at:g}"
        if not jump.is_fixed:
            why += ", a place that moves with other inputs: declare it in structure.barriers."
            return Finding("a jump", why, [])
        dates = sorted({jump.at, *(self.config.structure.dates or {}).get(jump.input, ())})
        return Finding(
            "a jump",
            f"{why}, and the model was not told so.",
            [f"structure.dates.{jump.input}={_listed(dates, 'r')}"],
        )

    def noise(self) -> Finding | None:
        noise = (
            self.labels.noise if self.labels.noise.present or self.labels.noise.shared else self.result.noise
        )
        if not (noise.present or noise.shared) or (not noise.shared and self._has_pattern()):
            return None
        times, pricer = self._times(2.0), self.config.pricer
        settings = {} if pricer is None else pricer.model_dump(include={"paths", "args"})
        counts = {
            f"args.{key}": value for key, value in settings.pop("args", {}).items() if _PATHS.search(key)
        }
        paths = [
            f"pricer.{key}={value * times}"
            for key, value in (settings | counts).items()
            if type(value) is int
        ]
        if noise.shared:
            why = "No fit averages away the error of paths that all labels share: take a `seed` parameter."
            return Finding("noise", why, paths)
        why = f"The labels are noisy, as {noise.reason}."
        if pricer and self.labels.noise.present:
            return Finding(
                "noise", f"{why} Half the error takes four times the paths.", paths or self._more(times)
            )
        relaxed = f"tolerance.{self.line['name']}={1.2 * self.line['measured']:.2g}"
        return Finding("noise", f"{why} So are the test prices, and their noise counts as error.", [relaxed])

    def corner(self, miss: Miss) -> Finding | None:
        is_size_given = getattr(self.config.model, "hidden", None) and self._is_underfit()
        if not self.config.pricer or is_size_given or (miss.statistic == "max" and miss.share_over > _RARE):
            return None
        narrower, why = miss.without_its_end(self.surrogate.ranges), "The rest of the box does far better"
        if narrower and (self.config.method == "adaptive" or self._is_underfit()):
            why += ": there the price turns too sharply for these labels."
            return Finding("a corner of the box", why, _ranges(narrower, ".4g"))
        if self.config.method != "adaptive" and (narrower or not miss.share_over) and not self._is_underfit():
            return Finding("a corner of the box", f"{why}, and few labels fell there.", self._more(2))
        return None

    def too_small(self) -> Finding | None:
        if not self._is_underfit():
            return None
        model, optimizer = self.result.recipe.model, self.result.recipe.optimizer
        why = "It misses its own labels by about as much, so more of them would not help."
        if not isinstance(model, NetworkModel):
            return Finding("too small a model", why, ["model.type=dnn"])
        hidden = self.surrogate.function.core.hidden  # type: ignore[attr-defined]
        wider = [int(np.clip(1.5 * max(hidden) / model.members, *_WIDTHS))] * int(np.clip(len(hidden), 3, 4))
        steps = [f"optimizer.steps={max(_STEPS, 2 * (getattr(optimizer, 'steps', None) or 0))}"]
        steps = ["optimizer.type=levenberg-marquardt"] * isinstance(optimizer, Adam) + steps
        return Finding(
            "too small a model", why, [f"model.hidden={_listed(wider, 'd')}", *steps, *self._longer()]
        )

    def too_few_labels(self) -> Finding:
        why = "The model fits its own labels far better than it does between them."
        if self.config.pricer:
            return Finding("too few labels", why, self._more(self._times(0.75)))
        model = self.result.recipe.model
        is_alone = isinstance(model, NetworkModel) and model.members == 1
        overrides = ["samples=null"] if self.config.samples else ["model.members=8"] * is_alone
        return Finding("too few labels", f"{why} More rows there would help most.", overrides)

    def _has_pattern(self) -> bool:
        return has_pattern(self.surrogate, sample_of(self.labels))

    def _is_underfit(self) -> bool:
        own, statistic = self.metrics["in_sample"], self.line["name"]
        is_over = statistic not in own or own[statistic] > self.line["limit"]
        return bool(is_over and own["rmse"] > _AS_BAD * self.metrics["price"]["rmse"])

    def _times(self, power: float) -> int:
        """As many labels or paths as the miss calls for, with a margin."""
        return math.ceil(np.clip(1.5 * excess(self.line) ** power, *_MORE))

    def _more(self, times: int) -> list[str]:
        most = capacity.GP_ROWS if isinstance(self.result.recipe.model, Gpr) else capacity.SAMPLES
        samples = min(times * len(self.labels), most)
        key = "sampling" if isinstance(self.config.sampling, str) else "sampling.method"
        adaptive = [f"{key}=adaptive"] * (self.config.method != "adaptive" and not self.labels.noise.present)
        return [
            *adaptive,
            *[f"samples={samples}"] * (samples > (self.config.samples or 0)),
            *self._longer(times),
        ]

    def _longer(self, times: int = 4) -> list[str]:
        return [f"budget={times * self.config.budget:g}"] if self.config.budget else []


def _listed(values: list[Any], form: str) -> str:
    return "[" + ",".join(repr(value) if form == "r" else format(value, form) for value in values) + "]"


def _ranges(ranges: dict[str, tuple[float, float]], form: str) -> list[str]:
    return [f"inputs.{name}={_listed(list(ends), form)}" for name, ends in ranges.items()]
