"""The fractional Riccati equation `D^α g = source + linear · g + square · g²` on [0, 1], from g(0) = 0.

The solution is a power series in x = t^α, and turns from growing to level within a layer that may be
very thin. It is smooth in log t. There, an operator that multiplies t^s by m(s) is a convolution, and
Lubich's convolution quadrature gives its weights: the coefficients of m(δ(ζ) / step), where δ generates a
backward differentiation formula. Each step is then an implicit one, stable however thin the layer, that
solves a quadratic. The discrete solution is a power series in x too, which stands for all the early steps.
"""

import math
from functools import cache, lru_cache

import numpy as np
from numpy.typing import NDArray
from scipy.special import loggamma

from asymcli.core.box import Column
from asymcli.pricers.numerics.simd import helper, inlined, kernel

ORDER = 5  # of the error in the step; the formula of order 6 is barely stable
MEMORY = 25.6  # in log x; a weight falls at least as fast as x
TERMS = 16  # of the series
START = 0.25  # the share of its radius of convergence, at most, at which the steps take over
FASTEST = 1e100  # past this rate the series overflows, and the result is not finite

Complex = NDArray[np.complex128]


@cache
def _derivative(step: float) -> Complex:
    """δ(ζ) / step, around half the unit circle."""
    back = 1.0 - np.exp(-1j * np.linspace(0.0, np.pi, round(0.5 * MEMORY / step) + 1))
    return np.sum([back**k / k for k in range(1, ORDER + 1)], axis=0) / step


@lru_cache(maxsize=1024)
def _weights(alpha: float, step: float) -> Column:
    """Rows for t^α D^α, t^(α−1) I^(1−α) and I / t, by how many steps in log x a value lies back."""
    s = alpha * _derivative(step)
    fractional = np.exp(loggamma(s + 1.0) - loggamma(s + 2.0 - alpha))
    return np.fft.irfft([fractional * (s + 1.0 - alpha), fractional, 1.0 / (s + 1.0)])


@inlined
def _root(z: complex) -> complex:
    """The principal square root."""
    larger = math.sqrt(0.5 * (math.sqrt(z.real * z.real + z.imag * z.imag) + abs(z.real)))
    other = 0.5 * z.imag / larger
    return complex(larger, other) if z.real >= 0.0 else complex(abs(other), math.copysign(larger, z.imag))


@helper
def _fill_tails(weights: Column, step: float, tails: Column) -> None:
    """`[operator, i, n]` is what an operator makes, at step i, of all that x^(n+1) has been up to step 0."""
    for term in range(TERMS):
        shrink, first, second, third = math.exp(-step * (term + 1)), 0.0, 0.0, 0.0
        for back in range(weights.shape[1] - 1, -1, -1):
            tails[0, back, term] = first = weights[0, back] + shrink * first
            tails[1, back, term] = second = weights[1, back] + shrink * second
            tails[2, back, term] = third = weights[2, back] + shrink * third


@helper
def _series(source: complex, linear: complex, square: float, scales: Column, terms: Complex) -> None:
    """The terms at x = 1, where t^α D^α multiplies x^(n+1) by `scales[n]`."""
    for n in range(TERMS):
        total = linear * terms[n - 1] if n else source
        for k in range(n - 1):
            total += square * terms[k] * terms[n - 2 - k]
        terms[n] = total * (1.0 / scales[n])


@helper
def _apply(weight: Column, tails: Column, terms: Column, values: Column, now: int, out: Column) -> None:
    """An operator at step `now`, on columns of real numbers. `values[i]` is at step i + 1."""
    for column in range(len(out)):
        out[column] = 0.0
    for n in range(TERMS):
        factor = tails[min(now, len(weight)), n]
        for column in range(len(out)):
            out[column] += factor * terms[n, column]
    for back in range(min(now, len(weight))):
        factor = weight[back]
        for column in range(len(out)):
            out[column] += factor * values[now - 1 - back, column]


@helper
def _solve(
    source: Complex, linear: Complex, square: float, weight: Column, tails: Column, step: float, out: Complex
) -> None:
    """Step some equations together, from where the fastest of them outgrows its series."""
    count, rate = len(source), START
    for node in range(count):
        rate = max(rate, abs(linear[node]) + math.sqrt(2.0 * square * abs(source[node])))
    steps = math.ceil(math.log(min(rate, FASTEST) / START) / step)
    x = math.exp(-step * steps)
    terms, values = np.empty((TERMS, count), np.complex128), np.zeros((steps, count), np.complex128)
    for node in range(count):
        _series(x * source[node], x * linear[node], x * square, tails[0, 0], terms[:, node])
    past, real_terms, real_values = out[0], terms.view(np.float64), values.view(np.float64)
    for now in range(1, steps + 1):
        _apply(weight[0], tails[0], real_terms, real_values, now, past.view(np.float64))
        x = math.exp(step * (now - steps))
        for node in range(count):
            known, slope = x * source[node] - past[node], weight[0, 0] - x * linear[node]
            below = slope + _root(slope * slope - 4.0 * x * square * known)
            values[now - 1, node] = known * below.conjugate() * (2.0 / (below.real**2 + below.imag**2))
    for row in range(2):
        _apply(weight[row + 1], tails[row + 1], real_terms, real_values, steps, out[row].view(np.float64))


@kernel
def _integrals(
    source: Complex, linear: Complex, square: Column, kind: np.ndarray, weights: Column, step: float
) -> Complex:
    out = np.empty((len(source), 2, source.shape[1]), np.complex128)
    tails = np.zeros((3, weights.shape[2] + 1, TERMS))
    for row in range(len(source)):
        if row == 0 or kind[row] != kind[row - 1]:
            _fill_tails(weights[kind[row]], step, tails)
        _solve(source[row], linear[row], square[row], weights[kind[row]], tails, step, out[row])
    return out


def integrals(source: Complex, linear: Complex, square: Column, alpha: Column, step: float) -> Complex:
    """I^(1−α) g and I g at t = 1, by [integral, row, column]. A row has one `square` and `alpha`."""
    orders, kind = np.unique(alpha, return_inverse=True)
    weights = np.stack([_weights(order, step) for order in orders.tolist()])
    return _integrals(source, linear, square, kind, weights, step).swapaxes(0, 1)
