from functools import partial

import numpy as np
import pytest

import asymcli
from asymcli import comparison
from asymcli.fitting.adaptive import schedule
from asymcli.fitting.adaptive.forecast import ErrorEstimate
from asymcli.runs import all_runs
from asymcli.system.files import sha256
from asymcli.training import judging
from tests.workflows import desk
from tests.workflows.reaching import config, splits, train, true_errors

pytestmark = pytest.mark.usefixtures("no_report")

LOGGED = config("logged", {"max": 2e-3}, vectorized=False, cost=0.1, test={"samples": 60})


@pytest.fixture
def calls(tmp_path, monkeypatch):
    monkeypatch.setenv("CALLS", str(log := tmp_path / "calls"))
    return lambda: [tuple(map(float, line.split())) for line in log.read_text().splitlines()]


@pytest.fixture
def blind(monkeypatch):
    """No search, and a first forecast that is far too hopeful, so that the test points find a miss."""
    ratio, forecasts = ErrorEstimate.ratio, iter([0.5])
    monkeypatch.setattr("asymcli.validation.search.Search.run", lambda *_, **__: None)
    monkeypatch.setattr("asymcli.training.assessment.MARGIN", np.inf)
    monkeypatch.setattr(ErrorEstimate, "ratio", lambda *given: next(forecasts, None) or ratio(*given))


def rows(labels):
    return set(zip(*labels.inputs.values(), strict=True))


def test_a_tolerance_is_truly_met_and_as_many_sobol_labels_do_worse(calls):
    run = train(LOGGED)
    metrics, stored = run.metrics, splits(run)
    assert run.passed and true_errors(run, desk.spread).max() < 2e-3
    assert metrics["samples"] == len(rows(stored.train)) < 200
    assert metrics["pricer_calls"] == len(calls()) < metrics["samples"] + 60 + 300 + 45
    assert metrics["may_miss"] == pytest.approx(0.0487, abs=1e-4)
    assert rows(stored.train).isdisjoint(rows(stored.test))
    even = train(LOGGED, ["sampling=sobol", f"samples={metrics['samples']}"])
    assert true_errors(even, desk.spread).max() > 1.5 * true_errors(run, desk.spread).max()


def test_a_killed_run_keeps_its_labels_and_ends_as_the_same_model(calls, monkeypatch):
    whole, fit, fits = train(LOGGED), judging.fit, []
    paid = len(calls())

    def second_is_killed(*arguments):
        fits.append(arguments)
        if len(fits) == 2:
            raise KeyboardInterrupt
        return fit(*arguments)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(judging, "fit", second_is_killed)
        train(LOGGED)
    resumed = asymcli.train(resume="latest", jobs=2)
    assert sha256(resumed.model_path) == sha256(whole.model_path)
    assert len(calls()) - paid == resumed.metrics["pricer_calls"] <= paid + 8
    assert not (resumed.path / "rounds").exists()
    assert sha256(train(whole.path / "config.yaml").model_path) == sha256(whole.model_path)


def test_a_missed_verdict_is_followed_by_one_on_more_new_points(monkeypatch, blind):
    judged, assess = [], judging.assess
    monkeypatch.setattr(judging, "assess", lambda *given: (judged.append(given[1]), assess(*given))[1])
    run = train(config("bumped", {"max": 0.02}, test={"samples": 1000}))
    assert run.passed and run.metrics["adaptive"]["verdicts"] == len(judged) > 1
    assert true_errors(run, desk.bumped).max() < 0.02
    assert rows(judged[-1].test).isdisjoint(rows(judged[0].test) | rows(judged[-1].train))
    assert len(rows(judged[-1].edges) & rows(judged[0].edges)) == 4  # the corners
    assert rows(splits(run).test) == rows(judged[-1].test)
    assert len(judged[-1].test) > 1200 and run.metrics["may_miss"] == pytest.approx(0.003, rel=0.01)


@pytest.mark.parametrize(
    ("function", "tolerance", "keys", "statistic"),
    [
        ("spread", {"max": 0.01}, {"model": "gpr"}, np.max),
        ("spread", {"mean": 1e-3}, {}, np.mean),
        ("noisy", {"mean": 0.03}, {"vectorized": False}, np.mean),
    ],
)
def test_other_models_limits_and_labels_stop_where_the_tolerance_holds(function, tolerance, keys, statistic):
    run = train(config(function, tolerance, **keys))
    assert run.passed and run.metrics["samples"] < 3000
    assert statistic(true_errors(run, desk.spread)) < min(tolerance.values())


def test_a_greek_that_the_labels_lack_is_reached_too():
    run = train(config("spread", {"greeks": {"d_s": {"max": 2e-3}}}))
    points = {"s": np.tile(np.linspace(80, 120, 41), 2), "v": np.repeat([0.1, 0.4], 41)}
    truth = (
        desk.spread(points["s"] + 1e-4, points["v"]) - desk.spread(points["s"] - 1e-4, points["v"])
    ) / 2e-4
    assert run.metrics["samples"] < 3000
    assert np.abs(asymcli.load(run).greeks(points)["d_s"] - truth).max() < 2e-3


def test_whole_calls_are_chosen_for_a_pricer_that_prices_many_at_once():
    run = train(config("spread", {"max": 0.02}, vectorized=False), ["pricer.per_call={s: 4}"])
    assert run.passed and true_errors(run, desk.spread).max() < 0.02
    assert len(np.unique(splits(run).train.groups)) <= 0.25 * run.metrics["samples"]


def test_labels_are_not_drawn_again_and_again_to_where_the_pricer_fails():
    run = train(
        config("partial", {"max": 5e-3}, vectorized=False, cost=9e-4),
        ["pricer.on_failure=skip", "pricer.retries=0"],
    )
    assert run.passed and len(splits(run).failed) < 150
    assert not asymcli.load(run).in_domain({"s": 118.0, "v": 0.38})


def test_samples_is_the_most_labels():
    run = train(config("spread", {"max": 1e-9}, samples=70))
    assert (run.passed, run.metrics["samples"]) == (False, 70)


@pytest.mark.parametrize("sampling", ["adaptive", "sobol"])
def test_a_budget_ends_the_run_with_a_validated_model(calls, monkeypatch, sampling):
    monkeypatch.setenv("PAUSE", "0.01")
    keys = "tolerance.max=1e-9", "budget=1.5", "pricer.cost=0.01", f"sampling={sampling}"
    run = train(LOGGED | {"test": {"samples": 30}}, keys)
    assert run.passed is False and run.metrics["samples"] < 200
    assert any(override.startswith("budget=") for override in run.metrics["diagnosis"]["try"])


def test_a_wider_box_takes_few_labels_beyond_the_earlier_ones(calls):
    earlier = train(LOGGED)
    run = train(LOGGED, ["inputs.s=[78,122]"], from_run=earlier.id)
    reused = run.metrics["from"]["labels"]
    assert run.passed and true_errors(run, desk.spread).max() < 2e-3
    assert rows(splits(earlier).train) <= rows(splits(run).train)
    assert reused == earlier.metrics["samples"] > 3 * (run.metrics["samples"] - reused)


def test_labels_that_the_pricer_would_no_longer_give_are_left_behind(calls, monkeypatch):
    earlier = train(config("spread", {"max": 0.01}))
    run = train(config("spread", {"max": 0.01}), ["inputs.shift=1"], from_run=earlier)
    assert run.metrics["from"]["labels"] == 0
    assert true_errors(run, partial(desk.spread, shift=1.0)).max() < 0.01
    earlier = train(LOGGED, ["tolerance.max=0.01"])
    monkeypatch.setenv("DRIFT", "0.5")
    run = train(LOGGED, ["tolerance.max=0.01"], from_run=earlier)
    assert true_errors(run, lambda s, v: desk.spread(s, v) + 0.5).max() < 0.01


def test_a_sweep_keeps_its_sample_sizes_unless_a_cell_asks_for_adaptive_ones():
    asymcli.sweep(
        config("spread", {"max": 0.05}, cost=9e-4, samples=400), vary=["sampling=auto,adaptive"], jobs=1
    )
    sizes = {bool(run.metrics["adaptive"]): run.metrics["samples"] for run in all_runs()}
    assert sizes[True] < sizes[False] == 400


def test_a_cluster_gives_the_same_model():
    distributed = pytest.importorskip("distributed")
    source = config("spread", {"max": 5e-4})
    where = {"host": "127.0.0.1", "protocol": "tcp", "dashboard_address": "127.0.0.1:0"}
    with distributed.LocalCluster(n_workers=1, threads_per_worker=1, processes=False, **where) as cluster:
        run = train(source, scheduler=cluster.scheduler_address)
    assert len(run.metrics["adaptive"]["rounds"]) > 1
    assert sha256(run.model_path) == sha256(train(source).model_path)


def test_a_comparison_shares_no_point_with_a_later_verdict(monkeypatch, blind):
    run, drawn, sample = train(config("bumped", {"max": 0.02}, test={"samples": 1000})), [], comparison.sample
    monkeypatch.setattr(comparison, "sample", lambda *given: (drawn.append(sample(*given)), drawn[-1])[1])
    asymcli.compare(run, train(config("bumped", None, samples=64)), seed=0)
    assert run.metrics["adaptive"]["verdicts"] > 1
    assert set(drawn[0][0]["s"]).isdisjoint(splits(run).test.inputs["s"])


def test_many_labels_go_to_an_ensemble_with_the_features_that_won(monkeypatch):
    monkeypatch.setattr(schedule, "_MANY", 40)
    monkeypatch.setattr(schedule, "_TELLING", 40)
    run = train(config("spread", {"max": 1e-4}, cost=0.1, samples=400))
    searched = [each["searched"] for each in run.metrics["adaptive"]["rounds"]]
    assert searched[0] and not searched[-1]
    assert len(asymcli.load(run).function.members) > 1
    assert true_errors(run, desk.spread).max() < 1e-4


def test_an_optimizer_that_is_named_is_not_replaced_by_a_search():
    run = train(config("spread", {"max": 0.05}, cost=0.1, optimizer="levenberg-marquardt"))
    assert run.passed and not any(each["searched"] for each in run.metrics["adaptive"]["rounds"])
