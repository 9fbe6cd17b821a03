"""The random numbers of the simulations: shifted Sobol points, made into Brownian paths.

Paths are simulated `LANES` at a time in float32, which doubles the width of a vector instruction.
"""

import math
from collections.abc import Callable
from functools import cache, lru_cache
from typing import NamedTuple

import numpy as np
from numpy import float32 as single
from numpy.polynomial import Chebyshev, Polynomial
from numpy.typing import NDArray
from scipy.special import ndtri
from scipy.stats.qmc import Sobol

from asymcli.core.box import Column
from asymcli.pricers.numerics.simd import helper, inlined, polynomial

LANES = 128
MOST_BLOCKS = 128  # of LANES points, in one copy of the sequence
BITS = 23  # so that the centre of every cell is exact in float32

Singles = NDArray[np.float32]
Integers = NDArray[np.int32]


def fitted(function: Callable[[Column], Column], low: float, high: float, degree: int) -> Singles:
    """The coefficients, highest first, of a near-minimax polynomial in x − (low + high) / 2."""
    half = 0.5 * (high - low)
    series = Chebyshev.interpolate(lambda x: function(x + low + half), degree, (-half, half))
    return series.convert(kind=Polynomial).coef[::-1].astype(single)


def _quantile_over_argument(root: Column) -> Column:
    x = np.sqrt(-np.expm1(1.0 - root * root))
    return ndtri(0.5 + 0.5 * x) / x


_EXP = fitted(np.exp, -0.35, 0.35, 6)
_LOG = fitted(np.log, 0.75, 1.5, 8)
_QUANTILE = fitted(_quantile_over_argument, 1.0, 4.05, 12)


class SobolPoints(NamedTuple):
    """Sobol points are linear over the bits, so point `block·LANES + lane` is the XOR of two stored ones."""

    lanes: Integers  # [dimension, lane]
    blocks: Integers  # [block, dimension]


@cache
def sobol_points(dimensions: int) -> SobolPoints:
    """The first `MOST_BLOCKS · LANES` points of a scrambled Sobol sequence, as integers of `BITS` bits."""
    engine = Sobol(dimensions, bits=BITS, rng=0)
    lanes = (engine.random(LANES) * 2**BITS).astype(np.int32)
    blocks = np.zeros((MOST_BLOCKS, dimensions), np.int32)
    for block in range(1, MOST_BLOCKS):
        blocks[block] = (engine.random(LANES)[0] * 2**BITS).astype(np.int32) ^ lanes[0]
    return SobolPoints(np.ascontiguousarray(lanes.T), blocks)


def batches(paths: int, least: int) -> tuple[int, int]:
    """Split the paths into copies of the sequence, no fewer than `least`, and 2^k blocks in each."""
    blocks = 2 ** int(math.log2(np.clip(paths / (least * LANES), 1, MOST_BLOCKS)))
    return max(math.ceil(paths / (blocks * LANES)), least), blocks


@lru_cache(maxsize=64)
def bisections(steps: int) -> Integers:
    """Rows of (left, middle, right), coarsest first: the order in which a bridge fills in its times."""
    spans, order = [(0, steps)], []
    for left, right in spans:
        if right - left > 1:
            middle = (left + right) // 2
            order.append((left, middle, right))
            spans += [(left, middle), (middle, right)]
    return np.array(order, np.int32).reshape(-1, 3)


@inlined
def log(x: single) -> single:
    """The natural logarithm of a positive float32, from its exponent's bits and a polynomial."""
    bits = single(x).view(np.int32)
    exponent = np.int32(np.int32(bits - 0x3F400000) >> 23)
    mantissa = np.int32(bits - (exponent << 23)).view(single)  # in [0.75, 1.5)
    return polynomial(_LOG, mantissa - single(1.125)) + single(exponent) * single(math.log(2.0))


@inlined
def exp(x: single) -> single:
    """`exp(x)` in float32. Clamping `x` to ±30 keeps its square clear of overflow and slow subnormals."""
    x = min(max(x, single(-30.0)), single(30.0))
    exponent = np.floor(x * single(1.0 / math.log(2.0)) + single(0.5))
    power = np.int32((np.int32(exponent) + 127) << 23).view(single)
    return power * polynomial(_EXP, x - exponent * single(math.log(2.0)))


@inlined
def uniform(bits: int) -> single:
    """`(bits + ½) / 2^BITS`, which lies strictly between 0 and 1."""
    return (single(np.int32(bits)) + single(0.5)) * single(2.0**-BITS)


@inlined
def gaussian(bits: int) -> single:
    """The normal quantile, as x·P(√(1 − log(1 − x²))) with x = 2u − 1, after Giles (2011)."""
    u = uniform(bits)
    root = math.sqrt(single(1.0) - log(single(4.0) * u * (single(1.0) - u)))
    return (u + u - single(1.0)) * polynomial(_QUANTILE, root - single(2.525))


@helper
def draw(
    points: SobolPoints, block: int, shift: Integers, order: Integers, walks: Singles, waits: Singles
) -> None:
    """Fill `walks[walk, step, lane]` and `waits[step, lane]` from one block of shifted Sobol points.

    The first walk has standard normal steps, and any others are tied to end at 0. The waits are exponential.
    The first dimensions, which are the most even, decide the coarsest moves.
    """
    steps, bridged = len(order) + 1, 1 + len(walks) * len(order)
    lanes, keys = points.lanes, points.blocks[block]
    key = shift[0] ^ keys[0]
    between = np.empty_like(walks[0, 0])  # a loop that reads and writes `walks` would not vectorise
    for lane in range(lanes.shape[1]):
        walks[0, steps, lane] = single(math.sqrt(steps)) * gaussian(lanes[0, lane] ^ key)
    for dimension in range(1, bridged):
        row, walk = divmod(dimension - 1, len(walks))
        left, middle, right = order[row, 0], order[row, 1], order[row, 2]
        share = single((middle - left) / (right - left))
        deviation = single(math.sqrt(share * (right - middle)))
        key = shift[dimension] ^ keys[dimension]
        for lane in range(lanes.shape[1]):
            start = walks[walk, left, lane]
            between[lane] = start + share * (walks[walk, right, lane] - start)
        for lane in range(lanes.shape[1]):
            walks[walk, middle, lane] = between[lane] + deviation * gaussian(lanes[dimension, lane] ^ key)
    for step in range(len(waits)):
        dimension = bridged + step
        key = shift[dimension] ^ keys[dimension]
        for lane in range(lanes.shape[1]):
            waits[step, lane] = -log(uniform(lanes[dimension, lane] ^ key))
