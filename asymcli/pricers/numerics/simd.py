"""Elementary functions for numba kernels, free of branches and library calls so that loops vectorise."""

import hashlib
import inspect
import math
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import numba
import numpy as np

from asymcli.core.box import Column
from asymcli.maths.black import _TAIL
from asymcli.system.files import own_source

# Sums may be reordered, but NaN keeps its meaning: kernels use it to report failure.
_FAST = {"error_model": "numpy", "fastmath": {"contract", "reassoc", "nsz"}}
_NO_WRAPPERS = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True}  # they are slow to compile

helper = numba.njit(**_FAST, **_NO_WRAPPERS)  # only a kernel may call it
inlined = numba.njit(error_model="numpy", fastmath={"contract"}, forceinline=True, **_NO_WRAPPERS)

_EXP = np.array([1.0 / math.factorial(k) for k in range(13, 0, -1)])
_NORMAL = np.array(_TAIL)
_LOG_2 = math.log(2.0)
_PEAK = 1.0 / math.sqrt(2.0 * math.pi)


def kernel(function: Callable[..., Any]) -> Any:
    """Compile with numba, and cache on disk until any code that the function may call changes."""
    # numba names its cache after the function, and itself notices changes to the function's own file only.
    sources = "".join(own_source("maths", "pricers/numerics", str(Path(inspect.getfile(function)).parent)))
    function.__qualname__ += f"_{hashlib.sha256(sources.encode()).hexdigest()[:12]}"
    with suppress(RuntimeError):  # none of its folders is writable
        return numba.njit(function, cache=True, nogil=True, **_FAST)
    return numba.njit(function, nogil=True, **_FAST)


@numba.njit(inline="always")  # before LLVM sees it, so that the loop unrolls in full
def polynomial(coefficients: Column, x: float) -> float:
    """The polynomial at `x` by Horner's rule. The coefficients are highest first."""
    total = coefficients[0]
    for index in range(1, len(coefficients)):
        total = total * x + coefficients[index]
    return total


@inlined
def _exp_parts(x: float) -> tuple[float, float]:
    """`exp(x) = power · (1 + rest)`. The clamp keeps products clear of overflow and slow subnormals."""
    x = -200.0 if x < -200.0 else 200.0 if x > 200.0 else x
    exponent = np.floor(x * (1.0 / _LOG_2) + 0.5)
    x -= exponent * _LOG_2
    return np.int64((np.int32(exponent) + 1023) << 52).view(np.float64), x * polynomial(_EXP, x)


@inlined
def exp(x: float) -> float:
    """`exp(x)`, with `x` clamped to ±200."""
    power, rest = _exp_parts(x)
    return power + power * rest


@inlined
def expm1(x: float) -> float:
    """`exp(x) − 1`, accurate near zero, with `x` clamped to ±200."""
    power, rest = _exp_parts(x)
    return (power - 1.0) + power * rest


@inlined
def normal(x: float) -> tuple[float, float]:
    """The standard normal distribution function and density."""
    bell = exp(-0.5 * x * x)
    inverse = 1.0 / (abs(x) + 4.0)
    tail = polynomial(_NORMAL, 1.0 - 8.0 * inverse) * inverse * bell
    return (tail if x < 0.0 else 1.0 - tail), bell * _PEAK
