"""An external pricer's run from end to end. The test plays the desk, on Black's formula."""

import itertools
import json

import numpy as np
import pandas as pd
import pytest
from scipy.stats import norm
from typer.testing import CliRunner

import asymcli
from asymcli.cli.app import app
from asymcli.core.errors import Waiting

CONFIG = {"pricer": {"type": "external"}, "inputs": {"spot": [70, 130], "maturity": [0, 1], "vol": 0.2}}
SMALL = ["samples=64", "model=gpr", "inputs.maturity=[0.5,1]", "test.samples=40"]


def spread(points):
    spot, width = points["spot"], np.maximum(points["vol"] * np.sqrt(points["maturity"]), 1e-100)

    def call(strike):
        d1 = np.log(spot / strike) / width + width / 2
        return spot * norm.cdf(d1) - strike * norm.cdf(d1 - width)

    return np.asarray(call(95.0) - call(110.0))


def answer(request, folder, price=spread):
    table = pd.read_csv(request).sample(frac=1, random_state=0)
    prices = price(table)
    table[["id"]].assign(**prices if isinstance(prices, dict) else {"price": prices}).to_csv(
        path := folder / "prices.csv", index=False
    )
    return path


def trained(folder, *overrides, price=spread):
    """The run, and the size of each request."""
    arguments, sizes = {"config": CONFIG, "overrides": overrides}, []
    while True:
        try:
            return asymcli.train(**arguments, runs_dir=folder, jobs=1), sizes
        except Waiting as waiting:
            sizes.append(waiting.pending)
            arguments = {"resume": waiting.path, "prices": answer(waiting.request, folder, price)}


def test_a_product_with_kinks_is_probed_and_truly_passes_within_its_requests(tmp_path):
    run, sizes = trained(tmp_path, "tolerance.max=0.01")
    assert run.passed and len(sizes) <= 5 and run.metrics["pricer_calls"] == sum(sizes) <= 3000
    assert run.metrics["probing"]["structure"]["levels"] == {"spot": [95.0, 110.0]}
    assert run.metrics["may_miss"] <= 0.01 and run.metrics["search"] and run.metrics["served_share"] == 1.0
    shares = np.random.default_rng(0).beta(0.3, 0.5, (2, 20_000))
    points = {"spot": 70 + 60 * shares[0], "maturity": shares[1], "vol": 0.2}
    assert asymcli.load(run).price(points) == pytest.approx(spread(points), abs=0.01)


def test_the_verdict_rests_on_answers_and_not_on_guesses(tmp_path, no_report):
    def with_a_spike(table):
        """Only the last request meets it."""
        is_new = ~table.spot.isin(spots) & (table.maturity == 1.0) & bool(spots)
        spots.extend(table.spot)
        return spread(table) + is_new

    settings, spots = (*SMALL, "tolerance.max=0.2", "pricer.rounds=2"), []
    assert trained(tmp_path, *settings)[0].passed
    run, _ = trained(tmp_path, *settings, price=with_a_spike)
    assert run.passed is False and run.metrics["search"]["price"]["max"] == pytest.approx(1.0, abs=0.2)


def test_several_outputs_share_the_requests_and_each_has_its_verdict(tmp_path):
    def both(table):
        return {"spread": spread(table), "rough": spread(table) + np.sin(50 * table.spot)}

    run, sizes = trained(
        tmp_path, *SMALL, "tolerance.max=0.2", "outputs=[spread,rough]", "pricer.rounds=2", price=both
    )
    assert {name: each["passed"] for name, each in run.metrics["outputs"].items()} == {
        "spread": True,
        "rough": False,
    }
    assert len(sizes) == 2 and run.metrics["pricer_calls"] == sum(sizes)
    point = {"spot": 100.0, "maturity": 0.7, "vol": 0.2}
    assert asymcli.load(run, force=True)["spread"].price(point) == pytest.approx(spread(point), abs=0.2)


def test_a_greek_is_judged_in_the_verdicts_own_request(tmp_path, no_report):
    run, sizes = trained(tmp_path, *SMALL, "tolerance.greeks.d2_spot.rmse=0.01", "pricer.rounds=2")
    assert run.passed and len(sizes) == 2 and 0.0 < run.metrics["greeks"]["d2_spot"]["rmse"] < 0.01


def test_a_pricer_on_another_days_market_is_refused(tmp_path):
    days = itertools.count()
    with pytest.raises(asymcli.InputError, match=r"is a point of request 1.*same market data"):
        trained(tmp_path, *SMALL, "tolerance.max=0.2", price=lambda t: spread(t) * 1.05 ** next(days))


def test_where_a_price_is_empty_there_is_none_to_serve(tmp_path, no_report):
    run, sizes = trained(
        tmp_path, *SMALL, "pricer.rounds=1", price=lambda t: np.where(t.spot > 120, np.nan, spread(t))
    )
    assert len(sizes) == 1
    assert list(asymcli.load(run).in_domain(spot=[80, 100, 128], maturity=0.7)) == [True, True, False]


def test_the_command_waits_with_status_4_and_a_part_costs_no_request(tmp_path):
    def train(*arguments):
        return CliRunner().invoke(app, ["train", *map(str, arguments), "--runs-dir", str(tmp_path), "--json"])

    (config := tmp_path / "desk.yaml").write_text(json.dumps(CONFIG))
    first = train(config, *SMALL, "pricer.on_failure=stop")
    asked = json.loads(first.stdout)
    assert first.exit_code == 4 and asked["waiting"] is True
    assert json.loads(train("--resume", asked["path"]).stdout) == asked

    prices = pd.read_csv(path := answer(asked["request"], tmp_path))
    prices.assign(price=prices.price.mask(prices.index == 0))[:10].to_csv(path, index=False)
    with pytest.raises(asymcli.PricerError, match=r"row 2: id \d+ has no price"):
        asymcli.train(resume=asked["path"], prices=path)
    rest = json.loads(train("--resume", asked["path"]).stdout)
    assert (rest["number"], rest["pending"]) == (1, asked["pending"] - 9)
    assert set(pd.read_csv(rest["request"]).id) == {prices.id[0], *prices.id[10:]}


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        (["pricer.rounds=1", "tolerance.max=1"], "a verdict needs at least 2"),
        (["inputs.id=1"], "the files have a column 'id' of their own"),
    ],
)
def test_what_cannot_work_is_refused_before_any_request(overrides, message, tmp_path):
    with pytest.raises(asymcli.InputError, match=message):
        asymcli.train(CONFIG, overrides, runs_dir=tmp_path)
    assert not list(tmp_path.iterdir())
