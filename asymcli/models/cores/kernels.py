"""Covariance kernels as functions of the squared distance q, with their first two derivatives in q."""

from collections.abc import Callable

from asymcli.maths import ops
from asymcli.maths.black import TINY
from asymcli.maths.dual import Value

Kernel = Callable[[Value, int], list[Value]]
"""Given q and an order, the kernel and its derivatives up to that order."""


def squared_exponential(q: Value, order: int) -> list[Value]:
    """`exp(−q / 2)`"""
    value = ops.exp(-0.5 * q)
    return [value] + [(-0.5) ** power * value for power in range(1, order + 1)]


def matern52(q: Value, order: int) -> list[Value]:
    """`(1 + s + s²/3) · exp(−s)`, where `s = √(5q)`"""
    s = ops.sqrt(5.0 * ops.maximum(q, TINY))
    decay = ops.exp(-s)
    first = (1.0 + s) * decay
    results = [first + (5.0 / 3.0) * q * decay]
    if order:
        results += [(-5.0 / 6.0) * first, (25.0 / 12.0) * decay][:order]
    return results


KERNELS: dict[str, Kernel] = {"matern52": matern52, "squared-exponential": squared_exponential}


def squared_distances(centres: Value, x: Value) -> Value:
    """A row for each centre and a column for each point; both arguments hold a column for each."""
    q = ops.matmul(-2.0 * centres.T, x)
    q += ops.column_sums(centres * centres)[:, None]
    q += ops.column_sums(x * x)
    return q
