import time
from contextlib import nullcontext
from dataclasses import replace

import numpy as np
import pytest
import torch

import asymcli
from asymcli import threads
from asymcli.config.load import load_config
from asymcli.core.accuracy import rms
from asymcli.core.box import Box
from asymcli.core.noise import Noise
from asymcli.fitting.adaptive import schedule
from asymcli.fitting.estimators.large_network import sized
from asymcli.fitting.fit import fit, task_of
from asymcli.fitting.least_squares import soap
from asymcli.fitting.settings import Dnn, Recipe, Soap
from asymcli.fitting.shaping import choose_shape
from asymcli.labels.dataset import Dataset
from asymcli.maths.dual import differentiate
from asymcli.models.cores.gated import GatedEnsemble
from asymcli.models.model import Model
from asymcli.models.saving import build, describe
from asymcli.structure import Structure
from asymcli.system import progress
from tests.problems import CALL, labelled

pytestmark = pytest.mark.usefixtures("no_report")

BOX = Box({f"x{place}": (0.0, 1.0) for place in range(14)})


def labels_of(count, seed=0, noise=0.0, *, has_slopes=True):
    """A sum of products of neighbours, which has no few directions that matter."""
    rng = np.random.default_rng(seed)
    x = rng.random((14, count))
    bent, after = np.sin(3 * x), np.roll(x, -1, axis=0)
    slopes = 3 * np.cos(3 * x) * after + np.roll(bent, 1, axis=0)
    return Dataset(
        dict(zip(BOX.sampled, x, strict=True)),
        (bent * after).sum(axis=0) + noise * rng.standard_normal(count),
        dict(zip(BOX.sampled, slopes, strict=True)) if has_slopes else {},
        noise=Noise("present", rmse=noise) if noise else Noise("absent"),
    )


def quick(updates=120, members=1, width=16, **more):
    return Recipe(Dnn(hidden=(width,), members=members), optimizer=Soap(updates=updates), **more)


def prices_of(result):
    return result.surrogate.function.price(labels_of(500, seed=1).inputs)


def test_skewed_noise_does_not_bias_the_level():
    labels = labels_of(4096)
    rare = 30.0 * (np.random.default_rng(2).random(4096) < 0.02)
    labels = replace(labels, price=labels.price + rare - rare.mean(), noise=Noise("present"))
    errors = prices_of(fit(labels, BOX, Structure(), quick(200))) - labels_of(500, seed=1).price
    assert abs(errors.mean()) < 0.05


def error_of(result):
    return rms(prices_of(result) - labels_of(500, seed=1).price)


def test_the_gradient_of_an_ensemble_is_that_of_autograd():
    labels = labels_of(50)
    start = soap.cold_start(choose_shape("dnn", labels, Structure(), "raw"), labels, (5, 5), 2, seed=0)
    rng = np.random.default_rng(0)
    members = [
        replace(each, square=rng.normal(0, 0.2, (14, 1)), cube=rng.normal(0, 0.2, (14, 1)))
        for each in start.members
    ]
    core, x = replace(start, members=tuple(members)), np.array(list(labels.inputs.values()))
    tensors = build(describe(core, arrays := {}), lambda path: torch.tensor(arrays[path]))
    at = torch.tensor(x, requires_grad=True)
    expected = tensors.value(at)
    value, gradient = core.value_and_gradient(x)
    assert value == pytest.approx(expected.detach().numpy(), abs=1e-12)
    assert gradient == pytest.approx(torch.autograd.grad(expected.sum(), at)[0].numpy(), abs=1e-12)


@pytest.mark.parametrize("form", ["dnn", "implied-vol"])
def test_training_sees_the_errors_of_the_model_that_is_served(form):
    config, labels = labelled(CALL, "samples=64")
    shape = choose_shape(form, labels, config.full_structure(), "auto")
    core = replace(soap.cold_start(shape, labels, (6,), 1, seed=0), unit=0.3)
    model = Model("", shape, core, Structure(), None)
    price, slopes = differentiate(model.fitted, labels.fixed | labels.inputs, labels.inputs)
    own = replace(labels, price=price, derivatives=dict(slopes))
    network = soap._Member(core.members[0], 4, "cpu").network
    at_own, at_true = (
        soap._Labels.of(shape, core, each, "cpu").errors(shape, network, 0.3, torch.arange(64)).detach().abs()
        for each in (own, labels)
    )
    assert (at_own.amax(1) < 1e-4 * at_true.amax(1)).all()


def test_auto_grows_to_a_large_network_where_a_small_one_leaves_an_error(monkeypatch):
    monkeypatch.setattr("asymcli.fitting.estimators.large_network._HIDDEN", (32,))
    monkeypatch.setattr("asymcli.fitting.estimators.large_network._PILOT_UPDATES", 400)
    result = fit(labels_of(2048, noise=1e-3), BOX, Structure(), Recipe(Dnn(features="raw"), growth=0.01))
    scores = {each["name"].split()[0]: each["score"] for each in result.choices[-1]["options"][::-1]}
    assert isinstance(result.surrogate.function.core, GatedEnsemble)
    assert error_of(result) < 0.25 * scores["small"]
    assert 0.5 < result.choices[-1]["options"][0]["score"] / error_of(result) < 2


def test_noise_is_not_fitted_however_long_it_trains():
    labels = labels_of(1000, noise=1.0, has_slopes=False)
    result = fit(labels, BOX, Structure(), quick(600, width=32))
    assert rms(result.surrogate.function.price(labels.inputs) - labels.price) > 0.8
    assert result.history[-1]["validation_rmse"] < 1.2


def test_a_fit_repeats_on_any_threads_and_after_an_interruption(tmp_path, monkeypatch):
    monkeypatch.setattr("asymcli.fitting.least_squares.monitor.SECONDS_BETWEEN", 0.0)
    arguments = labels_of(300), BOX, Structure(), quick(members=2)

    def interrupt(units, status):
        if units:
            raise KeyboardInterrupt

    with progress.shown_by(lambda title, total: nullcontext(interrupt)), pytest.raises(KeyboardInterrupt):
        fit(*arguments, tmp_path / "checkpoint")
    assert (tmp_path / "checkpoint").exists()
    with threads.limited(2):
        resumed = fit(*arguments, tmp_path / "checkpoint")
    with threads.limited(1):
        whole = fit(*arguments[:-1], resumed.recipe)
    assert np.array_equal(prices_of(resumed), prices_of(whole))


def test_a_later_round_goes_on_from_a_large_network():
    first, asked = fit(labels_of(600), BOX, Structure(), quick(300, width=64)), Recipe(Dnn())
    recipe = schedule.of_round(
        asked, asked, labels_of(900), "many", [first.surrogate.function], any_form=False
    )
    assert recipe.optimizer.type == "soap"
    warm, cold = (
        error_of(fit(labels_of(900), BOX, Structure(), quick(30, width=64, starts=starts)))
        for starts in (recipe.starts, ())
    )
    assert warm < 0.5 * cold


def test_adaptive_rounds_reach_a_tolerance_with_a_large_network():
    settings = ["model={type: dnn, hidden: [16]}", "optimizer.updates=200", "tolerance.rmse=0.4"]
    run = asymcli.train(CALL, [*settings, "test.samples=200"])
    assert run.passed and run.metrics["adaptive"]
    assert isinstance(asymcli.load(run).function.core, GatedEnsemble)


def test_a_fit_that_is_short_of_time_ends_with_a_model():
    result = fit(labels_of(300), BOX, Structure(), quick(3200, deadline=time.monotonic()))
    assert (result.stopped, len(result.history)) == ("the budget was spent", 1)
    assert error_of(result) < labels_of(500).price.std()


def test_a_budget_buys_work_in_proportion():
    task = task_of(Recipe(), labels_of(20_000), Structure(), None)
    short, long = (sized(task, Recipe(Dnn(), budget=seconds)) for seconds in (30, 300))
    work = [each.model.members * each.optimizer.updates for each in (short, long)]
    assert work[1] == pytest.approx(10 * work[0], rel=0.01)


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        (["model.activation=gated", "optimizer=adam"], "gated needs optimizer: soap"),
        (["model.activation=softplus", "optimizer=soap"], "only model.activation: gated"),
        (["model.hidden=[32,16]", "optimizer=soap"], "one width"),
        (["model.hidden=[1000]", "optimizer=soap"], "more than the limit"),
    ],
)
def test_what_it_cannot_take_is_refused(overrides, message):
    with pytest.raises(asymcli.InputError, match=message):
        load_config(CALL, overrides)
