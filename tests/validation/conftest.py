import numpy as np
import pytest

from asymcli.core.box import Box
from asymcli.core.noise import Noise
from asymcli.fitting.fit import fit
from asymcli.fitting.settings import Dnn, LevenbergMarquardt, Recipe
from asymcli.labels.dataset import Dataset
from asymcli.structure import Structure


@pytest.fixture(scope="session")
def sampled():
    """Labels of `function` at random points of a box."""

    def sample(function, box, count, seed=1):
        rng = np.random.default_rng(seed)
        inputs = {name: rng.uniform(*ends, count) for name, ends in box.sampled.items()}
        return Dataset(inputs, function(**inputs), fixed=box.fixed, noise=Noise("absent"))

    return sample


@pytest.fixture(scope="session")
def fitted(sampled):
    def fit_to(function, box, structure=None, model=None, steps=15):
        model = model or Dnn(hidden=(8,), clip=False, features="raw")
        options = {} if model.type == "gpr" else {"optimizer": LevenbergMarquardt(steps=steps)}
        recipe = Recipe(model=model, **options)
        return fit(sampled(function, box, 150, seed=0), box, structure or Structure(), recipe).surrogate

    return fit_to


@pytest.fixture(scope="session")
def box():
    return Box({"x": (0.0, 1.0), "y": (1.0, 3.0)})


@pytest.fixture(scope="session")
def surrogate(fitted, box):
    return fitted(lambda x, y: np.sin(2 * x) * y, box)


@pytest.fixture(scope="session")
def echo(surrogate):
    """Labels that are the surrogate's own values, so that a test plants every error itself."""

    def labels(inputs, error=0.0):
        greeks = surrogate.greeks(inputs, outside="extrapolate")
        return Dataset(dict(inputs), greeks["price"] - error, {name: greeks[f"d_{name}"] for name in inputs})

    return labels


@pytest.fixture
def points():
    rng = np.random.default_rng(3)
    return {"x": rng.uniform(0, 1, 1000), "y": rng.uniform(1, 3, 1000)}
