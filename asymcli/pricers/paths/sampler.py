"""The loop over labels and paths, which draws the random numbers and calls a payoff's machine code."""

import math
from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from asymcli.core.box import Column
from asymcli.pricers.numerics.simd import helper, inlined, kernel
from asymcli.pricers.numerics.sobol import BITS, LANES, Integers, Singles, SobolPoints, gaussian, uniform

STRIDE = LANES + 16  # between two rows of draws; a power of two would crowd them into few cache sets
# Of a pilot's 128 paths, the tenth nearest to a jump is 0.098 standard deviations from it, at the mode.
_NEAR, _NEAR_DEVIATIONS = 10, 0.098


class Code(NamedTuple):
    """A payoff's machine code. Its first sum is the payoff, and its last `jumps` are the jumps' margins."""

    address: int
    lanes: int  # paths in one call
    sums: int
    jumps: int  # their sharpnesses come first in `numbers`
    work: int


@intrinsic
def _call(context: Any, address: Any, numbers: Any, draws: Any, work: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        kind = ir.FunctionType(ir.VoidType(), [ir.IntType(64)] * 3)
        builder.call(builder.inttoptr(args[0], kind.as_pointer()), args[1:])

    return types.void(*[types.int64] * 4), generate


@inlined
def _mixed(state: np.uint64) -> np.uint64:
    """The output function of SplitMix64 (Steele, Lea and Flood, 2014)."""
    state = (state ^ (state >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    state = (state ^ (state >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return state ^ (state >> np.uint64(31))


@helper
def _shift(seed: np.uint64, copy: int, shift: Integers) -> None:
    state = _mixed(_mixed(seed) + np.uint64(copy))
    for dimension in range(len(shift)):
        state += np.uint64(0x9E3779B97F4A7C15)
        shift[dimension] = _mixed(state) >> np.uint64(64 - BITS)


@helper
def _draw(
    points: SobolPoints, block: int, shift: Integers, plan: Integers, turns: Singles, out: Singles
) -> None:
    """Fill `out[draw, path]`. A row of `plan` is (draw, other, whether uniform), for each dimension.

    A Brownian bridge is a series of rotations. If z drives a span whose first part is a share c² of it, and
    n is new, then c·z + s·n drives that part and s·z − c·n the rest, with s² = 1 − c².
    """
    spare = out[-1]
    for dimension in range(len(plan)):
        key, bits = shift[dimension] ^ points.blocks[block, dimension], points.lanes[dimension]
        first, other = out[plan[dimension, 0]], plan[dimension, 1]
        if plan[dimension, 2]:
            for lane in range(len(bits)):
                first[lane] = uniform(bits[lane] ^ key)
            continue
        new = first if other < 0 else spare
        for lane in range(len(bits)):
            new[lane] = gaussian(bits[lane] ^ key)
        if other >= 0:
            rest, c, s = out[other], turns[dimension, 0], turns[dimension, 1]
            for lane in range(len(bits)):
                rest[lane] = s * first[lane] - c * new[lane]
            for lane in range(len(bits)):
                first[lane] = c * first[lane] + s * new[lane]


@helper
def _sharpness(margins: Column, width: float) -> float:
    """One over a triangle's half-width: `width` standard deviations of the margin, as a pilot shows them.

    It is narrower where the paths crowd near the jump, and never reaches the margin's least or greatest
    value, where a running minimum puts a share of the paths. With no spread, there is no jump to cross.
    """
    count, mean, low, high = 0, 0.0, np.inf, -np.inf
    for margin in margins:
        if abs(margin) < np.inf:
            count, mean, low, high = count + 1, mean + margin, min(low, margin), max(high, margin)
    if not low < high:
        return 0.0
    mean, deviation, nearest = mean / count, 0.0, np.full(_NEAR, np.inf)
    for margin in margins:
        deviation += abs(margin - mean) if abs(margin) < np.inf else 0.0
        place = _NEAR - 1
        if abs(margin) < nearest[place]:
            while place and abs(margin) < nearest[place - 1]:
                nearest[place], place = nearest[place - 1], place - 1
            nearest[place] = abs(margin)
    deviation = min(math.sqrt(0.5 * math.pi) * deviation / count, nearest[-1] / _NEAR_DEVIATIONS)
    half_width = min(width * deviation, abs(low), abs(high))
    return 1.0 / half_width if half_width > 1e-300 else 0.0


@kernel
def simulate(
    code: Code,
    numbers: Column,
    shared: Column,
    plan: Integers,
    turns: Singles,
    points: SobolPoints,
    seeds: np.ndarray,
    copies: int,
    blocks: int,
    width: float,
) -> tuple[Column, Column]:
    """For each row, the mean of every sum, and the standard error of the first.

    `shared[row]` holds what all of a row's paths share, and goes into `numbers` after the sharpnesses.
    Each of the `copies` takes `blocks · LANES` Sobol points under a random digital shift of its own.
    """
    memory = np.zeros(code.work * code.lanes + 8)
    work = memory[-np.int64(memory.ctypes.data) % 64 // 8 :]  # on a cache line
    sums = work[: code.sums * code.lanes].reshape(code.sums, code.lanes)
    draws, shift = np.zeros((len(plan) + 1, STRIDE), np.float32), np.empty(len(plan), np.int32)
    at = np.int64(numbers.ctypes.data), np.int64(draws.ctypes.data), np.int64(work.ctypes.data)
    margins, estimates = np.empty((code.jumps, LANES)), np.empty(copies)
    means, errors = np.empty((len(seeds), code.sums - code.jumps)), np.empty(len(seeds))
    for row in range(len(seeds)):
        for place in range(shared.shape[1]):
            numbers[code.jumps + place] = shared[row, place]
        if code.jumps:  # a pilot with paths of its own, so that the widths bias nothing
            _shift(seeds[row], copies, shift)
            _draw(points, 0, shift, plan, turns[row], draws)
            for first in range(0, LANES, code.lanes):
                sums.fill(0.0)
                _call(code.address, at[0], at[1] + 4 * first, at[2])
                for jump in range(code.jumps):
                    for lane in range(code.lanes):
                        margins[jump, first + lane] = sums[code.sums - code.jumps + jump, lane]
            for jump in range(code.jumps):
                numbers[jump] = _sharpness(margins[jump], width)
        sums.fill(0.0)
        for copy in range(copies):
            _shift(seeds[row], copy, shift)
            sums[0].fill(0.0)
            for block in range(blocks):
                _draw(points, block, shift, plan, turns[row], draws)
                for first in range(0, LANES, code.lanes):
                    _call(code.address, at[0], at[1] + 4 * first, at[2])
            estimates[copy] = sums[0].sum() / (blocks * LANES)
        for place in range(1, means.shape[1]):
            means[row, place] = sums[place].sum() / (copies * blocks * LANES)
        mean, squares = estimates.sum() / copies, 0.0
        for copy in range(copies):
            squares += (estimates[copy] - mean) ** 2
        means[row, 0], errors[row] = mean, math.sqrt(squares / (copies * (copies - 1)))
    return means, errors
