"""Several outputs from the same calls."""

import itertools

import numpy as np
import pandas as pd
import pytest

import asymcli
from asymcli import InputError
from asymcli.cli.summary import print_summary
from asymcli.training import judging
from tests.workflows import trust
from tests.workflows.test_trust import BOX, uniform

NAMES = ["call", "put", "chance"]


def config(outputs=NAMES, **keys):
    pricer = {"type": "python", "function": f"{trust.__file__}:three", "vectorized": True}
    return {"pricer": pricer, "inputs": BOX, "outputs": outputs, "test": {"samples": 300}} | keys


def errors(run, name):
    points = uniform(BOX)
    return np.abs(asymcli.load(run, force=True)[name].price(points) - trust.three(**points)[name])


def test_each_output_meets_its_own_limit_on_shared_labels_and_has_its_part_of_the_report(capsys):
    run = asymcli.train(config(tolerance={"max": 0.01, "outputs": {"chance": {"max": 2e-4}}}), jobs=1)
    outputs = run.metrics["outputs"]
    assert run.passed and list(outputs) == NAMES
    assert [each["verdict"][0]["limit"] for each in outputs.values()] == [0.01, 0.01, 2e-4]
    assert all(errors(run, name).max() < outputs[name]["verdict"][0]["limit"] for name in NAMES)
    alone = asymcli.train(config(["chance"], tolerance={"max": 2e-4}), jobs=1, cache=False)
    assert run.metrics["samples"] < 2 * alone.metrics["samples"]
    print_summary(run)
    assert "Output put" in capsys.readouterr().out
    assert all(f"three.{name}: validation report" in run.report_path.read_text() for name in NAMES)

    stricter = asymcli.evaluate(run, ["tolerance.outputs.put.max=1e-12"], jobs=1)
    assert [each["passed"] for each in stricter.metrics["outputs"].values()] == [True, False, True]
    assert stricter.passed is False and asymcli.load(run).price(spot=100, vol=0.2) == pytest.approx(
        7.9656, abs=0.01
    )


def test_a_files_columns_are_its_outputs_and_one_miss_fails_the_run(tmp_path, no_report):
    rows = uniform(BOX, 700)
    pd.DataFrame(rows | trust.three(**rows)).to_csv(tmp_path / "rows.csv", index=False)
    source = {"data": {"file": tmp_path / "rows.csv", "inputs": list(BOX)}, "outputs": ["put", "chance"]}
    run = asymcli.train(source, ["optimizer.steps=16", "tolerance.outputs.chance.rmse=1e-12"], jobs=1)
    assert [each["passed"] for each in run.metrics["outputs"].values()] == [None, False]
    assert errors(run, "put").mean() < 0.01 and errors(run, "chance").mean() < 0.001
    for home in (run, run.model_path):
        with pytest.raises(InputError, match="missed its tolerance"):
            asymcli.load(home)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"outputs": ["call", "spot"]}, "'spot' is also an input"),
        ({"outputs": ["call", "../put"]}, "must be a plain name"),
        ({"outputs": ["call", "Call"]}, "listed twice"),
        ({"tolerance": {"outputs": {"putt": {"max": 1}}}}, "tolerance.outputs.putt: .* did you mean 'put'"),
        ({"tolerance": {"outputs": {"put": {"greeks": {"d_x": {"max": 1}}}}}}, "no such Greek"),
        ({"pricer": "toy"}, "gives only a price"),
    ],
)
def test_a_mistake_in_the_outputs_is_named(keys, message):
    with pytest.raises(InputError, match=message):
        asymcli.train(config() | keys)


def test_a_sweep_compares_the_first_output(no_report):
    result = asymcli.sweep(config(NAMES[:2], samples=64), ["optimizer.steps=4"], vary=["seed=1,2"], jobs=1)
    assert not result.failed and all(list(cell.run.metrics["outputs"]) == NAMES[:2] for cell in result.cells)


def test_a_killed_run_goes_on_with_its_labels(monkeypatch, no_report):
    source, fit, fits = config(NAMES[1:], tolerance={"max": 2e-3}), judging.fit, itertools.count()

    def interrupted(*given):
        if next(fits) == 2:
            raise KeyboardInterrupt
        return fit(*given)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(judging, "fit", interrupted)
        asymcli.train(source, jobs=1)
    run = asymcli.train(resume="latest", jobs=1)
    assert run.passed and all(errors(run, name).max() < 2e-3 for name in NAMES[1:])
