"""Calibration beside QuantLib's, and how it grows with the quotes.

    python -m benchmarks.calibration dax FILE [RUN]      Heston on Sepp's DAX vols of 2002-07-05
    python -m benchmarks.calibration rough FILE [RUN]    rough Heston on an SPX chain
    python -m benchmarks.calibration size [RUN]          known parameters, from 1,000 to 100,000 quotes

Without RUN, it first trains `heston-market` or `rough-heston-market`.
"""

import argparse
import csv
import json
import time

import numpy as np
import QuantLib as ql
from scipy.optimize import least_squares

import asymcli
from asymcli.maths.implied import implied_deviation
from asymcli.runs import find_run
from benchmarks.harness import RUNS, SCRATCH, best_seconds, command, publish, rmse, train
from benchmarks.quantlib_heston import QuantLibHeston, laguerre

START = {"v0": 0.1, "kappa": 1.0, "long_var": 0.1, "vol_of_vol": 0.5, "rho": -0.5}  # that of QuantLib's test
ROUGH_START = START | {"v0": 0.04, "long_var": 0.04, "hurst": 0.2}
KNOWN = {"v0": 0.05, "kappa": 2.5, "long_var": 0.07, "vol_of_vol": 0.8, "rho": -0.7}
DAYS = ql.Actual365Fixed()


def ours(run: asymcli.Run, path: str, start: dict[str, float], *keys: str) -> asymcli.Calibration:
    """The quickest of three, as the peer's time is."""
    starts = [f"start.{name}={value}" for name, value in start.items()]
    results = [asymcli.calibrate(run, path, [*starts, *keys], force=True, runs_dir=RUNS) for _ in range(3)]
    return min(results, key=lambda result: result.seconds["solve"])


def used_quotes(result: asymcli.Calibration) -> dict[str, np.ndarray]:
    """Strikes as shares of the forward, so that the peer needs no rates either."""
    with result.quotes_path.open() as file:
        rows = [row for row in csv.DictReader(file) if row["used"] == "true"]
    return {
        "strike": np.array([float(row["strike"]) / float(row["forward"]) for row in rows]),
        "days": np.array([round(365 * float(row["maturity"])) for row in rows]),
        "vol": np.array([float(row["market_vol"]) for row in rows]),
    }


def process(parameters: dict[str, float]) -> ql.HestonProcess:
    flat = ql.YieldTermStructureHandle(ql.FlatForward(ql.Settings.instance().evaluationDate, 0.0, DAYS))
    return ql.HestonProcess(flat, flat, ql.QuoteHandle(ql.SimpleQuote(1.0)), *[parameters[n] for n in START])


def dax(run: asymcli.Run, path: str) -> None:
    result = ours(run, path, START)
    quotes, model = used_quotes(result), ql.HestonModel(process(START))
    flat, first, engine = process(START).riskFreeRate(), model.params(), ql.AnalyticHestonEngine(model, 64)
    helpers = []
    for strike, days, vol in zip(*(column.tolist() for column in quotes.values()), strict=True):
        quote, measure = ql.QuoteHandle(ql.SimpleQuote(vol)), ql.BlackCalibrationHelper.ImpliedVolError
        period = ql.Period(days, ql.Days)
        helpers.append(
            ql.HestonModelHelper(period, ql.NullCalendar(), 1.0, strike, quote, flat, flat, measure)
        )
        helpers[-1].setPricingEngine(engine)

    def calibrate() -> None:
        model.setParams(first)
        model.calibrate(helpers, ql.LevenbergMarquardt(), ql.EndCriteria(400, 40, 1e-8, 1e-8, 1e-8))

    seconds = best_seconds(calibrate, 3)
    count, solve = len(helpers), result.seconds["solve"]
    rows = [
        ("QuantLib", f"{sum((100 * each.calibrationError()) ** 2 for each in helpers):.2f}", seconds),
        ("the surrogate alone, by its own claim", f"{count * (100 * result.surrogate_rmse) ** 2:.2f}", solve),
        (
            "corrected and verified",
            f"{count * (100 * result.rmse) ** 2:.2f}",
            solve + result.seconds["verify"],
        ),
    ]
    header = [f"{count} DAX quotes", "squared error, vol points²", "ms", "times faster"]
    publish("calibration-dax", header, [(*row, 1e3 * spent, seconds / spent) for *row, spent in rows])


def rough(run: asymcli.Run, path: str, keys: list[str]) -> None:
    # QuantLib's maturities are whole days, so the quotes are taken at the hour at which they expire.
    result = ours(run, path, ROUGH_START, "time=09:30", "expiry_time=09:30", *keys)
    quotes, today = used_quotes(result), ql.Settings.instance().evaluationDate
    sign = np.where(quotes["strike"] >= 1.0, 1, -1)
    options = [
        ql.VanillaOption(ql.PlainVanillaPayoff(kind, strike), ql.EuropeanExercise(today + days))
        for kind, strike, days in zip(
            sign.tolist(), quotes["strike"].tolist(), quotes["days"].tolist(), strict=True
        )
    ]

    def errors(values: np.ndarray, approximation: int) -> np.ndarray:
        # The options are built once, and share one engine, so that it solves once for each expiry.
        parameters = dict(zip(ROUGH_START, values.tolist(), strict=True))
        model = ql.RoughHestonModel(process(parameters), parameters["hurst"])
        engine = ql.AnalyticRoughHestonEngine(model, 128, 256, approximation)
        for option in options:
            option.setPricingEngine(engine)
        deviation = implied_deviation([option.NPV() for option in options], 1.0, quotes["strike"], sign)
        return np.nan_to_num(deviation) / np.sqrt(quotes["days"] / 365) - quotes["vol"]

    ranges, adams = run.surrogate(force=True).ranges, ql.AnalyticRoughHestonEngine.AdamsPredictorCorrector
    bounds, start = np.array([ranges[name] for name in ROUGH_START]).T, np.array(list(ROUGH_START.values()))
    fits = []
    for name, approximation in (("its default, Adams", adams), ("Padé", ql.AnalyticRoughHestonEngine.Pade)):
        started = time.perf_counter()
        fit = least_squares(errors, start, bounds=bounds, x_scale="jac", ftol=1e-5, args=[approximation])
        fits.append(
            (f"SciPy on QuantLib's engine: {name}", fit.x, rmse(fit.fun), time.perf_counter() - started)
        )
    found = np.array([result.parameters[name] for name in ROUGH_START])
    fits.append(("asymcli, verified", found, result.rmse, result.seconds["solve"] + result.seconds["verify"]))
    rows = [
        (name, f"{1e4 * own:.2f}", f"{1e4 * rmse(errors(values, adams)):.2f}", seconds, fits[0][3] / seconds)
        for name, values, own, seconds in fits
    ]
    header = [f"{len(options):,} SPX quotes", "RMSE, bp", "by QuantLib's default", "seconds", "times faster"]
    publish("calibration-rough", header, rows)


def size(run: asymcli.Run) -> None:
    rows, random = [], np.random.default_rng(0)
    for count in (1_000, 10_000, 100_000):
        maturity = random.choice(np.geomspace(0.1, 2.0, 20), count)
        strike = np.exp(0.2 * np.sqrt(maturity) * random.uniform(-2.0, 1.5, count))
        fixed = KNOWN | {"spot": 1.0, "rate": 0.03, "dividend": 0.0}
        points = {name: np.full(count, value) for name, value in fixed.items()}
        price = QuantLibHeston(laguerre(128)).calls(points | {"strike": strike, "maturity": maturity})
        table, path = np.column_stack([maturity, strike, price]), SCRATCH / "quotes.csv"
        np.savetxt(path, table, delimiter=",", header="maturity,strike,price", comments="")
        cost = command("calibrate", run.path, path, "spot=1", "rate=0.03", "--force", "--json")
        result = json.loads(cost.output)
        worst = max(abs(result["parameters"][name] / value - 1) for name, value in KNOWN.items())
        seconds = (result["seconds"][stage] for stage in ("prepare", "solve", "verify"))
        rows.append((f"{result['quotes']['used']:,}", *seconds, cost, worst))
    header = [
        "quotes",
        "read and compile, s",
        "solve, s",
        "verify, s",
        "whole command",
        "worst parameter's error",
    ]
    publish("calibration-size", header, rows)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("part", choices=["dax", "rough", "size"])
    parser.add_argument("paths", nargs="*", metavar="FILE or RUN")
    parser.add_argument("--key", action="append", default=[], help="for rough, such as maturity=[0.1,1]")
    arguments = parser.parse_args()
    file = "" if arguments.part == "size" else arguments.paths.pop(0)
    config = "rough-heston-market" if arguments.part == "rough" else "heston-market"
    trained = find_run(arguments.paths[0]) if arguments.paths else train(config)
    if arguments.part == "dax":
        dax(trained, file)
    elif arguments.part == "rough":
        rough(trained, file, arguments.key)
    else:
        size(trained)
