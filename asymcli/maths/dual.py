"""Forward-mode differentiation, so that a formula is written once and its derivatives are exact.

A `Dual` is a value and its partial derivatives by name. It holds only those that are not
identically zero, so a formula that mixes a few inputs at a time stays cheap. Duals nest, which
gives second derivatives: to one of a higher `level`, any of a lower level is a constant.
"""

from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from typing import Any

Value = Any
"""A float, an array of NumPy or torch, a traced one, or a `Dual` of these."""

Point = Mapping[str, Value]


def _times(a: Value, b: Value) -> Value:
    # Seeds are the float 1.0; skipping them saves a pass over memory.
    if type(a) is float and a == 1.0:
        return b
    return a if type(b) is float and b == 1.0 else a * b


class Dual:
    """A `value` and its `partials` by name. Arithmetic carries them along by the chain rule."""

    __slots__ = ("level", "partials", "value")
    __array_ufunc__ = None  # makes `ndarray * Dual` call our reflected operator

    def __init__(self, value: Value, partials: dict[Hashable, Value], level: int) -> None:
        self.value, self.partials, self.level = value, partials, level

    def __add__(self, other: Value) -> Value:
        return chain(lambda a, b: (a + b, (1.0, 1.0)), self, other)

    def __sub__(self, other: Value) -> Value:
        return chain(lambda a, b: (a - b, (1.0, -1.0)), self, other)

    def __rsub__(self, other: Value) -> Value:
        return chain(lambda a, b: (b - a, (-1.0, 1.0)), self, other)

    def __mul__(self, other: Value) -> Value:
        return chain(lambda a, b: (a * b, (b, a)), self, other)

    def __truediv__(self, other: Value) -> Value:
        return chain(_quotient, self, other) if isinstance(other, Dual) else self * (1.0 / other)

    def __rtruediv__(self, other: Value) -> Value:
        return chain(_quotient, other, self)

    def __neg__(self) -> Value:
        return self * -1.0

    def __getitem__(self, index: Any) -> Value:
        return linear(lambda array: array[index], self)

    __radd__ = __add__
    __rmul__ = __mul__


def _quotient(a: Value, b: Value) -> tuple[Value, tuple[Value, Value]]:
    inverse = 1.0 / b
    quotient = a / b
    return quotient, (inverse, -quotient * inverse)


def level_of(values: Iterable[Value]) -> int:
    """The highest level among the values; 0 if none is a `Dual`."""
    return max((value.level for value in values if isinstance(value, Dual)), default=0)


def split(x: Value, level: int) -> tuple[Value, Mapping[Hashable, Value]]:
    """The value and the partial derivatives at one level. A constant has none."""
    return (x.value, x.partials) if isinstance(x, Dual) and x.level == level else (x, {})


def plain(x: Value) -> Value:
    """The value with no derivatives, for comparisons."""
    while isinstance(x, Dual):
        x = x.value
    return x


def chain(rule: Callable[..., tuple[Value, Sequence[Value]]], *arguments: Value) -> Dual:
    """Apply a function to Duals, given a `rule` that returns its value and its slope in each argument."""
    level = level_of(arguments)
    parts = [split(argument, level) for argument in arguments]
    value, slopes = rule(*[part[0] for part in parts])
    total: dict[Hashable, Value] = {}
    for slope, (_, partials) in zip(slopes, parts, strict=True):
        for name, partial in partials.items():
            term = _times(slope, partial)
            total[name] = total[name] + term if name in total else term
    return Dual(value, total, level)


def linear(function: Callable[[Value], Value], x: Value) -> Value:
    """Apply a linear map of whole arrays, such as a matrix product."""
    if not isinstance(x, Dual):
        return function(x)
    partials = {name: linear(function, partial) for name, partial in x.partials.items()}
    return Dual(linear(function, x.value), partials, x.level)


def differentiate(
    function: Callable[[dict[Any, Value]], Value], point: Mapping[Any, Value], names: Iterable[Any]
) -> tuple[Value, Mapping[Any, Value]]:
    """`function(point)` and its partial derivatives in `names`; those that are identically zero are absent.

    >>> differentiate(lambda p: p["x"] * p["y"], {"x": 2.0, "y": 3.0}, ["x"])
    (6.0, {'x': 3.0})
    """
    level = level_of(point.values()) + 1
    seeded = {name: Dual(point[name], {name: 1.0}, level) for name in names}
    return split(function({**point, **seeded}), level)
