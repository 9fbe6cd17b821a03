import numpy as np
import pytest
import QuantLib as ql
from scipy.stats import norm

from asymcli.maths.black import black
from asymcli.maths.implied import has_vol, implied_deviation


@pytest.mark.parametrize("sign", [1.0, -1.0])
def test_the_deviation_comes_back_far_into_the_wings(sign):
    random = np.random.default_rng(0)
    deviation = np.exp(random.uniform(np.log(1e-3), np.log(5.0), 50_000))
    cash = 100.0 * np.exp(sign * deviation * random.uniform(0.0, 30.0, 50_000) * random.random(50_000) ** 4)
    price = black(100.0, cash, deviation, sign)
    assert price.min() < 1e-150
    assert implied_deviation(price, 100.0, cash, sign) == pytest.approx(deviation, rel=5e-12, abs=0.0)


def test_quantlib_prices_in_and_out_of_the_money():
    cash, sign = np.repeat([60.0, 99.0, 100.0, 140.0], 2), np.tile([1, -1], 4)
    price = [ql.blackFormula(int(s), k, 100.0, 0.3) for s, k in zip(sign, cash, strict=True)]
    assert implied_deviation(price, 100.0, cash, sign) == pytest.approx(0.3, abs=1e-14)


def test_a_price_outside_its_bounds_has_no_deviation():
    assert np.isnan(implied_deviation([9.99, 100.0, 101.0, -1.0, np.nan], 100.0, 90.0, 1.0)).all()
    assert np.isnan(implied_deviation([-1e-9, 90.0], 100.0, 90.0, -1.0)).all()
    assert implied_deviation([10.0, 0.0], 100.0, 90.0, [1.0, -1.0]).tolist() == [0.0, 0.0]
    assert implied_deviation(1e-30, 1.0, 1.0, 1.0) == pytest.approx(0.0, abs=1e-16)


def test_a_vol_counts_from_one_to_ninety_nine_delta():
    cash = np.exp(0.02 - 0.2 * norm.ppf([0.0099, 0.0101, 0.5, 0.9899, 0.9901]))
    assert has_vol(1.0, cash, 0.2).tolist() == [False, True, True, True, False]
    assert not has_vol(1.0, 1.0, [0.0, np.nan]).any()
