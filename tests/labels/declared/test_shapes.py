import numpy as np
import pytest

from asymcli import InputError
from asymcli.labels.dataset import Dataset
from asymcli.labels.declarations import check_shapes
from asymcli.structure import Structure

RISING_AND_CONVEX = Structure(increasing=("x",), convex=("x",))


def scattered(rng, count):
    return rng.random((3, count))


def skewed(rng, count):
    return 0.4 * rng.lognormal(0, 0.6, (3, count))


def tied(rng, count):
    x, y, z = rng.random((3, count))
    return x, x**2 + 0.02 * y, z


def on_levels(rng, count):
    return rng.integers([[4], [2], [30]], size=(3, count)) / [[3], [1], [29]]


def labels(design, price, count=1000, seed=0):
    rng = np.random.default_rng(seed)
    inputs = dict(zip("xyz", design(rng, count), strict=True))
    return Dataset(inputs, price(*inputs.values(), rng.standard_normal(count)))


@pytest.mark.parametrize("design", [scattered, skewed, tied, on_levels])
@pytest.mark.parametrize(
    "price",
    [
        lambda x, y, z, noise: np.maximum(x - y, 0),
        lambda x, y, z, noise: np.maximum(x * np.exp(z * noise) - 0.5, 0),
        lambda x, y, z, noise: (y > 0.5) + np.sin(9 * z),
        lambda x, y, z, noise: np.exp(np.minimum(5 * z, 5)) * y + 0.01 * x,
    ],
    ids=["kink", "single payoffs", "a jump in another input", "all but flat"],
)
def test_a_true_shape_is_not_accused(design, price):
    for seed, count in enumerate([10, 60, 300, 4000]):
        assert check_shapes(labels(design, price, count, seed), RISING_AND_CONVEX, Structure()) is None


@pytest.mark.parametrize("design", [scattered, skewed, on_levels])
@pytest.mark.parametrize(
    ("price", "message"),
    [
        (lambda x, y, z, noise: y - x + 0.02 * noise, "increasing in x, but the labels fall along x"),
        (lambda x, y, z, noise: (x - 0.6) ** 2 + y * z, "increasing in x, but the labels fall along x"),
        (lambda x, y, z, noise: np.sqrt(x + 0.1) * (1 + y), "convex in x, but the labels are concave"),
    ],
)
def test_a_false_shape_is_an_error(design, price, message):
    with pytest.raises(InputError, match=message):
        check_shapes(labels(design, price), RISING_AND_CONVEX, Structure())
