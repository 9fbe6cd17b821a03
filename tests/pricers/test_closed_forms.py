import numpy as np
import pytest
import QuantLib as ql

from asymcli.core.errors import PricerError
from asymcli.pricers.black_scholes import BlackScholes
from asymcli.pricers.toy import Toy


@pytest.mark.parametrize("option", ["call", "put"])
@pytest.mark.parametrize("payoff", ["vanilla", "digital"])
def test_black_scholes_and_its_greeks_match_quantlib_from_a_day_to_thirty_years(option, payoff):
    rng, count = np.random.default_rng(0), 300
    maturity, vol = np.exp(rng.uniform(np.log(1 / 365), np.log(30), count)), rng.uniform(0.01, 1.5, count)
    points = {
        "spot": 100 * np.exp(2 * vol * np.sqrt(maturity) * rng.uniform(-1, 1, count)),
        "strike": np.full(count, 100.0),
        "maturity": maturity,
        "rate": rng.uniform(-0.05, 0.15, count),
        "dividend": rng.uniform(-0.02, 0.1, count),
        "vol": vol,
    }
    side = ql.Option.Call if option == "call" else ql.Option.Put
    paid = ql.PlainVanillaPayoff(side, 100) if payoff == "vanilla" else ql.CashOrNothingPayoff(side, 100, 1)
    expected = []
    for spot, _, time, rate, dividend, vol in zip(*points.values(), strict=True):
        black = ql.BlackCalculator(
            paid, spot * np.exp((rate - dividend) * time), vol * time**0.5, np.exp(-rate * time)
        )
        by_market = [black.value(), black.delta(spot), black.strikeSensitivity(), -black.theta(spot, time)]
        expected.append([*by_market, black.rho(time), black.dividendRho(time), black.vega(time)])

    prices = BlackScholes(option=option, payoff=payoff).price(points, list(points))

    ours = np.column_stack([prices.price, *prices.derivatives.values()])
    np.testing.assert_allclose(ours, expected, rtol=2e-10, atol=2e-10)


def test_an_overflow_is_an_error_that_names_its_row():
    inputs = {"spot": 1, "strike": 1, "maturity": 100, "dividend": 0, "vol": 0.2}
    points = {name: np.full(2, float(value)) for name, value in inputs.items()} | {
        "rate": np.array([0.0, -9.0])
    }
    with pytest.raises(PricerError, match=r"overflows at .*rate=-9\.0"):
        BlackScholes(option="put").price(points)


def test_toy_is_the_papers_equations_5_6_and_10():
    x = np.linspace(-10, 10, 81)
    inside = (x + 5) * (5 - x) * (-(x + 5) + 5) + x * (x - 5) ** 2 * (x + 5) ** 2 / -25
    expected = np.select([x <= -5, x >= 5], [50 * (x + 5), 50 * (x - 5)], inside)
    np.testing.assert_allclose(Toy().price({"x": x}).price, expected, rtol=1e-14, atol=1e-13)
