from dataclasses import replace

import numpy as np
import pytest

import asymcli
from asymcli.cli.summary import print_summary
from asymcli.config.load import load_config
from asymcli.models.cores.base import Core
from asymcli.models.cores.network import Ensemble, Network
from asymcli.models.domain import Domain
from asymcli.models.features import Features
from asymcli.models.forms.blend import Blend
from asymcli.models.forms.plain import Plain
from asymcli.models.model import Model, Shape
from asymcli.structure import Structure
from asymcli.training.diagnosis import larger_model
from tests.workflows.reaching import config, train

MISSES = {
    "too few labels": config("spread", {"rmse": 3e-4}, samples=30, sampling="sobol"),
    "too small a model": config(
        "spread", {"rmse": 3e-3}, samples=200, sampling="sobol", model={"hidden": [2]}
    ),
    "noise": config("noisy", {"rmse": 0.012}, vectorized=False, samples=256, test={"samples": 60}),
    "a jump": config("stepped", {"max": 0.01}, samples=200),
    "a corner of the box": config("steep", {"max": 0.02}, samples=250),
    "points outside the box": config(
        "spread", {"max": 0.01}, model={"hidden": [8, 8]}, test={"samples": 300, "inputs": {"s": [60, 140]}}
    ),
}
MISSES["noise"]["pricer"]["args"] = {"paths": 16}


@pytest.mark.parametrize("cause", MISSES)
def test_the_cause_is_named_and_the_advice_helps(cause, no_report):
    missed = train(MISSES[cause]).metrics
    assert missed["diagnosis"]["cause"] == cause
    followed = train(MISSES[cause], missed["diagnosis"]["try"]).metrics
    assert followed["verdict"][0]["measured"] < 0.5 * missed["verdict"][0]["measured"]


def test_even_labels_that_miss_only_on_the_faces_are_told_to_adapt(no_report):
    even = config("spread", {"max": 4e-3}, samples=100, sampling="sobol")
    found = train(even).metrics["diagnosis"]
    assert found["cause"] == "a corner of the box"
    followed = train(even, found["try"])
    assert followed.passed and followed.metrics["diagnosis"] is None


def test_a_jump_is_placed_exactly_in_the_terminal_and_the_report(capsys):
    run = train(MISSES["a jump"], ["sampling=sobol"])
    print_summary(run)
    assert run.metrics["diagnosis"]["try"] == ["structure.dates.s=[108.5]"]
    for text in (capsys.readouterr().out, run.report_path.read_text()):
        assert "structure.dates.s=[108.5]" in text and "jumps by 0.05" in text


def test_eval_says_why_a_tighter_limit_or_a_wider_box_is_missed(no_report):
    run = train(config("spread", {"rmse": 0.1}, samples=40, sampling="sobol"))
    assert asymcli.evaluate(run, seed=0).metrics["diagnosis"] is None
    assert asymcli.evaluate(run, ["tolerance.rmse=1e-5"], seed=0).metrics["diagnosis"]["cause"] in (
        "too few labels",
        "a corner of the box",
    )
    wider = asymcli.evaluate(run, ["test.inputs.s=[40,120]", "tolerance.rmse=1e-3"], seed=0).metrics[
        "diagnosis"
    ]
    assert (wider["cause"], wider["try"]) == ("points outside the box", ["inputs.s=[40.0,120.0]"])


@pytest.mark.parametrize("is_blend", [False, True])
def test_a_mean_of_small_networks_is_advised_as_many_wider_ones(is_blend):
    source = load_config(MISSES["too few labels"])
    weights = [np.ones(shape) for shape in ((12, 2), (12, 12), (1, 12))]
    network = Network(tuple(weights), tuple(each[:, :1] for each in weights), "tanh")
    shape = Shape(Features(("s", "v"), {}, {}), Plain(0.0, 1.0))
    model = Model("dnn", shape, Ensemble((network,) * 5), Structure(), Domain({}, {}))
    if is_blend:
        blend = replace(shape, form=Blend(shape.form, (model,), (0.5, 0.5)))
        model = replace(model, type="blend", shape=blend, core=Core())
    advised = load_config(MISSES["too few labels"], larger_model(source, model)).model
    assert advised.members == 5 and min(advised.hidden) > 12
