"""The surrogate that users call: a model behind its domain guard, run as machine code on all cores."""

import math
from collections.abc import Iterator, Mapping
from itertools import product
from pathlib import Path
from typing import Any, Literal, get_args

import numpy as np

from asymcli import threads
from asymcli.core.errors import InputError, OutOfDomain, suggestion
from asymcli.exports.contents import IN_DOMAIN
from asymcli.maths import ops
from asymcli.maths.dual import Point, Value
from asymcli.models.cores.gaussian_process import GaussianProcess
from asymcli.models.forms.plain import Plain
from asymcli.models.model import Model
from asymcli.models.saving import read_models, write_models
from asymcli.serving import arguments
from asymcli.serving.compiled import Compiled, Job
from asymcli.serving.volatility import IMPLIED_VOL, option_sign

Outside = Literal["error", "blank", "extrapolate"]

_OUTSIDE = get_args(Outside)
_NUMBERS = frozenset([float, int, np.float64, np.int64])


def domain_text(model: Model) -> dict[str, str]:
    """Each input's allowed values, in words."""
    text, anchor = model.domain.text(), model.anchor
    if anchor is not None:
        text |= {
            name: f"{text[name]} at {anchor} {model.domain.fixed[anchor]:g}"
            for name in model.structure.scales_with
        }
        ends = model.domain.anchor_range
        text[anchor] = "[{:.10g}, {:.10g}]".format(*ends) if ends else "any positive value"
    return text


def reason(model: Model, point: Mapping[str, float], typed: Mapping[str, object]) -> str:
    """Why a point is outside the domain. `typed` holds each category's value as the caller gave it."""
    anchor, domain = model.anchor, model.domain
    if anchor is not None and not 0.0 < point[anchor] / domain.fixed[anchor] < math.inf:
        return f"{anchor} = {point[anchor]:.12g} must be positive and finite"
    if anchor and (ends := domain.anchor_range) and not ends[0] <= point[anchor] <= ends[1]:
        why = f"is outside {domain_text(model)[anchor]}, where the price was confirmed to scale with it"
        return f"{anchor} = {point[anchor]:.12g} {why}"
    moved, _ = model.rescaled(point)
    # The compiled guard rounds a distance in its own way, so on the very edge it may be alone in objecting.
    name, why = next(domain.objections(moved), (None, "it lies on the very edge"))
    if name is None:
        return why
    if name in typed and math.isnan(point[name]):
        return f"{name} is missing; it must be {domain_text(model)[name]}"
    if name in typed:
        return f"{name} = '{typed[name]}' was not seen in training; it must be {domain_text(model)[name]}"
    if anchor is not None and name in model.structure.scales_with:
        here = f" at {anchor} = {point[anchor]:.12g}, which is {moved[name]:.12g}" * (moved is not point)
        return f"{name} = {point[name]:.12g}{here} at {anchor} = {domain.fixed[anchor]:g}, {why}"
    return f"{name} = {point[name]:.12g} {why}"


def check_outside(outside: str) -> None:
    """Raise `InputError` unless `outside` is one of the three choices."""
    if outside not in _OUTSIDE:
        raise InputError(f"outside={outside!r}: {suggestion(str(outside), _OUTSIDE)}")


class Surrogate:
    """Prices and Greeks from a fitted model. It is immutable, and safe to call from several threads.

    Each method takes inputs as keywords, which broadcast, or as one mapping or DataFrame. At a
    point outside the domain it raises `OutOfDomain`, unless `outside` is "blank" (NaN there) or
    "extrapolate" (the model's own value, for which there is no evidence).

    Of a run with several `outputs`, `surrogate["put"]` is that of one, and the methods here give the first.
    """

    def __init__(self, function: Model, named: Mapping[str, Model] | None = None) -> None:
        """`named` has each of a config's `outputs`, of which `function` is the first."""
        domain = function.domain
        self.function = function
        self.functions = dict(named or {"": function})  # a lone price has no name, in files and tables
        self.outputs = tuple(name or "price" for name in self.functions)
        self._siblings = self.outputs  # a frame may hold a column for each
        self._parts: dict[str, Surrogate] = {}
        for name, each in self.functions.items() if self.outputs[1:] else ():
            self._parts[name] = Surrogate(each, {name: each})
            self._parts[name]._siblings = self.outputs
        self.model = function.type
        self.structure = function.structure
        self.axis = domain.axis
        self.ranges = dict(domain.trained)
        self.fixed = dict(domain.fixed)
        self.categories = {name: list(levels) for name, levels in domain.categories.items()}
        self.inputs = (*self.ranges, *self.categories)
        self.accepted = (*self.inputs, *self.fixed)
        self.greek_inputs = (*self.ranges, *filter(None, [function.anchor]))
        self.has_std = isinstance(function.core, GaussianProcess) and isinstance(function.shape.form, Plain)
        self.has_implied_vol = option_sign(function) is not None
        self._compiled = Compiled(function, self.accepted, self.greek_inputs)
        self._unset: dict[str, Any] = dict.fromkeys(self.inputs) | self.fixed  # in the compiled order

    @classmethod
    def load(cls, path: str | Path) -> "Surrogate":
        """The surrogate in a model file, whatever its verdict. `asymcli.load` checks that too."""
        named = read_models(Path(path))
        return cls(next(iter(named.values())), named)

    def save(self, path: str | Path) -> None:
        """Write a model file with every output."""
        write_models(Path(path), self.functions)

    def __getitem__(self, output: str) -> "Surrogate":
        if output not in self.outputs:
            raise InputError(
                f"the surrogate has no output {output!r}; {suggestion(str(output), self.outputs)}"
            )
        return self._parts.get(output, self)

    def __iter__(self) -> Iterator[str]:
        return iter(self.outputs)

    def __repr__(self) -> str:
        gives = f", giving {', '.join(self.outputs)}" * any(self.functions)
        return f"<Surrogate {self.model} of {', '.join(self.inputs)}{gives}>"

    def price(self, frame: Any = None, /, *, outside: Outside = "error", **inputs: Any) -> Any:
        """The prices, as float64 in the inputs' broadcast shape."""
        if point := self._one_point(frame, inputs, outside):
            results = self._compiled.one_price().at(point)
            if results[1] or outside == "extrapolate":
                return np.float64(results[0])
        return self._run(self._compiled.prices(), frame, inputs, outside)["price"]

    def greeks(
        self,
        frame: Any = None,
        /,
        *,
        order: int = 1,
        cross: bool = False,
        outside: Outside = "error",
        **inputs: Any,
    ) -> dict[str, Any]:
        """`price` and `d_<input>`; at order 2 also `d2_<input>`, and with `cross`, `d2_<a>__<b>`."""
        if order not in (1, 2) or (cross and order == 1):
            raise InputError("order must be 1 or 2, and cross terms need order=2")
        if order == 2:
            return self._run(self._compiled.second_order(cross=cross), frame, inputs, outside)
        if point := self._one_point(frame, inputs, outside):
            kernel = self._compiled.one_with_slopes()
            results = dict(zip(kernel.outputs, np.frombuffer(kernel.at(point)), strict=False))
            if results.pop(IN_DOMAIN) or outside == "extrapolate":
                return results
        return self._run(self._compiled.slopes(), frame, inputs, outside)

    def implied_vol(self, frame: Any = None, /, *, outside: Outside = "error", **inputs: Any) -> Any:
        """The Black volatility of a European option's price; NaN where there is none, as at expiry."""
        return self._run(self._compiled.vols(), frame, inputs, outside)[IMPLIED_VOL]

    def std(self, frame: Any = None, /, *, outside: Outside = "error", **inputs: Any) -> Any:
        """A GP's posterior standard deviation: honest on average, but not a bound on the error."""
        core, shape = self.function.core, self.function.shape
        if not isinstance(core, GaussianProcess) or not isinstance(form := shape.form, Plain):
            raise InputError(f"a {self.model} model has no std; only gpr does")
        _ = core.observations.factor  # made here, as it uses the threads that the blocks will occupy

        def std(point: Point) -> list[Value]:
            point, factor = self.function.rescaled(point)
            return [factor * form.scale * core.std(ops.stack(shape.prepare(point)[0]))]

        return self._run(self._compiled.uncompiled(["std"], std), frame, inputs, outside)["std"]

    def in_domain(self, frame: Any = None, /, **inputs: Any) -> Any:
        """Whether each point is in the domain, in the inputs' broadcast shape."""
        job = self._compiled.guard()._replace(outputs=[IN_DOMAIN])
        return self._run(job, frame, inputs, "extrapolate")[IN_DOMAIN] == 1.0

    def components(self, frame: Any = None, /, **inputs: Any) -> dict[str, Any]:
        """An asymptotic model's price as `asymptote` plus `network`; nothing for other models."""
        model, form = self.function, self.function.shape.form
        if not self.axis:
            return {}

        def parts(point: Point) -> list[Value]:
            moved, factor = model.rescaled(point)
            line = factor * (
                model.tails.asymptote(moved) if model.tails else form.price(form.terms(moved, {}), 0.0)
            )
            return [line, model.price(point) - line]

        job = self._compiled.uncompiled(["asymptote", "network"], parts)
        return self._run(job, frame, inputs, "extrapolate")

    def domain_text(self) -> dict[str, str]:
        """Each input's allowed values, in words."""
        return domain_text(self.function)

    def _one_point(self, frame: Any, inputs: dict[str, Any], outside: Outside) -> Any:
        """The values of a call that gives one plain number for each input, and so needs no arrays."""
        if frame is None:
            point = self._unset | inputs
        elif type(frame) is dict:
            point = self._unset | frame | inputs
        else:
            return None
        for name, levels in self.categories.items():
            level = point[name]
            point[name] = levels.index(level) if type(level) is str and level in levels else None
        values = point.values()
        if len(point) == len(self._unset) and _NUMBERS.issuperset(map(type, values)) and outside in _OUTSIDE:
            return values
        return None

    def _run(self, job: Job, frame: Any, inputs: Mapping[str, Any], outside: Outside) -> dict[str, Any]:
        check_outside(outside)
        given = arguments.gather(frame, inputs, self.function, self._siblings)
        columns, shape = arguments.columns(self.fixed | given, self.function.domain)
        size = math.prod(shape)
        results = {name: np.empty(size) for name in job.outputs}

        def run_block(block: slice) -> None:
            point = {name: arguments.rows_of(column, block) for name, column in columns.items()}
            parts = {name: column[block] for name, column in results.items()}
            inside = np.empty(block.stop - block.start)
            job.fill(point, {IN_DOMAIN: inside} | parts)
            if outside == "extrapolate":
                # A missing category sets no flag, which would give the price of no category at all.
                for name, part in product(self.categories, parts.values()):
                    part[np.isnan(point[name])] = np.nan
                return
            if inside.all():
                return
            if outside == "error":
                row = int(inside.argmin())
                typed = {
                    name: np.broadcast_to(np.asarray(given[name], object), shape).flat[block.start + row]
                    for name in self.categories
                }
                values = {name: float(column[row]) for name, column in point.items()}
                raise OutOfDomain(block.start + row, reason(self.function, values, typed))
            for part in parts.values():
                part[inside == 0.0] = np.nan

        # Long blocks make few Python calls, between which threads wait for each other.
        rows = min(max(size // 16, self.function.core_rows), 8 * self.function.core_rows)
        blocks = threads.blocks(size, min(max(rows, 512), 2**20 // len(columns)))
        if len(blocks) == 1:
            run_block(blocks[0])
        else:
            list(threads.in_order(run_block, blocks))
        return {name: values.reshape(shape)[()] for name, values in results.items()}
