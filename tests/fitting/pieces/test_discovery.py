"""What rows alone show of a product: its levels, and stocks that are alike. And that nothing is invented."""

from functools import partial

import numpy as np
import pytest

from asymcli.core.errors import InputError
from asymcli.fitting.pieces.discovery import levels_in
from asymcli.labels.dataset import Dataset
from asymcli.labels.exchangeable import asymmetry, check_rows
from asymcli.structure import Schedule
from benchmarks import products
from tests import exotics
from tests.exotics import MARKET

TWO = {"s1": (70.0, 130.0), "s2": (70.0, 130.0), "maturity": (0.0, 1.0), "vol": (0.15, 0.4)}


def rows(function, inputs, count=600, noise=0.0):
    rng = np.random.default_rng(1)
    columns = {name: rng.uniform(*ends, count) for name, ends in inputs.items()}
    return Dataset(columns, function(**columns) + noise * rng.standard_normal(count))


@pytest.mark.parametrize(
    ("function", "inputs", "expected"),
    [
        (partial(exotics.vanilla, strike=93.5), MARKET, {("spot", 93.5)}),
        (partial(products.condor, rate=0.02), MARKET, {("spot", place) for place in (80, 95, 105, 120)}),
        (exotics.knock_out, MARKET, {("spot", 100), ("spot", 125)}),
        (exotics.vanilla, MARKET | {"strike": (80.0, 120.0)}, {("spot", "strike")}),
        (exotics.basket_call, TWO, [("mean(s1, s2)", pytest.approx(100, abs=0.25))]),
        (exotics.worst_digital, exotics.STOCKS, {("min(s1, s2, s3)", 90)}),
        (lambda spot, maturity, vol: np.sin(spot / 10) * np.exp(-maturity * vol), MARKET, set()),
        (lambda s1, s2, maturity, vol: np.log(s1 + s2) * (maturity + vol), TWO, set()),
    ],
    ids=["hidden rate", "condor", "knock-out", "strike", "mean", "worst", "waves", "smooth in a sum"],
)
def test_the_levels_of_a_file_are_found(function, inputs, expected):
    found = levels_in(rows(function, inputs), Schedule("maturity"))
    assert sorted((level.axis, level.written()) for level in found) == sorted(expected)


def test_rows_confirm_stocks_that_are_alike_and_no_others():
    labels = rows(exotics.worst_digital, exotics.STOCKS, 4000, noise=0.05)
    assert asymmetry(labels, exotics.PAIRS).confirms_none
    with pytest.raises(InputError, match="depend on the order"):
        check_rows(labels, [["s1"], ["s2"], ["s3"]])
    nearly = rows(partial(exotics.basket_call, weights=(0.505, 0.495)), TWO)
    assert asymmetry(nearly, [["s1"], ["s2"]]).is_significant


def test_rows_in_one_order_confirm_nothing():
    labels = rows(partial(exotics.basket_call, weights=(0.7, 0.3)), TWO)
    ordered = labels.take(labels.inputs["s1"] < labels.inputs["s2"])
    assert not asymmetry(ordered, [["s1"], ["s2"]]).confirms_none
