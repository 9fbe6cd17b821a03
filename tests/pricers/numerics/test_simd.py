import numba
import numpy as np
from scipy.special import ndtr, ndtri

from asymcli.pricers.barrier.noise import BITS, gaussian
from asymcli.pricers.numerics import simd


def test_the_vectorisable_functions_match_the_libraries():
    compiled = numba.njit(lambda x: (simd.exp(x), simd.expm1(x), simd.normal(x)[0]))
    x = np.concatenate([np.linspace(-15, 15, 2001), np.geomspace(1e-300, 1, 50)])
    expected = np.column_stack([np.exp(x), np.expm1(x), ndtr(x)])
    np.testing.assert_allclose([compiled(value) for value in x], expected, rtol=1e-13)


def test_the_float32_quantile_is_close_out_to_the_last_cell():
    compiled = numba.njit(lambda bits: gaussian(bits))
    low = np.geomspace(1, 2 ** (BITS - 1), 500).astype(np.int32) - 1
    bits = np.concatenate([low, 2**BITS - 1 - low])
    np.testing.assert_allclose([compiled(b) for b in bits], ndtri((bits + 0.5) / 2**BITS), rtol=1e-5)
