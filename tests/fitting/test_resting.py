import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from asymcli.core.box import Box
from asymcli.fitting.fit import fit
from asymcli.fitting.resting import find_supports
from asymcli.fitting.settings import Dnn, LevenbergMarquardt, Recipe
from asymcli.labels.dataset import Dataset
from asymcli.maths.black import black
from asymcli.structure import Structure, evaluate
from tests.exotics import perpetual_put

BOX = Box({"s": (50.0, 140.0), "k": (90.0, 110.0), "v": (0.1, 0.4)})


def labels_of(price, count=300, seed=0):
    rng = np.random.default_rng(seed)
    inputs = {name: rng.uniform(*ends, count) for name, ends in BOX.sampled.items()}
    return Dataset(inputs, price(**inputs))


def capped_call(s, k, v):
    return np.minimum(black(s, k, v, 1.0), 20.0)


@settings(max_examples=10, derandomize=True, deadline=None)
@given(st.floats(1e-3, 1e6), st.integers(0, 100))
def test_an_exercise_value_is_found_on_any_notional(notional, seed):
    labels = labels_of(lambda **at: notional * perpetual_put(**at), seed=seed)
    floor, cap = find_supports(labels)
    expected = notional * (labels.inputs["k"] - labels.inputs["s"])
    assert cap is None and evaluate(floor, labels.inputs) == pytest.approx(expected, abs=1e-9 * notional)


@pytest.mark.parametrize(
    "price",
    [
        pytest.param(lambda s, k, v: black(s, k, 0.5 * v, -1.0), id="it only tends to a line"),
        pytest.param(lambda s, k, v: v * np.maximum(s - 70, 0) ** 2 - 1e-14, id="zero, to rounding"),
        pytest.param(lambda s, k, v: np.where(s < 70, 0.4 * k, k + s * v), id="it jumps to a line"),
        pytest.param(lambda s, k, v: np.where(s > 120, 50.0, s * v / 2), id="it jumps to a rebate"),
    ],
)
def test_a_bound_that_makes_no_kink_is_left_alone(price):
    assert find_supports(labels_of(price)) == (None, None)


@pytest.mark.parametrize("price", [perpetual_put, capped_call])
def test_a_known_bound_makes_the_kink_better_than_a_network_alone(price, monkeypatch):
    labels, test = labels_of(price), labels_of(price, 2000, seed=1)

    def mean_error():
        recipe = Recipe(Dnn(hidden=(8, 8), features="log"), optimizer=LevenbergMarquardt(steps=48))
        return np.abs(fit(labels, BOX, Structure(), recipe).model.price(test.inputs) - test.price).mean()

    with_bound = mean_error()
    monkeypatch.setattr("asymcli.fitting.shaping.find_supports", lambda labels: (None, None))
    assert with_bound < 0.75 * mean_error()
