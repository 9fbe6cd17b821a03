import numpy as np
import pytest

from asymcli.core.accuracy import Tolerance
from asymcli.core.box import Box
from asymcli.fitting.settings import ImpliedVol
from asymcli.labels.dataset import Dataset
from asymcli.pricers.black_scholes import BlackScholes
from asymcli.structure import Structure, Term
from asymcli.validation.validate import Evidence, validate


@pytest.mark.parametrize(("unit", "money"), [(1, 1), (1e5, 1e-6), (1e-4, 1e9)])
def test_a_sine_breaks_every_rule_by_the_known_amount_in_any_units(fitted, unit, money):
    def wave(x):
        return money * np.sin(x / unit)

    structure = Structure(
        lower=((),), upper=((Term(money / 2),),), increasing=("x",), decreasing=("x",), convex=("x",)
    )
    surrogate = fitted(wave, Box({"x": (0.0, 2 * np.pi * unit)}), structure, steps=80)
    x = np.linspace(0, 2 * np.pi * unit, 1200)
    metrics = validate(surrogate, Evidence(Dataset({"x": x}, wave(x))), Tolerance(violations=0), 0).metrics

    expected = {
        "lower bound": (1 / 2, money),
        "upper bound": (1 / 3, money / 2),
        "increasing in x": (1 / 2, money / unit),
        "decreasing in x": (1 / 2, money / unit),
        "convex in x": (1 / 2, money / unit**2),
    }
    checks = {check["check"]: check for check in metrics["violations"]["checks"]}
    assert checks.keys() == expected.keys()
    for title, (share, worst) in expected.items():
        assert checks[title]["share"] == pytest.approx(share, abs=0.03)
        assert checks[title]["worst"] == pytest.approx(worst, rel=0.05)
    assert checks["lower bound"]["count"] == (surrogate.price(x=x) < 0).sum()
    assert checks["lower bound"]["at"]["x"] == pytest.approx(1.5 * np.pi * unit, rel=0.01)
    assert metrics["violations"]["count"] == 1200
    assert metrics["passed"] is False


@pytest.mark.parametrize("spot", [1e-6, 1.0, 1e9])
def test_rounding_in_an_exact_formula_is_no_violation(fitted, sampled, spot):
    pricer = BlackScholes()
    fixed = {"spot": spot, "maturity": 1.0, "vol": 0.1, "rate": 0.03, "dividend": 0.01}
    box = Box({"strike": (0.2 * spot, 3 * spot)}, fixed)

    def call(strike):
        return pricer.price({n: np.full(len(strike), v) for n, v in fixed.items()} | {"strike": strike}).price

    surrogate = fitted(call, box, pricer.structure(box), ImpliedVol(hidden=(2,)), steps=30)
    metrics = validate(surrogate, Evidence(sampled(call, box, 2000)), Tolerance(violations=0), 0).metrics
    assert len(metrics["violations"]["checks"]) == 6
    assert metrics["violations"]["count"] == 0 and metrics["passed"] is True


def test_a_pass_owns_up_to_violations_that_it_did_not_limit(fitted, sampled):
    box = Box({"x": (0.0, 1.0)})
    surrogate = fitted(lambda x: -x, box, Structure(increasing=("x",)))
    metrics = validate(surrogate, Evidence(sampled(lambda x: -x, box, 300)), Tolerance(max=1), 0).metrics
    assert metrics["passed"] is True
    assert any(text.startswith("300 points break") for text in metrics["caveats"])
