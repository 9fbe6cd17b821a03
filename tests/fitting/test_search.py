import time
from dataclasses import replace

import numpy as np
import pytest

import asymcli
from asymcli.config.load import load_config
from asymcli.core.accuracy import rms
from asymcli.core.box import Box
from asymcli.fitting.adaptive.acquisition import Candidates, disagreement
from asymcli.fitting.coordinates import Coordinates
from asymcli.fitting.estimators import search
from asymcli.fitting.fit import fit
from asymcli.fitting.least_squares.backend import Backend
from asymcli.fitting.least_squares.residuals import Problem
from asymcli.fitting.settings import Dnn, Recipe, Search
from asymcli.fitting.shaping import choose_shape
from asymcli.labels.dataset import Dataset
from asymcli.maths.black import black
from asymcli.models.cores.activations import BLACK
from asymcli.structure import Structure
from tests.problems import CALL

pytestmark = pytest.mark.usefixtures("no_report")

BOX = Box({"s": (70.0, 130.0), "v": (0.1, 0.4), "t": (0.25, 2.0)})


def labels_of(count, seed=0):
    rng = np.random.default_rng(seed)
    x = {name: rng.uniform(*ends, count) for name, ends in BOX.sampled.items()}
    strike, width = np.full(count, 100.0), x["v"] * np.sqrt(x["t"])
    return Dataset(x, black(x["s"], strike, width, 1.0) + 0.5 * black(x["s"], 0.9 * strike, width, -1.0))


def problem_of(labels, hidden, activation):
    shape = choose_shape("dnn", replace(labels, positive=frozenset(BOX.sampled)), Structure(), "log")
    return Problem(
        shape, Coordinates.of(shape, labels, may_rotate=False), hidden, activation, False, Backend()
    )


def test_a_search_is_far_better_than_one_fit_to_the_same_few_labels():
    labels, test = labels_of(120), labels_of(2000, seed=1)
    searched, single = (
        rms(fit(labels, BOX, Structure(), recipe).surrogate.price(test.inputs) - test.price)
        for recipe in (Recipe(optimizer=Search()), Recipe())
    )
    assert searched < min(0.01, 0.2 * single)


def test_a_black_unit_is_blacks_formula():
    asset, cash, deviation = np.array([[1.2, 0.7], [0.9, 1.1], [0.3, 0.05]])
    call, digital, forward = BLACK.apply(np.log([asset ** (1 / 0.3), cash ** (1 / 0.3), 4 * deviation]))[0]
    spread = (black(asset, cash - 1e-6, deviation, 1.0) - black(asset, cash + 1e-6, deviation, 1.0)) / 2e-6
    assert call / 4 == pytest.approx(black(asset, cash, deviation, 1.0), abs=1e-11)
    assert digital / cash == pytest.approx(spread, abs=1e-9)
    assert forward / 4 == pytest.approx(asset - cash, abs=1e-14)
    assert np.isfinite(BLACK.apply(np.array([[1.0], [0.0], [-800.0]]))[1](np.ones((3, 1)))).all()


def test_the_error_at_labels_left_out_is_that_of_new_points_and_not_of_the_fit():
    labels, ratios = labels_of(100), []
    problem = problem_of(labels, (6, 6), "tanh")
    for seed in range(3):
        candidate = search.Candidate(problem, problem.start(seed)).fitted(
            labels, search.Schedule(1e-2, 1e-7, 64), None
        )
        assert candidate.error > 2 * candidate.errors(labels).mean()
        ratios.append(candidate.error / candidate.errors(labels_of(2000, seed=1)).mean())
    assert 0.4 < np.median(ratios) < 2.5


def test_a_network_that_is_wild_between_the_labels_does_not_lead(monkeypatch):
    labels = labels_of(60)
    problem = problem_of(labels, (6, 6), "tanh")
    tame = search.Candidate(problem, problem.start(0)).fitted(labels, search.Schedule(1e-2, 1e-5, 24), None)
    wild = replace(tame, theta=100 * tame.theta, left_out=0.5 * tame.left_out)
    monkeypatch.setattr(search.Generation, "_candidates", lambda _: [wild, tame])
    model = fit(labels, BOX, Structure(), Recipe(optimizer=Search(generations=1))).model
    assert rms(model.price(labels.inputs) - labels.price) < 0.1 * labels.price.std()


def test_a_search_past_its_deadline_gives_the_one_network_that_it_fitted():
    result = fit(labels_of(60), BOX, Structure(), Recipe(optimizer=Search(), deadline=time.monotonic()))
    assert len(result.history) == 1 and np.isfinite(result.surrogate.price(labels_of(9).inputs)).all()


def test_a_spike_that_only_the_first_model_has_is_disputed_first():
    class Spiked:
        def __init__(self, at):
            self.at = at

        def price(self, point):
            return point["v"] + np.exp(-(((point["s"] - self.at) / 0.5) ** 2))

    candidates = Candidates.drawn(BOX, Structure(), 2000, labels_of(1).inputs, np.random.default_rng(0))
    rows = np.argsort(-disagreement([Spiked(111), Spiked(80), Spiked(95)], candidates))[:4]
    assert np.abs(candidates.points["s"][rows] - 111).max() < 0.5


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        (["optimizer=search"], "at most 2,048 labels, not 10,000"),
        (["optimizer=search", "samples=64", "model=gpr"], "search chooses a network"),
        (["model.activation=product-black", "model.hidden=[4,4]"], r"multiples of \[2, 3\]"),
    ],
)
def test_what_a_search_or_its_units_cannot_take_is_refused(overrides, message):
    with pytest.raises(asymcli.InputError, match=message):
        load_config(CALL, overrides)


def test_a_search_keeps_a_european_options_form_and_fits_its_derivatives():
    run = asymcli.train(CALL, ["optimizer={type: search, generations: 1}", "samples=24", "test.samples=200"])
    assert (run.metrics["model"], run.metrics["loss"]) == ("implied-vol", "dml")
    assert run.metrics["price"]["max"] < 1e-5


@pytest.mark.parametrize("is_file", [False, True])
def test_an_input_that_reaches_zero_has_no_logarithm_though_every_label_is_above_it(is_file):
    labels = labels_of(60)
    rate = np.random.default_rng(5).uniform(0.0, 0.06, 60)
    labels = replace(labels, inputs=labels.inputs | {"r": rate})
    box = None if is_file else Box(BOX.sampled | {"r": (0.0, 0.06)})
    model = fit(labels, box, Structure(), Recipe(Dnn(features="log", hidden=(2,)))).surrogate.function
    assert model.shape.features.log_shifts.keys() == BOX.sampled.keys()
