import errno
import os
import subprocess
import sys

import numba
import numpy as np
from scipy.special import ndtr, ndtri

from asymcli.pricers.numerics import simd
from asymcli.pricers.numerics.sobol import BITS, gaussian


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


def test_a_cached_kernel_sees_an_edit_to_a_helper_in_another_file(tmp_path):
    (tmp_path / "outer.py").write_text(
        "from asymcli.pricers.numerics.simd import kernel\nfrom inner import inner\n"
        "@kernel\ndef outer():\n    return inner()\n"
        "print(outer(), sum(outer.stats.cache_hits.values()))"
    )
    for value, cache_hits in ((1, 0), (1, 1), (20, 0)):
        (tmp_path / "inner.py").write_text(f"import numba\ninner = numba.njit(lambda: {value})")
        printed = subprocess.check_output([sys.executable, "-c", "import outer"], cwd=tmp_path, text=True)
        assert printed.split() == [str(value), str(cache_hits)]


def test_a_kernel_needs_no_writable_folder(monkeypatch):
    def read_only(*args, **kwargs):
        raise OSError(errno.EROFS, "Read-only file system")

    monkeypatch.setattr(os, "makedirs", read_only)
    compiled = simd.kernel(lambda x: 2 * x)
    assert (compiled(21), compiled.stats.cache_path) == (42, None)
