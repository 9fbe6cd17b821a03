"""Functions of complex arrays, or `Dual`s of them, that stay accurate near zero.

NumPy vectorises its real `exp`, `log` and `tan` but not its complex functions, so these are built
from the real ones.
"""

import math
from collections.abc import Sequence

import numpy as np
from numpy.polynomial import polynomial

from asymcli.maths.dual import Dual, Value, chain

_SMALL = 0.03  # below it a series replaces a quotient that would lose digits
_MEAN_DECAY = [(-1.0) ** n / math.factorial(n + 1) for n in range(9)]
_LOG1P_RATIO = [(-1.0) ** n / (n + 1) for n in range(12)]


def _joined(real: np.ndarray, imag: np.ndarray, factor: np.ndarray | float) -> np.ndarray:
    z = np.empty(real.shape, dtype=complex)
    np.multiply(real, factor, out=z.real)
    np.multiply(imag, factor, out=z.imag)
    return z


def exp(z: np.ndarray) -> np.ndarray:
    """`exp(x + iy) = eˣ · (1 − t² + 2it) / (1 + t²)`, with t = tan(y / 2)."""
    tangent = np.tan(0.5 * z.imag)
    square = tangent * tangent
    # The floor keeps later products clear of slow subnormal numbers.
    return _joined(1.0 - square, tangent + tangent, np.exp(np.maximum(z.real, -200.0)) / (1.0 + square))


def _log(z: np.ndarray) -> np.ndarray:
    return _joined(np.log(np.abs(z)), np.arctan2(z.imag.copy(), z.real.copy()), 1.0)


def sqrt(z: Value) -> Value:
    """The principal root, off the negative real axis: `z + |z|` points halfway round to z."""
    if isinstance(z, Dual):
        root = sqrt(z.value)
        return chain(lambda _: (root, (0.5 / root,)), z)
    size = np.abs(z)
    real = size + z.real
    return _joined(real, z.imag, np.sqrt(size / (real * real + z.imag * z.imag)))


def _mend_near_zero(values: np.ndarray, z: np.ndarray, series: Sequence[float] | np.ndarray) -> np.ndarray:
    small = np.abs(z) < _SMALL
    if small.any():
        values[small] = polynomial.polyval(z[small], series)
    return values


def mean_decay(z: Value) -> Value:
    """`(1 − exp(−z)) / z`."""
    if not isinstance(z, Dual):
        return _mend_near_zero((1.0 - exp(-z)) / z, z, _MEAN_DECAY)
    at, value = z.value, mean_decay(z.value)
    slope = _mend_near_zero((1.0 - value) / at - value, at, polynomial.polyder(_MEAN_DECAY))
    return chain(lambda _: (value, (slope,)), z)


def log1p_ratio(z: Value) -> Value:
    """`log(1 + z) / z`."""
    if not isinstance(z, Dual):
        return _mend_near_zero(_log(1.0 + z) / z, z, _LOG1P_RATIO)
    at, value = z.value, log1p_ratio(z.value)
    slope = _mend_near_zero((1.0 / (1.0 + at) - value) / at, at, polynomial.polyder(_LOG1P_RATIO))
    return chain(lambda _: (value, (slope,)), z)
