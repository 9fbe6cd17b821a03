from dataclasses import replace

import numpy as np
import pytest

import asymcli
from asymcli.config.load import load_config
from asymcli.core.accuracy import rms
from asymcli.core.noise import Noise
from asymcli.fitting.estimators.base import Fitted
from asymcli.fitting.estimators.search import NetworkSearch
from asymcli.fitting.fit import fit
from asymcli.fitting.settings import Gpr, ModelBlock, Recipe, Search
from asymcli.labels.dataset import Dataset
from asymcli.maths.black import black
from asymcli.structure import Structure
from asymcli.system.parallel import Workers
from asymcli.training.gathering import gather, labeller_for
from benchmarks.simulated_labels import basket
from tests.fitting.test_search import labels_of


def file_of(price, inputs, count, seed=0, noise=0.0):
    rng = np.random.default_rng(seed)
    x = rng.random((inputs, count))
    prices = price(*x) + noise * rng.standard_normal(count)
    return Dataset({f"x{place}": row for place, row in enumerate(x)}, prices, groups=np.arange(count))


def call(spot, vol, maturity):
    return black(70 + 60 * spot, 100 + 0 * spot, (0.1 + 0.3 * vol) * np.sqrt(0.25 + maturity), 1.0)


@pytest.mark.parametrize(
    ("price", "inputs", "count", "noise", "model", "limit"),
    [
        pytest.param(lambda x: np.sin(10 * np.pi * x), 1, 100, 0.0, "gpr", 2e-4, id="fine structure"),
        pytest.param(call, 3, 150, 4.0, None, 1.6, id="noise"),
        pytest.param(lambda *x: np.logaddexp(8 * sum(x) - 16, 0), 4, 120, 0.0, "dnn", 0.01, id="a ridge"),
    ],
)
def test_a_small_file_gets_the_model_that_suits_it(price, inputs, count, noise, model, limit):
    labels, test = file_of(price, inputs, count, noise=noise), file_of(price, inputs, 500, seed=1)
    result = fit(labels, None, Structure(), Recipe())
    prices = result.surrogate.price(test.inputs, outside="extrapolate")
    assert model in (None, result.recipe.model.type)
    assert rms(prices - test.price) < limit
    again = fit(labels, None, Structure(), result.recipe).surrogate
    assert np.array_equal(again.price(test.inputs, outside="extrapolate"), prices)


def test_a_blend_of_close_rivals_beats_a_plain_process_and_keeps_its_bounds():
    labels, test = file_of(call, 3, 80, seed=2, noise=1.0), file_of(call, 3, 500, seed=1)
    labels, bounded = replace(labels, noise=Noise("present")), Structure(lower=((),))
    blend, process = (fit(labels, None, bounded, Recipe(**keys)).model for keys in ({}, {"model": Gpr()}))
    assert blend.type == "blend" and sum(blend.shape.form.weights) == pytest.approx(1.0)
    assert rms(blend.price(test.inputs) - test.price) < rms(process.price(test.inputs) - test.price)
    assert blend.price(test.inputs).min() >= 0.0 > blend.fitted(test.inputs).min()


def test_a_blend_that_a_process_leads_claims_no_std():
    labels = replace(file_of(lambda x, y: np.sin(6 * x) * y, 2, 60, noise=0.2), noise=Noise("present"))
    result = fit(labels, None, Structure(), Recipe())
    assert result.model.type == "blend" and hasattr(result.model.core, "std")
    assert not result.surrogate.has_std


@pytest.mark.parametrize(
    ("own", "gain", "noise", "beats"),
    [
        (0.5, 1, 0, True),
        (1.5, 1, 0, False),
        (1.5, 2, 0, True),
        (3, 2, 0, False),
        (0.5, 1, 3, True),
        (0.9, 1, 300, False),
    ],
)
def test_a_fit_beats_another_by_its_own_error_and_not_by_the_luck_of_the_noise(own, gain, noise, beats):
    def fitted(errors):
        return Fitted(None, Recipe(), [], None, Noise("present" if noise else "absent"), lambda: errors)

    draws = np.random.default_rng(0).standard_normal((200, 3, 2000))
    wins = [
        fitted(own * a + noise * shared).beats(fitted(b + noise * shared), gain) for a, b, shared in draws
    ]
    assert np.mean(wins) == pytest.approx(float(beats), abs=0.05)


def test_a_search_wins_an_exact_file_of_an_option_and_its_recipe_repeats_it():
    labels, test = labels_of(200), labels_of(1000, seed=1)
    result = fit(labels, None, Structure(), Recipe())
    prices = result.surrogate.price(test.inputs, outside="extrapolate")
    assert result.recipe.optimizer.type == "search" and rms(prices - test.price) < 1e-3
    refitted = fit(labels.take(slice(160)), None, Structure(), result.fold_recipe)
    assert len(refitted.history) == 1
    assert rms(refitted.surrogate.price(test.inputs, outside="extrapolate") - test.price) < 1e-2
    again = fit(labels, None, Structure(), result.recipe).surrogate
    assert np.array_equal(again.price(test.inputs, outside="extrapolate"), prices)


def test_a_noisy_put_is_fitted_around_a_black_trend():
    def put(s, v, t):
        return black(s, 100 + 0 * s, v * np.sqrt(t), -1.0)

    labels, test = (
        replace(each, price=put(**each.inputs)) for each in (labels_of(100), labels_of(500, seed=1))
    )
    labels = replace(labels, price=labels.price + 0.2 * np.random.default_rng(0).standard_normal(100))
    around, alone = (
        fit(labels, None, Structure(), Recipe(model)).surrogate.greeks(test.inputs, outside="extrapolate")
        for model in (ModelBlock(type="black-gpr"), Gpr(kernel="auto", mean="constant"))
    )
    assert rms(around["price"] - test.price) < 0.7 * rms(alone["price"] - test.price)
    slope = (put(**test.inputs | {"s": test.inputs["s"] + 1e-6}) - test.price) / 1e-6
    assert rms(around["d_s"] - slope) < 0.05 * rms(slope)


def test_a_candidate_that_fails_is_recorded_and_passed_over(monkeypatch):
    def break_down(*arguments):
        raise np.linalg.LinAlgError("SVD did not converge")

    monkeypatch.setattr(NetworkSearch, "fit", break_down)
    labels = file_of(call, 3, 40, noise=1.0)
    choice = fit(labels, None, Structure(), Recipe()).choices[-1]
    *scored, failed = choice["options"]
    assert (failed["score"], failed["note"]) == (None, "SVD did not converge")
    assert choice["chosen"].startswith("a blend") and scored[0] == min(scored, key=lambda each: each["score"])
    with pytest.raises(asymcli.FitError, match="SVD did not converge"):
        fit(labels, None, Structure(), Recipe(optimizer=Search()))


@pytest.mark.parametrize("rounding", [0.0, 1e-13])
def test_copies_of_a_row_change_nothing(rounding):
    labels, points = file_of(np.exp, 1, 12), {"x0": np.linspace(0.2, 0.8, 50)}
    copies = labels.joined(labels, replace(labels, price=labels.price + rounding))
    once, thrice = (
        fit(each, None, Structure(), Recipe(Gpr())).surrogate.price(points) for each in (labels, copies)
    )
    assert np.array_equal(once, thrice)


def test_independent_draws_at_one_point_all_count():
    x = np.repeat([0.0, 0.5, 1.0], 200)
    labels = Dataset({"x": x}, 10.0 * (np.arange(600) % 10 == 0) * (1 + x))
    prices = fit(labels, None, Structure(), Recipe(Gpr())).surrogate.price(x=[0.0, 1.0])
    assert prices == pytest.approx([1.0, 2.0], abs=0.3)


def test_under_heavy_noise_a_large_network_does_not_win_by_chance():
    config = load_config(basket(20, 4096), ["seed=11", "test.samples=500"])
    splits = gather(config, labeller_for(config, Workers(1), None))
    model = fit(
        splits.train, config.box(), config.full_structure(), replace(config.recipe(), growth=0.01)
    ).model
    assert rms(model.price(splits.test.point) - splits.test.price) < 1.5e-3
