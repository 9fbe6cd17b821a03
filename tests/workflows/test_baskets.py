"""Products on several stocks: levels along a basket, and stocks that may be swapped."""

from itertools import permutations
from unittest.mock import patch

import numpy as np
import pytest

import asymcli
from asymcli.core.errors import InputError
from tests import exotics

CONFIG = {
    "pricer": {"type": "python", "function": f"{exotics.__file__}:worst_digital", "vectorized": True},
    "inputs": exotics.STOCKS,
    "structure": {"levels": {"min(s1, s2, s3)": 90}, "dates": {}, "exchangeable": exotics.PAIRS},
    "samples": 1024,
    "optimizer": {"type": "levenberg-marquardt", "steps": 30},
    "test": {"samples": 200},
}
TIED = {"s1": 100.0, "s2": 100.0, "s3": 100.0, "v1": 0.2, "v2": 0.35, "v3": 0.25, "maturity": 0.5}


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    with patch("asymcli.report.run_report.write_report"):
        return asymcli.train(CONFIG, runs_dir=tmp_path_factory.mktemp("runs"), jobs=1)


def test_a_worst_of_is_right_up_to_its_last_day(run):
    assert run.metrics["price"]["rmse"] < 0.02 and run.metrics["landmarks"]["price"]["max"] < 0.2


@pytest.mark.parametrize("spots", [(100.0, 100.0, 100.0), (91.0, 120.0, 91.0), (80.0, 95.0, 110.0)])
def test_swapping_stocks_changes_no_bit_of_the_price(run, spots):
    stocks = list(zip(spots, (0.2, 0.35, 0.25), strict=True))
    orders = np.array(list(permutations(stocks))).reshape(6, 6)
    prices = run.surrogate().price(**dict(zip(np.ravel(exotics.PAIRS), orders.T, strict=True)), maturity=0.5)
    assert len(set(prices)) == 1


def test_the_price_and_its_delta_are_smooth_where_stocks_change_places(run):
    below, at, above = (run.surrogate().greeks(**TIED | {"s1": 100.0 + step}) for step in (-1e-7, 0.0, 1e-7))
    for name in ("price", "d_s1", "d_v1"):
        assert [below[name], above[name]] == pytest.approx([at[name]] * 2, rel=1e-6)
    truth = np.ptp([exotics.worst_digital(**TIED | {"s1": spot}) for spot in (99.5, 100.5)])
    assert at["d_s1"] == pytest.approx(truth, rel=0.05)


def test_groups_that_the_pricer_tells_apart_are_refused():
    with pytest.raises(InputError, match="does not treat these groups alike"):
        asymcli.train(CONFIG, ["structure.exchangeable=[s1, s2]"], jobs=1)
