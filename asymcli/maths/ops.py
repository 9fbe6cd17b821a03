"""Elementwise functions of a float, an array of NumPy or torch, a traced one, or a `Dual` of these."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from asymcli.maths.dual import Dual, Value, chain, level_of, linear, plain, split


def namespace(*values: Value) -> Any:
    """The array library of the first value that is neither a Python number nor NumPy's, else NumPy."""
    for value in values:
        if not isinstance(value, np.ndarray | float | np.generic | int):
            if hasattr(value, "__array_namespace__"):
                return value.__array_namespace__()
            # Imported late: prediction needs no torch, and must load quickly.
            from array_api_compat import array_namespace

            return array_namespace(value)
    return np


def _elementwise(name: str, slope: Callable[[Value, Value], Value]) -> Callable[[Value], Value]:
    on_float, on_numpy = getattr(math, name), getattr(np, name)

    def rule(x: Value) -> tuple[Value, tuple[Value]]:
        y = apply(x)
        return y, (slope(x, y),)

    def apply(x: Value) -> Value:
        if type(x) is float:
            return on_float(x)
        if type(x) is np.ndarray:
            return on_numpy(x)
        return chain(rule, x) if isinstance(x, Dual) else getattr(namespace(x), name)(x)

    return apply


exp = _elementwise("exp", lambda x, y: y)
log = _elementwise("log", lambda x, y: 1.0 / x)
sqrt = _elementwise("sqrt", lambda x, y: 0.5 / y)
tanh = _elementwise("tanh", lambda x, y: 1.0 - y * y)


def floor(x: Value) -> Value:
    """The largest whole number that is not above `x`. Its derivatives are zero."""
    x = plain(x)
    return float(np.floor(x)) if type(x) is float else namespace(x).floor(x)


def where(condition: Value, a: Value, b: Value) -> Value:
    """`a` where the condition holds, else `b`. Both must be finite for autograd's sake."""
    if isinstance(condition, bool):
        return a if condition else b
    if level := level_of((a, b)):
        (a, of_a), (b, of_b) = split(a, level), split(b, level)
        partials = {key: where(condition, of_a.get(key, 0.0), of_b.get(key, 0.0)) for key in {**of_a, **of_b}}
        return Dual(where(condition, a, b), partials, level)
    xp = namespace(condition, a, b)
    if xp is not np and isinstance(a, float):
        # Two Python floats would give torch's default float32.
        a = xp.zeros_like(condition, dtype=xp.float64) + a
    return xp.where(condition, a, b)


def _second_if(chosen: Value, a: Value, b: Value) -> Value:
    """`b` where it is chosen or NaN."""
    return where(chosen if isinstance(plain(b), float) else chosen | (plain(b) != plain(b)), b, a)


def maximum(a: Value, b: Value) -> Value:
    """The larger value, with the derivatives of `a` at a tie. A NaN in `a`, or in an array, stays."""
    if type(a) is float and type(b) is float:
        return b if a < b else a
    if type(a) is np.ndarray and isinstance(b, float | np.ndarray):
        return np.maximum(a, b)
    return _second_if(plain(a) < plain(b), a, b)


def minimum(a: Value, b: Value) -> Value:
    """The smaller value, with ties and NaN as in `maximum`."""
    if type(a) is float and type(b) is float:
        return b if a > b else a
    if type(a) is np.ndarray and isinstance(b, float | np.ndarray):
        return np.minimum(a, b)
    return _second_if(plain(a) > plain(b), a, b)


def sign(x: Value) -> Value:
    """±1, never 0, so that `sign(x) * x` is |x| with a one-sided slope at zero."""
    x = plain(x)
    return np.copysign(1.0, x) if type(x) is np.ndarray else where(x < 0.0, -1.0, 1.0)


def stack(rows: Sequence[Value], like: Value = None) -> Value:
    """A matrix with one row for each value. Floats are repeated along the row; floats alone give a column."""
    if like is None:
        like = next((row for row in map(plain, rows) if not isinstance(row, float)), np.empty(1))
    if level := level_of(rows):
        parts = [split(row, level) for row in rows]
        names = {name: None for _, partials in parts for name in partials}
        partials = {name: stack([part[1].get(name, 0.0) for part in parts], like) for name in names}
        return Dual(stack([part[0] for part in parts], like), partials, level)
    xp = namespace(like)
    return xp.stack([xp.zeros_like(like) + row if isinstance(row, float) else row for row in rows])


def interleaved(parts: Sequence[Value]) -> Value:
    """Matrices of one shape as one: the first row of each, then the second of each, and so on."""
    if all(type(part) is np.ndarray for part in parts):
        whole = np.empty((len(parts) * len(parts[0]), parts[0].shape[1]))
        for place, part in enumerate(parts):
            whole[place :: len(parts)] = part
        return whole
    return stack([part[row, :] for row in range(plain(parts[0]).shape[0]) for part in parts])


def matmul(matrix: Value, x: Value) -> Value:
    """A constant matrix times `x`."""
    if isinstance(x, Dual):
        return linear(lambda array: matmul(matrix, array), x)
    return matrix @ x


def column_sums(x: Value) -> Value:
    """The sum of each column: shape (rows, points) becomes (points,)."""
    return linear(lambda array: namespace(array).sum(array, axis=0), x)
