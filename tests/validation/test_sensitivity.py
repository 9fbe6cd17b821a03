from types import SimpleNamespace

import numpy as np
import pytest

from asymcli.validation.descriptions import sobol_indices


def stand_in(function, ranges):
    core = SimpleNamespace(core=SimpleNamespace(width=16))
    price = lambda points, outside: function(**points)  # noqa: E731
    return SimpleNamespace(ranges=ranges, accepted=list(ranges), categories={}, function=core, price=price)


def test_the_indices_of_ishigamis_function_are_the_published_ones():
    """Ishigami and Homma (1990), with a = 7 and b = 0.1."""
    ranges = dict.fromkeys("xyz", (-np.pi, np.pi))
    found = sobol_indices(stand_in(lambda x, y, z: np.sin(x) * (1 + 0.1 * z**4) + 7 * np.sin(y) ** 2, ranges))
    assert list(found) == ["x", "y", "z"]
    assert [each["first"] for each in found.values()] == pytest.approx([0.3139, 0.4424, 0.0], abs=0.02)
    assert [each["total"] for each in found.values()] == pytest.approx([0.5576, 0.4424, 0.2437], abs=0.02)


def test_inputs_that_move_together_have_none():
    cloud = stand_in(lambda x, y: np.where(abs(x - y) < 0.2, x + y, np.nan), dict.fromkeys("xy", (0.0, 1.0)))
    assert sobol_indices(cloud) is None
