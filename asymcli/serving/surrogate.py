"""The surrogate that users call: a model behind its domain guard, run in blocks on all cores."""

import math
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, Literal, get_args

import numpy as np

from asymcli import threads
from asymcli.core.errors import InputError, OutOfDomain, suggestion
from asymcli.maths import ops
from asymcli.maths.dual import Point, Value
from asymcli.models.cores.gaussian_process import GaussianProcess
from asymcli.models.forms.plain import Plain
from asymcli.models.forms.straight_tails import StraightTails
from asymcli.models.model import Model
from asymcli.models.saving import read_model, write_model
from asymcli.serving import arguments

Outside = Literal["error", "blank", "extrapolate"]

_OUTSIDE = get_args(Outside)


def check_outside(outside: str) -> None:
    if outside not in _OUTSIDE:
        raise InputError(f"outside={outside!r}: {suggestion(str(outside), _OUTSIDE)}")


class Surrogate:
    """Prices and Greeks from a fitted model. It is immutable, and safe to call from several threads.

    Each method takes inputs as keywords, which broadcast, or as one mapping or DataFrame. At a
    point outside the domain it raises `OutOfDomain`, unless `outside` is "blank" (NaN there) or
    "extrapolate" (the model's own value, for which there is no evidence).
    """

    def __init__(self, function: Model) -> None:
        domain = function.domain
        self.function = function
        self.model = function.type
        self.structure = function.structure
        self.axis = domain.axis
        self.ranges = dict(domain.trained)
        self.fixed = dict(domain.fixed)
        self.categories = {name: list(levels) for name, levels in domain.categories.items()}
        self.inputs = (*self.ranges, *self.categories)
        self.accepted = (*self.inputs, *self.fixed)
        self.greek_inputs = (*self.ranges, *filter(None, [function.anchor]))
        self.has_std = isinstance(function.core, GaussianProcess)
        self._names = frozenset(self.accepted)
        # Long blocks make few NumPy calls, between which threads wait for each other.
        self._longest_block = min(2**16, 2**20 // len(self.inputs))

    @classmethod
    def load(cls, path: str | Path) -> "Surrogate":
        return cls(read_model(Path(path)))

    def save(self, path: str | Path) -> None:
        write_model(Path(path), self.function)

    def __repr__(self) -> str:
        return f"<Surrogate {self.model} of {', '.join(self.inputs)}>"

    def price(self, frame: Any = None, /, *, outside: Outside = "error", **inputs: Any) -> Any:
        """The prices, as float64 in the inputs' broadcast shape."""
        if type(frame) is dict and frame.keys() <= self._names:
            frame, inputs = None, frame | inputs
        if frame is None and outside in _OUTSIDE and (price := self._one_price(inputs)) is not None:
            return np.float64(price)
        # Tails take the core's gradient, which is not computed in pieces.
        most = None if self.function.tails else self._longest_block
        return self._run(lambda p: {"price": self.function.price(p)}, frame, inputs, outside, most)["price"]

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
        first, second = self.greek_inputs, self.greek_inputs if order == 2 else ()
        return self._run(
            lambda p: self.function.greeks(p, first, second, cross=cross), frame, inputs, outside
        )

    def std(self, frame: Any = None, /, *, outside: Outside = "error", **inputs: Any) -> Any:
        """A GP's posterior standard deviation: honest on average, but not a bound on the error."""
        core, shape = self.function.core, self.function.shape
        if not isinstance(core, GaussianProcess) or not isinstance(form := shape.form, Plain):
            raise InputError(f"a {self.model} model has no std; only gpr does")
        _ = core.observations.factor  # made here, as it uses the threads that the blocks will occupy

        def std(point: Point) -> dict[str, Value]:
            point, factor = self.function.rescaled(point)
            return {"std": factor * form.scale * core.std(ops.stack(shape.prepare(point)[0]))}

        return self._run(std, frame, inputs, outside, 128)["std"]

    def in_domain(self, frame: Any = None, /, **inputs: Any) -> Any:
        def inside(point: Point) -> dict[str, Value]:
            return {"inside": self.function.in_domain(point)}

        return self._run(inside, frame, inputs, "extrapolate", self._longest_block)["inside"] == 1.0

    def components(self, frame: Any = None, /, **inputs: Any) -> dict[str, Any]:
        """An asymptotic model's price as `asymptote` plus `network`; nothing for other models."""
        model, form = self.function, self.function.shape.form

        def parts(point: Point) -> dict[str, Value]:
            moved, factor = model.rescaled(point)
            if model.tails:
                line = factor * model.tails.asymptote(moved)
            elif isinstance(form, StraightTails):
                line = factor * form.asymptote(moved[form.axis])
            else:
                return {}
            return {"asymptote": line, "network": model.price(point) - line}

        return self._run(parts, frame, inputs, "extrapolate")

    def domain_text(self) -> dict[str, str]:
        """Each input's allowed values, in words."""
        text, anchor = self.function.domain.text(), self.function.anchor
        if anchor is not None:
            text |= {
                name: f"{text[name]} at {anchor} {self.fixed[anchor]:g}"
                for name in self.structure.scales_with
            }
            ends = self.function.domain.anchor_range
            text[anchor] = "[{:.10g}, {:.10g}]".format(*ends) if ends else "any positive value"
        return text

    def _one_price(self, inputs: Mapping[str, Any]) -> float | None:
        """The price of one point of plain numbers in the domain, without the cost of arrays; else None."""
        point = self.fixed.copy()
        for name, value in inputs.items():
            if not isinstance(value, float | int):
                return None
            point[name] = float(value)
        if self.categories or point.keys() != self._names or not self.function.in_domain(point):
            return None
        price = self.function.price(point)
        return price if type(price) is float and math.isfinite(price) else None

    def _run(
        self,
        compute: Callable[[Point], Point],
        frame: Any,
        inputs: Mapping[str, Any],
        outside: Outside,
        most_rows: int | None = None,
    ) -> dict[str, Any]:
        check_outside(outside)
        given = arguments.gather(frame, inputs, self.function)
        columns, shape = arguments.columns(given, self.function.domain)
        size = math.prod(shape)
        rows = self.function.core_rows
        if most_rows:  # the blocks depend on the size alone, so that the bits do not depend on the threads
            rows = min(most_rows, max(2 * rows, -(-size // 16)))

        results: dict[str, np.ndarray] = {}

        def run_block(block: slice) -> None:
            point = self.fixed | {name: arguments.rows_of(column, block) for name, column in columns.items()}
            with np.errstate(all="ignore"):  # only points outside the domain can overflow
                inside = outside == "extrapolate" or self.function.in_domain(point)
                all_inside = np.all(inside)
                if outside == "error" and not all_inside:
                    raise self._refusal(point, int(np.argmin(inside)), block.start, given, shape)
                for key, value in compute(point).items():
                    result = results[key] if key in results else results.setdefault(key, np.empty(size))
                    result[block] = value if all_inside else np.where(inside, value, np.nan)

        list(threads.in_order(run_block, threads.blocks(size, rows) or [slice(0, 0)]))
        return {key: values.reshape(shape)[()] for key, values in results.items()}

    def _refusal(
        self, block: Point, row: int, start: int, given: Mapping[str, Any], shape: tuple[int, ...]
    ) -> OutOfDomain:
        point = {
            name: float(value if isinstance(value, float) else value[row]) for name, value in block.items()
        }
        anchor = self.function.anchor
        if anchor is not None and not 0.0 < point[anchor] / self.fixed[anchor] < math.inf:
            return OutOfDomain(start + row, f"{anchor} = {point[anchor]:.12g} must be positive and finite")
        if anchor and (ends := self.function.domain.anchor_range) and not ends[0] <= point[anchor] <= ends[1]:
            why = f"is outside {self.domain_text()[anchor]}, where the price was confirmed to scale with it"
            return OutOfDomain(start + row, f"{anchor} = {point[anchor]:.12g} {why}")
        moved, _ = self.function.rescaled(point)
        name, why = next(self.function.domain.objections(moved))
        if name in self.categories:
            value = np.broadcast_to(np.asarray(given[name]), shape).flat[start + row]
            why = f"{name} = '{value}' was not seen in training; it must be {self.domain_text()[name]}"
        elif name is not None and anchor is not None and name in self.structure.scales_with:
            here = f" at {anchor} = {point[anchor]:.12g}, which is {moved[name]:.12g}" * (moved is not point)
            why = f"{name} = {point[name]:.12g}{here} at {anchor} = {self.fixed[anchor]:g}, {why}"
        elif name is not None:
            why = f"{name} = {point[name]:.12g} {why}"
        return OutOfDomain(start + row, why)
