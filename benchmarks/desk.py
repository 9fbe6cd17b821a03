"""Calls for a desk's pricers as they are: a QuantLib grid, and a function with three results."""

import numpy as np
import QuantLib as ql
from scipy.special import ndtr

import asymcli
from benchmarks.harness import RUNS, SEED, publish
from benchmarks.products import call
from benchmarks.scorecard.families import SLOW

_TODAY, _DAYS = ql.Date(15, 1, 2027), ql.Actual365Fixed()
_AMERICAN = {
    "spot": [70, 130],
    "vol": [0.15, 0.45],
    "rate": [0.01, 0.06],
    "cash": [0, 2],
    "maturity": [0.05, 1],
}
_MARKET = {"spot": [70, 130], "vol": [0.1, 0.4], "rate": [0, 0.05], "maturity": [0.1, 2]}


def american(spot, vol, rate, cash, maturity):
    """A put at 100 on a grid of 200 by 200, in whole days, with dividends 73 and 255 days before expiry."""
    ql.Settings.instance().evaluationDate, expiry = _TODAY, _TODAY + round(365 * maturity)
    process = ql.BlackScholesProcess(
        ql.QuoteHandle(ql.SimpleQuote(spot)),
        ql.YieldTermStructureHandle(ql.FlatForward(_TODAY, rate, _DAYS)),
        ql.BlackVolTermStructureHandle(ql.BlackConstantVol(_TODAY, ql.NullCalendar(), vol, _DAYS)),
    )
    dates = [expiry - days for days in (255, 73) if expiry - days > _TODAY]
    put = ql.VanillaOption(ql.PlainVanillaPayoff(ql.Option.Put, 100), ql.AmericanExercise(_TODAY, expiry))
    dividends = ql.DividendVector(dates, [cash] * len(dates))
    put.setPricingEngine(ql.FdBlackScholesVanillaEngine(process, dividends, 200, 200))
    return put.NPV()


def three(spot, vol, rate, maturity):
    """A call, a put and the chance of exercise in per cent, under a skew."""
    vol = vol * (1 + 0.3 * np.log(spot / 100))
    price, width = call(spot, 100, maturity, rate, vol), vol * np.sqrt(maturity)
    chance = ndtr((np.log(spot / 100) + rate * maturity) / width - width / 2)
    return {"call": price, "put": price - spot + 100 * np.exp(-rate * maturity), "chance": 100 * chance}


def _row(name, function, box, limit, outputs=None, **pricer):
    """The true largest error is over 10,000 points, with each input at an end three times in ten."""
    config = {"pricer": {"type": "python", "function": f"{__file__}:{function.__name__}", **pricer}}
    config |= {"inputs": box, "tolerance": {"max": limit}, "seed": SEED} | (
        {"outputs": outputs} if outputs else {}
    )
    run, rng = asymcli.train(config, runs_dir=RUNS, cache=False), np.random.default_rng(SEED)
    unit = rng.random((len(box), 10_000))
    unit = np.where(rng.random(unit.shape) < 0.3, unit.round(), unit)
    points = {key: low * (1 - u) + high * u for (key, (low, high)), u in zip(box.items(), unit, strict=True)}
    surrogate = run.surrogate(force=True)
    if outputs:
        worst = max(np.abs(surrogate[each].price(points) - three(**points)[each]).max() for each in outputs)
    else:
        worst = np.abs(surrogate.price(points) - np.vectorize(function)(**points)).max()
    counts = (f"{run.metrics[key]:,}" for key in ("samples", "pricer_calls"))
    row = [name, f"{'PASS' if run.passed else 'FAIL'} at {limit}", float(worst), *counts]
    print(row, flush=True)
    return row


def main() -> None:
    rows = [
        _row(" and ".join(outputs), three, _MARKET, 0.01, outputs, cost=SLOW)
        for outputs in (["call"], ["put"], ["chance"], ["call", "put", "chance"])
    ]
    rows.append(_row("American put with cash dividends", american, _AMERICAN, 0.02))
    publish("desk", ["pricer", "verdict", "true max", "labels", "all calls"], rows)


if __name__ == "__main__":
    main()
