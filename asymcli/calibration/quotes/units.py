"""What a file's numbers mean where its header does not say: their units, and which are calls.

Put–call parity shows the units wherever calls and puts share strikes. In cash, call − put falls by the
discount factor for each unit of strike. In coins, call − put = 1 − strike / forward.
"""

from typing import NamedTuple

import numpy as np

from asymcli.calibration.chain import NO_RATE, Chain, first_known, typical
from asymcli.calibration.parity import median_line, pairs_of
from asymcli.calibration.settings import HIGHEST_RATE, UNUSUAL_RATE, CalibrationSettings
from asymcli.core.box import Column
from asymcli.core.errors import InputError
from asymcli.maths.black import TINY

_OUT_OF_SCALE = 200  # no chain's strikes are this many times its highest price
# In the logarithm of parity's slope. It allows for stale prices and early exercise, but not a factor of 2.
_SLOPE_NOISE = 0.3
# Call − put at a strike of 0 is surely 1 within the first of these, and surely not beyond the second.
_COIN_NOISE = 0.02, 0.15


class Lines(NamedTuple):
    """Call − put = intercept − fall · strike, for each expiry that has enough pairs to show it."""

    maturity: Column
    fall: Column
    intercept: Column
    file: np.ndarray

    def are_discounts(self, unit: float = 1.0) -> bool:
        """Whether most of each file's slopes, in this unit, could be their discount factors."""
        size = np.log(self.fall / unit)
        plausible = (size < _SLOPE_NOISE) & (size > -_SLOPE_NOISE - HIGHEST_RATE * self.maturity)
        return bool((2 * np.bincount(self.file, plausible) >= np.bincount(self.file)).all())

    @property
    def unit(self) -> float:
        """The power of ten that brings the slopes nearest to discount factors."""
        return 1.0 if self.are_discounts() else float(10.0 ** np.round(np.log10(np.median(self.fall))))


def settle_units(
    chain: Chain, settings: CalibrationSettings, crypto: bool, in_percent: set[str], thousandths: bool
) -> None:
    """Bring the prices and strikes to one currency, and the rates and vols to decimals.

    `in_percent` names the fields whose columns say so, and are decimals already. `thousandths` marks
    OptionMetrics' header for the strike.
    """
    lines = _lines(chain)
    if _are_coins(chain, lines, settings.quote == "coin", crypto):
        _coins_to_cash(chain, settings)
    else:
        _scale_prices(chain, lines, thousandths)
        _scale_rates(chain, settings, in_percent, checked=lines is not None)
    scale_vols(chain)


def sign_shown(chain: Chain, which: np.ndarray, otherwise: float) -> float:
    """1 if these prices fall with the strike, as calls do, and −1 if they rise.

    It is 0 for options out of the money, which do both, and `otherwise` if there is nothing to compare.
    """
    rows = chain.in_order(chain.priced & which)
    steps = np.sign(np.diff(chain.mid[rows]))[np.diff(chain.maturity[rows]) == 0]
    if not steps.any():
        return otherwise
    rising = steps.sum() / np.abs(steps).sum()
    return -float(np.sign(rising)) if abs(rising) > 0.75 else 0.0


def _are_coins(chain: Chain, lines: Lines | None, said: bool, crypto: bool) -> bool:
    """Whether the prices are in units of the underlying."""
    if lines is None:
        are_small = _dwarfs(chain, np.nanmax(chain.ask, initial=0.0)) and typical(chain.ask) < 1
        return said or (crypto and are_small)
    intercept = float(np.median(lines.intercept))
    from_one, from_cash = np.abs(np.log([max(intercept, TINY), np.median(lines.fall) / lines.unit]))
    if said and from_one > _COIN_NOISE[1]:
        raise InputError(
            f"{chain.source}: quote=coin needs call − put = 1 − strike / forward, "
            f"but the prices give {intercept:.4g} in place of the 1"
        )
    if lines.are_discounts():  # with a forward near 1, both readings fit
        return said or bool(crypto and from_one < min(from_cash, _COIN_NOISE[0]))
    return said or bool(from_one < np.clip(from_cash, *_COIN_NOISE))


def _dwarfs(chain: Chain, level: float) -> bool:
    """Whether the strikes are too large to be in the unit of this price."""
    return 0 < _OUT_OF_SCALE * level < typical(chain.strike)


def _coins_to_cash(chain: Chain, settings: CalibrationSettings) -> None:
    """A price in coins is Black's undiscounted price over the forward, as Deribit defines it."""
    stated = chain.stated
    # Deribit's `underlying_price` is each expiry's forward.
    if len(np.unique(stated["spot"][chain.used])) > 1:
        stated["forward"] = first_known(stated["forward"], stated["spot"])
    if pairs := pairs_of(chain):
        forward = np.interp(chain.maturity, pairs.maturities, pairs.median(pairs.strike / (1.0 - pairs.gap)))
        unpaired = ~np.isin(chain.maturity, pairs.maturities)
        forward = np.where(unpaired, first_known(stated["forward"], forward), forward)
    else:
        has_forward = np.isfinite(stated["forward"]).any()
        grown = stated["spot"] * np.exp((settings.rate or 0.0) * chain.maturity)
        forward = stated["forward"] = first_known(stated["forward"], grown)
        if (lacking := np.isnan(forward) & chain.priced).any():
            place = chain.place(np.argmax(lacking))
            raise InputError(f"{place}: the price is in coins, and needs forward= or spot=")
        if not has_forward:  # puts below the money with calls above it will correct it
            if settings.rate is None and len(np.unique(chain.sign[chain.used])) < 2:
                raise InputError(f"{chain.source}: {NO_RATE}")
            chain.notes.append("No forwards are given, so they start as the spot's, at the rate given or 0.")
    chain.bid, chain.ask = chain.bid * forward, chain.ask * forward
    stated["rate"], stated["dividend"] = np.zeros(len(forward)), np.full(len(forward), np.nan)
    chain.in_coins, chain.american = True, False
    chain.notes.append("The prices are read as coins, each worth the underlying's forward price.")


def _scale_prices(chain: Chain, lines: Lines | None, thousandths: bool) -> None:
    """Bring prices and strikes to one unit. With no `lines`, the strikes may only be in `thousandths`."""
    level, strike = typical(first_known(chain.stated["forward"], chain.stated["spot"])), typical(chain.strike)
    if lines is None:
        if thousandths and _dwarfs(chain, level or np.nanmax(chain.ask, initial=0.0)):
            chain.strike = chain.strike / 1000
            chain.notes.append("The strikes are read as thousandths, as OptionMetrics gives them.")
        return
    falls = dict.fromkeys(
        f"{np.median(lines.fall[lines.file == file]):.4g}" for file in np.unique(lines.file)
    )
    unit, shown = lines.unit, f"call − put falls by {' or '.join(list(falls)[:5])} for each unit of strike"
    if not lines.are_discounts(unit):
        raise InputError(
            f"{chain.source}: {shown}, where put–call parity needs the discount factor, which is about 1. "
            "Give prices for one unit of the underlying, in the strikes' currency"
        )
    if unit == 1:
        return
    if abs(np.log(strike * unit / level)) < abs(np.log(strike / level)) if level else unit < 1:
        chain.strike = chain.strike * unit
        chain.overrule(f"The strikes are multiplied by {unit:g}, since {shown}.")
    else:
        chain.bid, chain.ask = chain.bid / unit, chain.ask / unit
        chain.overrule(f"The prices are divided by {unit:g}, since {shown}.")


def _scale_rates(chain: Chain, settings: CalibrationSettings, said: set[str], checked: bool) -> None:
    """Read the file's rates and yields as decimals or per cent, and put the keys' in their place.

    If they will be `checked` by parity, this is only a first guess. Otherwise a doubtful one is an error.
    """
    stated = chain.stated
    size = {name: typical(np.abs(stated[name][chain.used])) for name in ("rate", "dividend")}
    both = size["rate"] > (UNUSUAL_RATE if size["dividend"] > HIGHEST_RATE else HIGHEST_RATE)
    idle = chain.in_vol and typical(stated["forward"])  # vols on a known forward need neither
    for name in size:
        if (value := getattr(settings, name)) is not None:
            stated[name] = np.full(len(chain.row), value)
        elif size[name] and name not in said and (both or (checked and size[name] > HIGHEST_RATE)):
            stated[name] = stated[name] / 100
            chain.notes.append(f"The file's {name} is read as per cent.")
        elif UNUSUAL_RATE < size[name] <= HIGHEST_RATE and not (checked or name in said or idle):
            raise InputError(
                f"{chain.source}: its {name} of {size[name]:g} could be {100 * size[name]:g}% or "
                f"{size[name]:g}%, and there are no calls and puts of one strike to show which. Add "
                f"{name}={size[name]:g} or {name}={size[name] / 100:g}, or write % in the column"
            )
        if (too_high := (np.abs(stated[name]) > HIGHEST_RATE) & chain.used).any():
            place = chain.place(np.argmax(too_high))
            raise InputError(f"{place}: the {name} must be a yearly yield, such as 0.02")


def scale_vols(chain: Chain) -> None:
    """Read the vols as decimals or per cent.

    A vol of 3 could be a currency's 3% or a coin's 300%, and then the strikes show which. Listed strikes span
    about a standard deviation, vol · √maturity, and would span a hundredth of one under the wrong reading.
    """
    rows = chain.used & (chain.ask_vol > 0)
    if not (vol := typical(chain.ask_vol[rows])):
        return
    span = np.log(chain.strike[rows]).std() / (vol * np.sqrt(np.median(chain.maturity[rows])))
    if span < 0.05 if 1 < vol < 10 and span > 0.001 else vol > 3:
        chain.bid_vol, chain.ask_vol = chain.bid_vol / 100, chain.ask_vol / 100
        chain.notes += ["The vols are read as per cent."] * chain.in_vol


def _lines(chain: Chain) -> Lines | None:
    """None if no expiry has three pairs. Calls and puts that are the wrong way round are first swapped."""
    pairs = pairs_of(chain)
    if pairs is None or not (enough := np.bincount(pairs.expiry) >= 3).any():
        return None
    mid = chain.mid
    calls, puts = (np.median(median_line(pairs, mid[side])[0][enough]) for side in (pairs.call, pairs.put))
    if calls * puts >= 0:  # as prices, one would fall and the other rise
        return None
    if calls > 0:
        chain.sign = -chain.sign
        chain.overrule("The file's calls rise with the strike and its puts fall, so the two are swapped.")
        return _lines(chain)
    slope, intercept = median_line(pairs, pairs.gap)
    enough &= slope < 0
    columns = pairs.maturities, -slope, intercept, pairs.median(chain.file[pairs.call]).astype(int)
    return Lines(*(column[enough] for column in columns)) if enough.any() else None
