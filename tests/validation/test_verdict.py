import copy
from dataclasses import replace

import numpy as np
import pytest

from asymcli.config.checks import tolerance_problems
from asymcli.core.accuracy import Tolerance
from asymcli.structure import Structure
from asymcli.validation import greeks
from asymcli.validation.probes import faces_and_corners
from asymcli.validation.validate import Evidence, validate


def judged(surrogate, evidence, **limits):
    return validate(surrogate, evidence, Tolerance(**limits), seed=0).metrics


def test_each_limit_gets_a_line_and_all_must_hold(surrogate, echo, points):
    evidence = Evidence(echo(points, 0.01))
    assert judged(surrogate, evidence, mean=0.011, greeks={"d_x": {"max": 1e-9}})["passed"] is True
    metrics = judged(surrogate, evidence, mean=0.011, p99=0.009)
    assert metrics["passed"] is False
    assert [(v["name"], v["limit"], v["measured"], v["passed"]) for v in metrics["verdict"]] == [
        ("mean", 0.011, pytest.approx(0.01), True),
        ("p99", 0.009, pytest.approx(0.01), False),
    ]
    assert judged(surrogate, evidence)["passed"] is None


def test_a_bad_corner_fails_max_but_not_mean(surrogate, echo, points, box):
    edges = echo(faces_and_corners(box, 20, 0), np.eye(20)[0])
    metrics = judged(surrogate, Evidence(echo(points), edges), mean=1e-3, max=0.5)
    assert metrics["price"]["max"] < 1e-12
    assert [(v["passed"], v["where"]) for v in metrics["verdict"]] == [
        (True, "test points"),
        (False, "faces and corners"),
    ]


def test_easy_points_past_the_box_do_not_dilute_the_error_inside(surrogate, echo, points):
    x = 10 * points["x"]
    metrics = judged(surrogate, Evidence(echo(points | {"x": x}, 1.0 * (x <= 1))), mean=0.5)
    assert metrics["price"]["mean"] < 0.5
    assert metrics["passed"] is False and metrics["verdict"][0]["measured"] == pytest.approx(1.0)


def test_points_outside_the_domain_count(surrogate, echo, points):
    x = 1.1 * points["x"]
    assert judged(surrogate, Evidence(echo(points | {"x": x}, 1.0 * (x > 1))), max=0.5)["passed"] is False


def test_a_limited_greek_is_scored_on_every_row(surrogate, echo, points, monkeypatch):
    monkeypatch.setattr(greeks, "affordable_rows", lambda surrogate, order: 10)
    test = echo(points)
    test.derivatives["x"][777] += 1.0
    metrics = judged(surrogate, Evidence(test), greeks={"d_x": {"max": 0.5}})
    assert metrics["passed"] is False
    assert (metrics["details"]["d_x"]["points"], metrics["details"]["d_y"]["points"]) == (1000, 10)


@pytest.mark.parametrize("limits", [{"greeks": {"d2_x": {"max": 1e9}}}, {"violations": 1000}])
def test_what_was_not_measured_fails(surrogate, echo, points, limits):
    metrics = judged(surrogate, Evidence(echo(points)), **limits)
    assert metrics["passed"] is False
    assert metrics["verdict"][0]["measured"] is None and "not measured" in metrics["verdict"][0]["where"]


def test_gamma_is_judged_against_a_files_own(surrogate, echo, points):
    gamma = surrogate.greeks(points, order=2)["d2_x"] + 0.25
    test = replace(echo(points), second_derivatives={"x": gamma})
    (line,) = judged(surrogate, Evidence(test), greeks={"d2_x": {"rmse": 0.3}})["verdict"]
    assert line["passed"] and line["measured"] == pytest.approx(0.25)


@pytest.mark.parametrize("value", [np.nan, np.inf])
@pytest.mark.parametrize("limits", [{"p99": 1e9}, {"mean": 1e9}, {"greeks": {"d_x": {"p99": 1e9}}}])
def test_one_price_that_is_not_finite_fails_any_tolerance(surrogate, echo, points, limits, value):
    def spoiled(frame, **options):
        greeks = surrogate.greeks(frame, **options)
        return greeks | {"price": np.where(frame["x"] == points["x"][3], value, greeks["price"])}

    faulty = copy.copy(surrogate)
    faulty.greeks = spoiled
    metrics = judged(faulty, Evidence(echo(points)), **limits)
    assert metrics["passed"] is False and metrics["not_finite"] == 1
    assert set(metrics["price"].values()) == {None}
    assert metrics["worst"][0]["inputs"]["x"] == points["x"][3]


def test_limits_that_cannot_be_measured_are_found_before_any_work():
    tolerance = Tolerance(greeks={"d_strke": {"max": 1}, "d2_strike": {}, "d_vol": {"max": 1}}, violations=0)
    problems = tolerance_problems(tolerance, ["strike", "vol"], Structure(increasing=("rate",)))
    keys = ["tolerance.greeks.d_strke", "tolerance.greeks.d2_strike", "tolerance.violations"]
    assert [problem.partition(":")[0] for problem in problems] == keys
    assert "did you mean 'd_strike'" in problems[0]
    assert tolerance_problems(Tolerance(violations=0), ["vol"], Structure(increasing=("vol",))) == []
