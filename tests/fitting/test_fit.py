from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from scipy.stats import norm

import asymcli
from asymcli import threads
from asymcli.config.load import load_config
from asymcli.core.accuracy import Tolerance
from asymcli.core.noise import Noise
from asymcli.fitting.fit import fit
from asymcli.fitting.settings import AutoModel, Dnn, Gpr, ImpliedVol, LevenbergMarquardt, Recipe
from asymcli.labels.dataset import Dataset
from asymcli.structure import Structure
from asymcli.system import progress
from tests.problems import CALL, KINDS, fitted, labelled, random_points, true_prices

pytestmark = pytest.mark.usefixtures("no_report")

SHARED = Path(__file__).parents[3] / "shared" / "data"
ADAM = ("paper-black-scholes", "samples=5000", "optimizer.epochs=12", "model.type=asymptotic-trainable")


def quick(model=None, steps=40, **more):
    return Recipe(model or Dnn(hidden=(8, 8)), optimizer=LevenbergMarquardt(steps=steps), **more)


def errors_of(source, result):
    points = random_points(result.surrogate, 2000)
    return np.abs(result.surrogate.price(points) - true_prices(source, points).price)


def weights_of(result):
    return np.concatenate([layer.ravel() for layer in result.surrogate.function.core.weights])


@pytest.mark.parametrize(
    ("source", "overrides", "model", "mean"),
    [
        ("heston", ["samples=256", "optimizer.steps=48"], "implied-vol", 2e-5),
        ("american", ["samples=1024", "optimizer.steps=48", "model.hidden=[10,10,10]"], "dnn", 2e-5),
        ("black-scholes", ["samples=2048", "model=dnn", "loss=vml"], "dnn", 1e-5),
        ("mc-regression", [], "asymptotic-fixed", 1.5e-3),
        (
            CALL,
            [
                "model=dnn",
                "samples=1024",
                "model.hidden=[12,12]",
                "optimizer={type: adam, epochs: 60, batch_size: 64}",
            ],
            "dnn",
            0.15,
        ),
    ],
)
def test_accuracy_against_the_pricer(source, overrides, model, mean):
    result = fitted(source, *overrides)
    assert result.recipe.model.type == model
    assert errors_of(source, result).mean() < mean


@pytest.mark.parametrize("arguments", [KINDS["implied-vol"], ADAM, ("mc-regression", "samples=3000")])
def test_the_resolved_recipe_repeats_the_model_on_any_threads(arguments):
    config, labels = labelled(*arguments)
    with threads.limited(1):
        first = fit(labels, config.box(), config.full_structure(), config.recipe())
    with threads.limited(3):
        again = fit(labels, config.box(), config.full_structure(), first.recipe)
    assert again.recipe == first.recipe
    assert np.array_equal(weights_of(first), weights_of(again))
    assert not np.array_equal(weights_of(first), weights_of(fitted(*arguments, "seed=1")))


@pytest.mark.parametrize("arguments", [(*KINDS["softplus"], "optimizer.steps=24"), ADAM])
def test_an_interrupted_fit_goes_on_to_the_same_model(arguments, tmp_path, monkeypatch):
    monkeypatch.setattr("asymcli.fitting.least_squares.monitor.SECONDS_BETWEEN", 0.0)
    done = []

    def display(title, total):
        def advance(units, status):
            done.extend([title] * units)
            if done.count("Fitting") == 10:
                raise KeyboardInterrupt

        return nullcontext(advance)

    with progress.shown_by(display), pytest.raises(KeyboardInterrupt):
        fitted(*arguments, checkpoint=tmp_path / "checkpoint")
    assert (tmp_path / "checkpoint").exists()
    resumed, whole = fitted(*arguments, checkpoint=tmp_path / "checkpoint"), fitted(*arguments)
    assert np.array_equal(weights_of(resumed), weights_of(whole))
    assert [row["loss"] for row in resumed.history] == [row["loss"] for row in whole.history]


def test_fitting_stops_once_a_tolerance_is_safely_met():
    result = fitted("heston", "samples=2000", "tolerance.mean=1e-4")
    assert "tolerance" in result.stopped
    assert result.history[-1]["step"] < result.recipe.optimizer.steps / 4
    assert errors_of("heston", result).mean() < 1e-4


def test_a_fit_past_its_deadline_gives_the_model_that_it_has():
    config, labels = labelled(CALL, "samples=512")
    result = fit(labels, config.box(), Structure(), quick(deadline=0.0))
    assert (result.stopped, result.history[-1]["step"]) == ("the budget was spent", 8)


def test_a_limit_that_the_fit_cannot_watch_never_stops_it_early():
    config, labels = labelled(CALL, "samples=512")
    result = fit(
        labels, config.box(), Structure(), quick(steps=16, tolerance=Tolerance(mean=10, violations=0))
    )
    assert result.history[-1]["step"] == 16


def wave(count, seed=0, noise=0.0):
    rng = np.random.default_rng(seed)
    a, b = rng.uniform(1, 2, (2, count))
    price = np.sin(2 * a) * b + 3 + noise * (a - 1) * rng.standard_normal(count)
    return Dataset(
        {"a": a, "b": b}, price, {"a": 2 * np.cos(2 * a) * b, "b": np.sin(2 * a)}, groups=np.arange(count)
    )


@pytest.mark.parametrize("model", [Dnn(hidden=(8, 8)), Gpr()])
@pytest.mark.parametrize(("of_price", "of_input"), [(1e-6, 1e5), (1e9, 1e-4)])
def test_results_do_not_depend_on_units(model, of_price, of_input):
    def relative_error(of_price, of_input):
        train, test = (
            Dataset(
                {name: column * of_input for name, column in labels.inputs.items()},
                labels.price * of_price,
                {name: column * of_price / of_input for name, column in labels.derivatives.items()},
            )
            for labels in (wave(300), wave(500, seed=1))
        )
        surrogate = fit(train, None, Structure(), quick(model)).surrogate
        return np.abs(surrogate.price(test.inputs, outside="extrapolate") - test.price).mean() / of_price

    plain = relative_error(1.0, 1.0)
    assert plain < 1e-4
    assert relative_error(of_price, of_input) < 4 * plain  # rounding alone sends a network's fit another way


def test_noisy_labels_are_recognised_and_not_overfitted():
    labels, test = replace(wave(2000, noise=0.5), derivatives={}), wave(1000, seed=1)
    result = fit(labels, None, Structure(), Recipe())
    assert result.recipe.model.hidden == (10, 10)
    assert result.stopped == "the loss stopped falling"
    assert np.std(result.surrogate.price(test.inputs, outside="extrapolate") - test.price) < 0.03


@pytest.mark.parametrize("count", [6, 10])
def test_a_handful_of_exact_labels_is_not_taken_for_noise(count):
    x = np.linspace(0, 1, count)
    result = fit(Dataset({"x": x}, x * x), None, Structure(), quick(AutoModel()))
    assert not result.noise.present and result.surrogate.price(x=x) == pytest.approx(x * x, abs=0.02)


@pytest.mark.parametrize("model", [AutoModel(), Gpr()])
@pytest.mark.parametrize("count", [4, 40])
def test_degenerate_labels_still_fit(model, count):
    x = np.tile(np.linspace(0, 1, count), 2)
    inputs = {"x": x, "twice": 2 * x, "kind": np.zeros(2 * count)}
    for price in (np.full(2 * count, 7.0), np.zeros(2 * count), 1 + x):
        labels = Dataset(inputs, price, {"twice": np.zeros(2 * count)}, categories={"kind": ["only"]})
        labels = labels if np.ptp(price) == 0 else replace(labels, derivatives={})
        surrogate = fit(labels, None, Structure(), quick(model)).surrogate
        assert surrogate.price(x=x, twice=2 * x, kind="only") == pytest.approx(price, abs=0.02)
        assert not surrogate.in_domain(x=0.2, twice=1.5, kind="only")


def test_a_european_price_is_recognised_from_undeclared_labels():
    config, labels = labelled(CALL, "samples=512", "pricer.option=put")
    result = fit(labels, config.box(), Structure(), quick(AutoModel(), steps=8))
    assert result.recipe.model.type == "implied-vol"
    assert result.surrogate.price(labels.inputs) == pytest.approx(labels.price, abs=1e-3)
    with pytest.raises(asymcli.InputError, match="do not keep to the bounds"):
        fit(replace(labels, price=labels.price - 1), config.box(), Structure(), quick(ImpliedVol()))


def test_categories_with_numeric_names_are_told_apart():
    labels = replace(wave(300), derivatives={}, categories={"tenor": ["10", "2", "1"]})
    codes = np.arange(300.0) % 3
    labels = replace(labels, inputs=labels.inputs | {"tenor": codes}, price=labels.price + codes)
    surrogate = fit(labels, None, Structure(), quick()).surrogate
    expected = np.sin(3) * 1.5 + 3 + np.array([2, 1, 0])
    assert surrogate.price(a=1.5, b=1.5, tenor=[1, 2, 10]) == pytest.approx(expected, abs=0.01)
    with pytest.raises(asymcli.OutOfDomain, match="tenor = '0' was not seen in training"):
        surrogate.price(a=1.5, b=1.5, tenor=0)


def test_a_category_is_held_to_the_range_on_which_it_was_seen():
    labels = replace(wave(600), derivatives={}, categories={"kind": ["put", "call"]})
    labels = replace(labels, inputs=labels.inputs | {"kind": 1.0 * (labels.inputs["a"] > 1.5)})
    surrogate = fit(labels, None, Structure(), quick(steps=8)).surrogate
    inside = surrogate.in_domain(a=[[1.2], [1.8]], b=1.5, kind=["put", "call"])
    assert inside.tolist() == [[True, False], [False, True]]
    with pytest.raises(asymcli.OutOfDomain, match=r"a = 1.8.*where kind is put"):
        surrogate.price(a=1.8, b=1.5, kind="put")


def test_a_few_noisy_labels_are_smoothed_and_not_interpolated():
    labels, test = replace(wave(80, noise=0.5), derivatives={}), wave(1000, seed=1)
    surrogate = fit(labels, None, Structure(), Recipe()).surrogate
    assert np.std(surrogate.price(test.inputs, outside="extrapolate") - test.price) < 0.15


def test_a_diverged_fit_is_a_failure_and_not_a_model():
    with pytest.raises(asymcli.FitError, match="diverged"):
        fitted(
            "toy",
            "samples=256",
            "model={type: dnn, features: raw}",
            "optimizer={type: adam, epochs: 5, learning_rate: 1e6}",
        )


def test_more_noisy_labels_than_a_round_surveys_bring_no_bias():
    result = fitted("mc-regression", "samples=100000", "model=dnn", "optimizer.steps=24")
    assert errors_of("mc-regression", result).mean() < 3e-3


def test_standard_errors_from_few_paths_bring_no_bias():
    rng = np.random.default_rng(0)
    x = rng.uniform(-2, 0, 4000)
    payoffs = np.maximum(x + rng.standard_normal((8, 4000)), 0)
    labels = Dataset(
        {"x": x}, payoffs.mean(axis=0), std=payoffs.std(axis=0) / np.sqrt(8), noise=Noise("present")
    )
    errors = fit(labels, None, Structure(), Recipe()).surrogate.price(x=x) - (x * norm.cdf(x) + norm.pdf(x))
    assert abs(errors.mean()) < 5e-3


def test_rows_with_small_standard_errors_count_for_more():
    labels, test = replace(wave(1000), derivatives={}, noise=Noise("present")), wave(1000, seed=1)
    std = np.where(np.arange(1000) % 2, 0.5, 0.01)
    labels = replace(labels, price=labels.price + std * np.random.default_rng(2).standard_normal(1000))
    told, untold = (
        np.std(
            fit(each, None, Structure(), Recipe()).surrogate.price(test.inputs, outside="extrapolate")
            - test.price
        )
        for each in (replace(labels, std=std), labels)
    )
    assert told < 0.6 * untold


def test_implied_vol_fits_simulated_payoffs():
    result = fitted("mc-regression", "model=implied-vol", "samples=4096")
    assert errors_of("mc-regression", result).mean() < 2e-3


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        (["model=gpr", "samples=100000"], "needs 80.0 GB.*model: auto"),
        (["model.hidden=[100,100]", "optimizer=levenberg-marquardt"], "optimizer: soap"),
        (["model.hidden=[2000,2000]"], "more than the limit"),
        (["model={type: asymptotic-fixed, axis: y}"], "'y' is not a sampled input"),
        (["model=implied-vol"], "needs inputs named spot"),
    ],
)
def test_impossible_recipes_are_refused_before_labelling(overrides, message):
    with pytest.raises(asymcli.InputError, match=message):
        load_config("toy", overrides)


@pytest.mark.skipif(not SHARED.exists(), reason="needs the Bermudan files of Huge and Savine")
def test_bermudan_payoffs_give_their_prices_and_a_narrow_domain():
    files = {key: str(SHARED / f"bermudan-{part}.csv") for key, part in (("file", "train"), ("test", "test"))}
    run = asymcli.train({"data": files | {"inputs": ["x1", "x2", "x3", "x4", "x5"]}})
    assert run.metrics["price"]["rmse"] < 0.28
    assert run.metrics["outside_domain"] == 0
    surrogate = asymcli.load(run)
    assert surrogate.in_domain(random_points(surrogate, 5000)).mean() < 0.01


@pytest.mark.parametrize(
    ("price", "features"), [(lambda x: np.log(x).sum(0), "auto"), (lambda x: np.cos(x.mean(0)), "raw")]
)
def test_wide_inputs_enter_by_their_logarithms_only_if_that_helps(price, features):
    x = np.random.default_rng(0).uniform(0.05, 5, (4, 600))
    labels = Dataset(dict(zip("abcd", x, strict=True)), price(x))
    assert fit(labels, None, Structure(), quick(AutoModel(), steps=1)).recipe.model.features == features
