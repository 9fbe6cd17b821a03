"""Made-up books. The defaults were chosen on books of the first one's kind, and on neither of the others."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from benchmarks.harness import SCRATCH, SEED

DESKS = Path(__file__).with_name("risk_desks.py")


def _book(name: str, trades: dict, scenarios: dict, shocks: dict, **keys: Any) -> dict[str, Any]:
    paths = {key: SCRATCH / f"{name}-{key}.csv" for key in ("trades", "scenarios")}
    pd.DataFrame(trades).to_csv(paths["trades"], index=False)
    pd.DataFrame(scenarios).to_csv(paths["scenarios"], index_label="day")
    return {
        **paths,
        "shocks": {n: {"column": column, "kind": kind} for n, (column, kind) in shocks.items()},
        **keys,
    }


def _desk(function: str) -> dict[str, Any]:
    return {"type": "python", "function": f"{DESKS}:{function}", "vectorized": True}


def _markets(rng: np.random.Generator, names: list[str], count: int, size: float) -> dict[str, np.ndarray]:
    """Fat-tailed returns that go together, vols that rise as they fall, and a rate."""
    stress, common = np.sqrt(5 / rng.chisquare(5, count)).clip(max=4), rng.normal(size=count)
    moves = {"rate": 0.0008 * stress * (0.3 * common + rng.normal(size=count))}
    for name in names:
        own = stress * (0.8 * common + 0.6 * rng.normal(size=count))
        moves[name] = np.expm1(size * own)
        moves[f"{name} vol"] = np.expm1(0.05 * (0.7 * stress * rng.normal(size=count) - own))
    return moves


def _terms(rng: np.random.Generator, count: int, vols: tuple[float, float]) -> dict[str, np.ndarray]:
    quantity = rng.choice([-100, 100], count) * rng.integers(1, 21, count)
    return {"quantity": quantity, "maturity": rng.uniform(0.1, 1, count), "vol": rng.uniform(*vols, count)}


def equity_exotics() -> dict[str, Any]:
    rng = np.random.default_rng([SEED, 0])
    trades = {"product": ["call", "condor", "up-and-out", "autocall"] * 15, "spot": rng.uniform(80, 120, 60)}
    shocks = {"spot": ("index", "relative"), "vol": ("index vol", "relative"), "rate": ("rate", "absolute")}
    trades |= _terms(rng, 60, (0.15, 0.35))
    return _book(
        "equity",
        trades,
        _markets(rng, ["index"], 2000, 0.03),
        shocks,
        pricer=_desk("equity"),
        inputs={"rate": 0.03},
    )


def single_stocks(count: int = 80, scenarios: int = 2500, pricer: str = "american") -> dict[str, Any]:
    rng, stocks = np.random.default_rng([SEED, 1]), list("ABCDEFGH")
    trades = {"stock": rng.choice(stocks, count), "option": rng.choice(["call", "put"], count)}
    trades |= {"strike": rng.uniform(80, 120, count), "dividend": rng.uniform(0, 0.04, count)}
    trades |= _terms(rng, count, (0.2, 0.5))
    shocks = {
        "spot": ("{stock}", "relative"),
        "vol": ("{stock} vol", "relative"),
        "rate": ("rate", "absolute"),
    }
    moves = _markets(rng, stocks, scenarios, 0.04)
    return _book("stocks", trades, moves, shocks, pricer=pricer, inputs={"spot": 100, "rate": 0.04})


def currency_exotics() -> dict[str, Any]:
    rng, pairs = np.random.default_rng([SEED, 2]), ["EUR", "GBP", "AUD"]
    products = np.array(["forward", "digital", "one-touch", "asian", "jump call"] * 10)
    strikes = np.where(products == "one-touch", rng.uniform(1.03, 1.15, 50), rng.uniform(0.93, 1.07, 50))
    trades = {"pair": rng.choice(pairs, 50), "product": products, "strike": strikes} | _terms(
        rng, 50, (0.07, 0.15)
    )
    moves = _markets(rng, pairs, 3000, 0.015)
    moves |= {f"{pair} rate": rng.normal(0.02, 0.001, 3000) for pair in pairs}
    shocks = {"spot": ("{pair}", "log"), "vol": ("{pair} vol", "relative"), "rate": ("rate", "absolute")}
    shocks["foreign_rate"] = "{pair} rate", "level"
    today = {"spot": 1, "rate": 0.04, "foreign_rate": 0.02}
    return _book("currency", trades, moves, shocks, pricer=_desk("currency"), inputs=today)


BOOKS = {
    "equity exotics": equity_exotics,
    "American options": single_stocks,
    "currency exotics": currency_exotics,
}
