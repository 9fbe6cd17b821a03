"""Seeds, retries and calls that price several rows."""

import textwrap
from pathlib import Path

import numpy as np
import pytest

from asymcli.core.box import Box
from asymcli.core.errors import PricerError
from asymcli.labels.labelling import Labeller
from asymcli.pricers.user.pricer import PythonPricer
from asymcli.system.parallel import Workers

BOX = Box({"x": (1.0, 2.0)}, {"y": 3.0})
FAULTS = {"raises": "raise OSError('no answer')", "nan": "return x * np.nan", "dies": "os._exit(3)"}


@pytest.fixture
def labeller(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def make(source, **settings):
        Path("mine.py").write_text("import os, numpy as np\n" + textwrap.dedent(source))
        return Labeller(PythonPricer(function="mine.py:f", **settings), BOX, Workers(1), Path("cache"))

    return make


@pytest.mark.parametrize("vectorized", [False, True])
def test_each_label_has_its_own_seed_which_its_bumps_share(labeller, vectorized):
    seeded = labeller(
        "def f(x, y, seed=42):\n    assert type(seed) is int\n    return seed + x", vectorized=vectorized
    )
    train, test = seeded.training(300, "sobol", 0, ["x"]), seeded.testing(300, 0, ())
    seeds = np.rint(np.concatenate([each.price - each.inputs["x"] for each in (train, test)]))
    assert len(set(seeds)) == 600 and seeds.min() >= 1 and seeds.max() < 2**31
    assert train.derivatives["x"] == pytest.approx(1, abs=5e-3)


def test_a_seed_that_args_fixes_stays(labeller):
    assert set(labeller("def f(x, y, seed): return seed", args={"seed": 7}).testing(8, 0, ()).price) == {7}


@pytest.mark.parametrize("vectorized", [False, True])
@pytest.mark.parametrize("fault", FAULTS)
def test_a_call_that_fails_now_and_then_is_tried_again(labeller, fault, vectorized):
    source = f"""
        def f(x, y):
            with open("calls", "a") as file:
                file.write(".")
            if os.path.getsize("calls") in (2, 50):
                {FAULTS[fault]}
            return x * y
    """
    labels = labeller(source, vectorized=vectorized).training(80, "sobol", 0, ())
    assert np.array_equal(labels.price, 3 * labels.inputs["x"]) and len(labels) == 80


@pytest.mark.parametrize("vectorized", [False, True])
def test_a_call_that_always_fails_is_named_with_its_tries(labeller, vectorized):
    failing = labeller("def f(x, y): return {'price': x, 'std': 1.5 - x}", vectorized=vectorized, retries=1)
    with pytest.raises(
        PricerError, match=r"returned std = -0.25\nInputs: x=1.75, y=3.0\nIt was tried 2 times"
    ):
        failing.prices({"x": np.array([1.0, 1.75]), "y": np.full(2, 3.0)})


@pytest.mark.parametrize("vectorized", [False, True])
@pytest.mark.parametrize("fault", ["raises", "nan"])
def test_points_that_always_fail_can_be_skipped(labeller, fault, vectorized):
    source = f"def f(x, y):\n    if np.any(x > 1.75):\n        {FAULTS[fault]}\n    return x * y"
    source = source.replace("x * np.nan", "np.where(x > 1.75, np.nan, x * y)")
    skipping = labeller(source, vectorized=vectorized, on_failure="skip")
    labels = skipping.training(64, "sobol", 0, ["x"])
    assert len(labels) == 48 and labels.derivatives["x"] == pytest.approx(3, rel=1e-9)
    assert len(skipping.tally.failed[0]) == 16 and skipping.tally.failed[0].inputs["x"].min() > 1.75


def test_rows_that_differ_only_in_the_per_call_inputs_share_a_call(labeller):
    shared = labeller(
        "def f(x, y):\n    assert type(y) is float\n    return x * y + len(x)", per_call={"x": 3}
    )
    prices = shared.pricer.engine(BOX).run({"x": np.arange(5.0), "y": np.array([1.0, 1, 1, 2, 2])}, None, ())
    assert (prices.prices.price.tolist(), prices.calls) == ([3, 4, 5, 8, 10], 2)
