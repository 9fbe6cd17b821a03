"""Arrays that record what NumPy does to them, so that a payoff written in plain NumPy draws its own graph.

A `PathArray` holds traced values, and its last axis, of length one, stands for the paths. So stacking,
broadcasting and updates in place mean just what they mean in NumPy. Beside the compiler's operations, the
graph has `maximum`, `minimum` and `ndtr`.
"""

import itertools
import math
import operator
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from functools import reduce
from typing import Any, NoReturn

import numpy as np

from asymcli.compiler.graph import CONDITIONS, Node
from asymcli.compiler.tracing import Traced, apply, number
from asymcli.core import capacity
from asymcli.maths.dual import Value

operations: ContextVar[Iterator[int]] = ContextVar("operations")
"""Counts those of the trace under way."""

NO_GRAPH = (
    "cannot be traced; write it with arithmetic, comparisons, np.where, np.maximum, np.minimum, np.exp,"
    " np.log, np.sqrt and scipy.special.ndtr"
)
_MIXES_PATHS = "this mixes the values of different paths; to combine a list's members, give axis=0"
_NO_MASKS = "a condition cannot pick out some of the paths; write np.where(condition, a, b)"


class Untraceable(Exception):
    """The payoff does something that has no graph. The message says what to write instead."""


def is_draw(node: Node) -> bool:
    """Whether it is a random number. Those are inputs with a number for a name."""
    return node.op == "input" and isinstance(node.data, int)


def _is_condition(x: Value) -> bool:
    return x.node.op in CONDITIONS if isinstance(x, Traced) else isinstance(x, bool | np.bool_)


def _truth(x: Value) -> Traced:
    traced = x if isinstance(x, Traced) else Traced(number(x))
    return traced if _is_condition(traced) else traced != 0.0


def _amount(x: Value) -> Value:
    return Traced(number(x)) if isinstance(x, Traced) else float(x)


def _is_same(a: Node, b: Node) -> bool:
    return a is b or (a.op == b.op == "constant" and a.data[0] == b.data[0])


def _primitive(op: str) -> Callable[..., Traced]:
    return lambda *args: apply(op, *map(number, args))


_exp, _log, _sqrt, _tanh, _ndtr = map(_primitive, ("exp", "log", "sqrt", "tanh", "ndtr"))


def _nearest(x: Value) -> Traced:
    return apply("floor", number(x + 0.5))


def _or(a: Value, b: Value) -> Traced:
    return _truth(a) | _truth(b)


def _and(a: Value, b: Value) -> Traced:
    return _truth(a) & _truth(b)


def _xor(a: Value, b: Value) -> Traced:
    return _or(a, b) & ~_and(a, b)


def _or_logical(arithmetic: Callable[..., Value], logical: Callable[..., Value]) -> Callable[..., Value]:
    """NumPy takes the sum or the larger of two conditions as `or`, and their product or smaller as `and`."""
    return lambda a, b: (logical if _is_condition(a) and _is_condition(b) else arithmetic)(a, b)


def _subtract(a: Value, b: Value) -> Value:
    later, earlier = number(a), number(b)
    if later.op == "add" and later.args[0] is earlier and any(map(is_draw, later.args[1].args)):
        return Traced(later.args[1])  # a Brownian motion's step, without the running sum
    return _amount(a) - _amount(b)


def _less(a: Value, b: Value) -> Traced:
    """`c < max(x, c)` becomes `c < x`, whose two sides both have a density at the jump."""
    low, high = number(a), number(b)
    for place in (0, 1):
        if high.op == "maximum" and _is_same(high.args[place], low):
            return apply("less", low, high.args[1 - place])
        if low.op == "minimum" and _is_same(low.args[place], high):
            return apply("less", low.args[1 - place], high)
    return apply("less", low, high)


def _where(chosen: Value, a: Value, b: Value) -> Value:
    if not isinstance(chosen, Traced):
        return a if chosen else b
    if _is_condition(a) and _is_condition(b):
        return _or(_and(chosen, a), _and(~_truth(chosen), b))
    test, first, second = _truth(chosen).node, number(a), number(b)
    if test.op in ("less", "less_equal"):  # a choice between the two sides is a kink, and no jump
        for op, sides in (("minimum", (first, second)), ("maximum", (second, first))):
            if all(map(_is_same, test.args, sides)):
                return apply(op, first, second)
    return apply("where", test, first, second)


def _power(x: Value, power: Value) -> Value:
    if isinstance(power, Traced) or power != round(power):
        return _sqrt(x) if not isinstance(power, Traced) and power == 0.5 else _exp(_log(x) * power)
    if power <= 1:
        return 1.0 / _power(x, -power) if power < 0 else _amount(x) if power else 1.0
    half = _power(x, power // 2)
    return half * half * (x if power % 2 else 1.0)


def _floor(x: Value) -> Traced:
    """The comparison shows the jump at each whole number."""
    nearest = _nearest(x)
    return nearest - (x < nearest)


def _sine(x: Value) -> Traced:
    """Taylor's series within half a turn of zero, where its first omitted term is under 1e-16."""
    rest = x - _nearest(x * (0.5 / math.pi)) * (2.0 * math.pi)
    square, terms = rest * rest, [(-1.0) ** k / math.factorial(2 * k + 1) for k in range(13, -1, -1)]
    return rest * reduce(lambda total, term: total * square + term, terms)


_maximum, _minimum = _or_logical(_primitive("maximum"), _or), _or_logical(_primitive("minimum"), _and)

# By the ufunc's name. At least one argument is traced.
_UFUNCS: dict[str, Callable[..., Value]] = {
    "add": _or_logical(operator.add, _or),
    "subtract": _subtract,
    "multiply": _or_logical(operator.mul, _and),
    "divide": operator.truediv,
    "negative": operator.neg,
    "reciprocal": lambda x: 1.0 / x,
    "square": lambda x: x * x,
    "sqrt": _sqrt,
    "hypot": lambda a, b: _sqrt(a * a + b * b),
    "exp": _exp,
    "exp2": lambda x: _exp(x * math.log(2.0)),
    "expm1": lambda x: _tanh(0.5 * x) * (_exp(x) + 1.0),
    "log": _log,
    "log2": lambda x: _log(x) / math.log(2.0),
    "log10": lambda x: _log(x) / math.log(10.0),
    "log1p": lambda x: _log(1.0 + x),
    "logaddexp": lambda a, b: _maximum(a, b) + _log(1.0 + _exp(_minimum(a - b, b - a))),
    "sinh": lambda x: 0.5 * (_exp(x) - _exp(-x)),
    "cosh": lambda x: 0.5 * (_exp(x) + _exp(-x)),
    "tanh": _tanh,
    "expit": lambda x: 1.0 / (1.0 + _exp(-x)),
    "sin": _sine,
    "cos": lambda x: _sine(x + 0.5 * math.pi),
    "ndtr": _ndtr,
    "erf": lambda x: 2.0 * _ndtr(x * math.sqrt(2.0)) - 1.0,
    "erfc": lambda x: 2.0 * _ndtr(x * -math.sqrt(2.0)),
    "clip": lambda x, low, high: _minimum(_maximum(x, low), high),
    "sign": lambda x: _amount(x > 0.0) - _amount(x < 0.0),
    "heaviside": lambda x, at_zero: _amount(x > 0.0) + at_zero * _amount(x == 0.0),
    "floor": _floor,
    "ceil": lambda x: -_floor(-x),
    "rint": lambda x: _floor(x + 0.5),
    "floor_divide": lambda a, b: _floor(a / b),
    "remainder": lambda a, b: a - b * _floor(a / b),
    "less": _less,
    "greater": lambda a, b: _less(b, a),
    "less_equal": operator.le,
    "greater_equal": operator.ge,
    "equal": operator.eq,
    "not_equal": operator.ne,
    "where": _where,
    **dict.fromkeys(("positive", "conjugate"), lambda x: x),
    **dict.fromkeys(("absolute", "fabs"), lambda x: _maximum(x, -x)),
    **dict.fromkeys(("power", "float_power"), _power),
    **dict.fromkeys(("maximum", "fmax"), _maximum),
    **dict.fromkeys(("minimum", "fmin"), _minimum),
    **dict.fromkeys(("logical_and", "bitwise_and"), _and),
    **dict.fromkeys(("logical_or", "bitwise_or"), _or),
    **dict.fromkeys(("logical_xor", "bitwise_xor"), _xor),
    **dict.fromkeys(("logical_not", "invert"), lambda x: ~_truth(x)),
}


def _recording(function: Any, arguments: int) -> np.ufunc:
    """NumPy's function as a ufunc of objects."""

    def record(*args: Value) -> Value:
        if next(operations.get()) >= capacity.PAYOFF_OPERATIONS:
            raise Untraceable(
                f"a path takes more than {capacity.PAYOFF_OPERATIONS:,} operations, which is the limit;"
                " take fewer steps"
            )
        if not any(isinstance(arg, Traced) for arg in args):
            return function(*args).item()
        return _UFUNCS[function.__name__](*args)

    if function.__name__ not in _UFUNCS:
        raise Untraceable(f"{function.__name__} {NO_GRAPH}")
    return np.frompyfunc(record, arguments, 1)


def _plain(x: Any) -> Any:
    return x.view(np.ndarray) if isinstance(x, PathArray) else x


def _on_paths(result: Any) -> "PathArray":
    if np.shape(result)[-1:] != (1,):
        raise Untraceable(
            "an array of numbers meets a value for each path along the same axis; loop over its numbers,"
            " or write array[:, None]"
        )
    return np.asarray(result, object).view(PathArray)


def on_paths(value: Value) -> "PathArray":
    """A `PathArray` of shape (1,), which stands for one value on each path."""
    array = np.empty(1, object)
    array[0] = value
    return array.view(PathArray)


def _sorted(values: "PathArray", axis: int = -1) -> "PathArray":
    """An insertion sort with no branch."""
    if axis % values.ndim == values.ndim - 1:
        raise Untraceable(_MIXES_PATHS)
    rows = list(np.moveaxis(values, axis, 0))
    for end in range(1, len(rows)):
        for k in range(end, 0, -1):
            rows[k - 1], rows[k] = np.minimum(rows[k - 1], rows[k]), np.maximum(rows[k - 1], rows[k])
    return np.stack(rows, axis)  # type: ignore[return-value]


def _median(values: "PathArray", axis: int = -1) -> Any:
    rows = np.moveaxis(_sorted(values, axis), axis, 0)
    return 0.5 * (rows[len(rows) // 2] + rows[(len(rows) - 1) // 2])


def _interpolated(x: Any, xp: Any, fp: Any) -> Any:
    pieces = zip(itertools.pairwise(xp), itertools.pairwise(fp), strict=True)
    return fp[0] + sum((d - c) / (b - a) * (np.minimum(np.maximum(x, a), b) - a) for (a, b), (c, d) in pieces)


def _selected(condlist: Any, choicelist: Any, default: Any = 0) -> Any:
    for chosen, value in reversed(list(zip(condlist, choicelist, strict=True))):
        default = np.where(chosen, value, default)
    return default


def _spaced(start: Any, stop: Any, num: int = 50, endpoint: bool = True) -> Any:
    return start + (stop - start) * np.linspace(0.0, 1.0, num, endpoint)[:, None]


def _chosen(*args: Any) -> "PathArray":
    if len(args) != 3:
        raise Untraceable(_NO_MASKS)
    return _on_paths(_recording(np.where, 3)(*map(_plain, args)))


_FUNCTIONS: dict[Any, Callable[..., Any]] = {
    np.where: _chosen,
    np.select: _selected,
    np.sort: _sorted,
    np.median: _median,
    np.interp: _interpolated,
    np.linspace: _spaced,
}


class PathArray(np.ndarray):
    """An array of traced values, of shape (..., 1), that records each NumPy operation on it."""

    def __array_ufunc__(self, ufunc: Any, method: str, *args: Any, out: Any = None, **options: Any) -> Any:
        if options.get("where", True) is not True:
            raise Untraceable(_NO_MASKS)
        if ufunc is np.matmul:
            left, right = (np.asarray(arg) for arg in args)
            if right.ndim < 2:
                raise Untraceable(_MIXES_PATHS)
            terms = (left[..., k, None] * _on_paths(right[k]) for k in range(left.shape[-1]))
            return reduce(operator.add, terms)
        arrays = [_plain(arg) for arg in args]
        if method != "__call__":
            axis, last = options.get("axis", 0), arrays[0].ndim - 1
            if axis is None or last in np.mod(axis, last + 1).ravel():
                raise Untraceable(_MIXES_PATHS)
            if ufunc is np.add:  # a sum of conditions counts them
                arrays = [np.frompyfunc(_amount, 1, 1)(arrays[0])]
        kept = {key: options[key] for key in ("axis", "keepdims", "initial") if key in options}
        result = _on_paths(getattr(_recording(ufunc, ufunc.nin), method)(*arrays, **kept))
        if not (out and isinstance(out[0], PathArray)):
            return result
        _plain(out[0])[...] = _plain(result)
        return out[0]

    def __array_function__(self, function: Any, types: Any, args: Any, keywords: Any) -> Any:
        if function in _FUNCTIONS:
            return _FUNCTIONS[function](*args, **keywords)
        result = super().__array_function__(function, types, args, keywords)
        return _on_paths(result) if isinstance(result, np.ndarray) else result

    def astype(self, dtype: Any, *args: Any, **keywords: Any) -> Any:
        if np.dtype(dtype).kind == "b":
            return np.logical_or(self, False)
        if np.dtype(dtype).kind in "iu" and not all(map(_is_condition, _plain(self).flat)):
            return np.sign(self) * np.floor(np.abs(self))
        return self * 1.0

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, PathArray):
            raise Untraceable(_NO_MASKS)
        if not isinstance(part := super().__getitem__(index), np.ndarray):
            raise Untraceable(
                "this holds one value for each path, and has no members; a vector input has a `size`"
            )
        return part

    def __setitem__(self, index: Any, value: Any) -> None:
        masked = isinstance(index, PathArray)
        _plain(self)[... if masked else index] = _plain(np.where(index, value, self) if masked else value)

    def __iter__(self) -> Iterator[Any]:
        return (self[row] for row in range(len(self)))

    def __bool__(self) -> NoReturn:
        raise Untraceable(
            "this needs one truth for all paths, but each has its own; for `if` write"
            " np.where(condition, a, b), for max and min np.maximum and np.minimum, and for and, or and not"
            " &, | and ~"
        )

    def __float__(self) -> NoReturn:
        raise Untraceable(
            "this needs one number, but each path has its own; use NumPy's functions, such as np.exp for"
            " math.exp, and keep values in a list"
        )

    def __index__(self, *_: Any) -> NoReturn:
        raise Untraceable(
            "this needs a whole number that is the same at every point, as a loop's length must be;"
            " write it in the function, or give it in pricer.args"
        )

    __int__ = __round__ = __index__


def stacked(value: Any) -> Any:
    """A list of values on paths as one `PathArray`; anything else as it is."""
    if type(value) is np.ndarray and value.dtype == object:
        return _on_paths(value)
    if isinstance(value, list | tuple) and any(isinstance(row, PathArray | list | tuple) for row in value):
        rows = [stacked(row) for row in value]
        shapes = {row.shape for row in rows if isinstance(row, PathArray)}
        if len(shapes) == 1 and all(isinstance(row, PathArray) or np.isscalar(row) for row in rows):
            return _on_paths(np.stack(np.broadcast_arrays(*map(_plain, rows)), dtype=object))
    return value


class ListsStacked:
    """Stands for NumPy, or one of its functions, in the user's module.

    NumPy asks an array how to apply a function, but never a list's members, so `np.max([a, b], axis=0)`
    would compare them with `if`.
    """

    def __init__(self, wrapped: Any = np) -> None:
        self._wrapped = wrapped

    def __getattr__(self, name: str) -> Any:
        found = getattr(self._wrapped, name)
        return ListsStacked(found) if callable(found) and not isinstance(found, type) else found

    def __call__(self, *args: Any, **keywords: Any) -> Any:
        args = tuple(map(stacked, args))
        if self._wrapped in (np.array, np.asarray) and isinstance(args[0], PathArray):
            dtype = keywords.get("dtype", args[1] if len(args) > 1 else None)
            return args[0].copy() if dtype is None else args[0].astype(dtype)
        return self._wrapped(*args, **keywords)
