"""Vendors' units as ours: per cent, thousandths of a strike, and prices in coins."""

from collections.abc import Sequence

import numpy as np

from asymcli.calibration.chain import Chain, first_known
from asymcli.calibration.quotes.symbols import Symbols
from asymcli.calibration.settings import HIGHEST_RATE, CalibrationSettings
from asymcli.core.box import Column
from asymcli.core.errors import InputError

HIGHEST_VOL = 3.0  # a median above this is in per cent
_OUT_OF_SCALE = 200  # no chain's strikes are this many times its highest price


def settle(
    chain: Chain, settings: CalibrationSettings, strike_names: Sequence[str], symbols: Symbols | None
) -> None:
    """Convert the file's numbers, and put the keys' facts in place of its own."""
    stated = chain.stated
    if settings.rate is None and _median(np.abs(stated["rate"])) > HIGHEST_RATE:
        stated["rate"], stated["dividend"] = stated["rate"] / 100, stated["dividend"] / 100
        chain.notes.append("The file's rates and yields are read as per cent.")
    for name in ("spot", "rate", "dividend"):
        if (value := getattr(settings, name)) is not None:
            stated[name] = np.full(len(chain.row), value)
    for name in ("spot", "forward"):
        stated[name] = np.where(stated[name] > 0, stated[name], np.nan)
    for name in ("rate", "dividend"):
        too_high = (np.abs(stated[name]) > HIGHEST_RATE) & (chain.maturity > 0)
        _refuse(chain, too_high, f"the {name} must be a yearly yield, such as 0.02")
    _refuse(chain, chain.weight < 0, "the weight is negative")

    level = first_known(stated["forward"], stated["spot"])
    if chain.in_vol and _median(chain.ask) > HIGHEST_VOL:
        chain.bid, chain.ask = chain.bid / 100, chain.ask / 100
        chain.notes.append("The vols are read as per cent.")
    highest = np.nanmax(chain.ask, initial=0.0) * (not chain.in_vol)
    strike = _median(chain.strike)
    if symbols and symbols.crypto and 0 < _OUT_OF_SCALE * highest < strike:
        _refuse(
            chain, np.isnan(level) & (chain.ask > 0), "the price is in coins, and needs a forward or spot="
        )
        chain.bid, chain.ask = chain.bid * level, chain.ask * level
        stated["forward"], stated["rate"] = level, np.zeros(len(level))
        chain.notes.append("The prices are read as coins, each worth the underlying's forward price.")
    elif (
        "strike_price" in map(str.lower, strike_names)
        and 0 < _OUT_OF_SCALE * (_median(level) or highest) < strike
    ):
        chain.strike = chain.strike / 1000
        chain.notes.append("The strikes are read as thousandths, as OptionMetrics gives them.")


def _median(values: Column) -> float:
    """Of those above zero; zero if there are none."""
    return float(np.median(values[values > 0])) if (values > 0).any() else 0.0


def _refuse(chain: Chain, bad: np.ndarray, problem: str) -> None:
    if bad.any():
        raise InputError(f"{chain.source}, row {chain.row[np.argmax(bad)]}: {problem}")
