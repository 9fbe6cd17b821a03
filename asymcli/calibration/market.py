"""The spot, forward and rate behind each quote: as stated where parity agrees, and otherwise from parity."""

from typing import NamedTuple

import numpy as np

from asymcli.calibration.chain import NO_RATE, Chain, first_known, typical
from asymcli.calibration.parity import CONTRADICTION, Parity
from asymcli.calibration.settings import UNUSUAL_RATE
from asymcli.core.box import Column
from asymcli.core.errors import InputError
from asymcli.maths.implied import implied_deviation

_LIKELY_DIVIDENDS = (-0.05, 0.15)
_SPOT_MOVES = 0.03  # between the quotes and a spot from another hour, or over an ex-date
_INSTEAD = ", which is used instead."
_TIME_UNITS = {365: "days", 12: "months"}


class Market(NamedTuple):
    """The market behind each quote. The spot is net of the cash dividends paid before that expiry."""

    strike: Column
    maturity: Column
    spot: Column
    forward: Column
    rate: Column

    def part(self, rows: np.ndarray) -> "Market":
        return Market(*(column[rows] for column in self))

    @property
    def dividend(self) -> Column:
        """The yield q for which forward = spot · exp((rate − q) · maturity)."""
        return self.rate - np.log(self.forward / self.spot) / self.maturity

    @property
    def discount(self) -> Column:
        return np.exp(-self.rate * self.maturity)

    def present_values(self) -> tuple[Column, Column]:
        """The discounted forward and strike."""
        return self.forward * self.discount, self.strike * self.discount

    def out_of_the_money(self) -> Column:
        """1 where the call is out of the money, and −1 where the put is."""
        return np.where(self.strike >= self.forward, 1.0, -1.0)

    def vols(self, prices: Column, sign: Column) -> Column:
        """Black's implied vols."""
        return implied_deviation(prices, *self.present_values(), sign) / np.sqrt(self.maturity)


@np.errstate(all="ignore")  # a quote that is not used may have any maturity, and no forward
def market_of(chain: Chain, parity: Parity | None) -> Market:
    """What the chain states, completed by parity. A rate or dividend that neither gives is zero.

    Between expiries, parity's rate and the logarithm of its forward are interpolated.
    """
    time = np.where(chain.maturity > 0, chain.maturity, np.nan)
    spot, rate, dividend = (chain.stated[name] for name in ("spot", "rate", "dividend"))
    forward, cash = stated_forward(chain), chain.dividends.present_value
    if parity and (parity.forward > 0).all():
        rate = first_known(rate, np.interp(time, parity.maturities, parity.rate))
        # With the cash dividends put back, the forward grows smoothly.
        growths = np.exp(parity.rate * parity.maturities)
        whole = parity.forward + cash(parity.maturities, parity.rate) * growths
        today = typical(spot) or whole[0] / growths[0]
        growth = np.interp(time, [0.0, *parity.maturities], [0.0, *np.log(whole / today)])
        whole = today * np.exp(growth * np.maximum(time / parity.maturities[-1], 1.0))
        forward = first_known(forward, whole - cash(time, rate) * np.exp(rate * time))
    dividend = first_known(dividend, chain.usual_yield)
    rate = first_known(rate, np.nan if chain.on_future else np.log(forward / spot) / time + dividend, 0.0)
    forward = first_known(forward, (spot - cash(time, rate)) * np.exp((rate - dividend) * time))
    rows = chain.in_order(chain.used & (forward > 0))
    if not len(rows):
        raise InputError(
            f"{chain.source}: there is no spot or forward, and no call and put of one strike to imply them. "
            "Add spot=NUMBER"
        )
    # With no spot, the forwards are followed back to today, at their own growth if they show it.
    paid, ends = cash(time, rate), rows[[0, -1]]
    (first, last), span = (forward + paid * np.exp(rate * time))[ends], np.ptp(time[ends])
    carry = np.clip(np.log(last / first) / span if span else (rate - dividend)[rows[0]], -1.0, 1.0)
    spot = first_known(spot, typical(spot) or first * np.exp(-carry * time[rows[0]])) - paid
    # A spot from another minute would imply a wild dividend on a short expiry, but not over half a year.
    lasting = np.max(((rate * time - np.log(forward / spot)) / np.maximum(time, 0.5))[rows])
    yields = _LIKELY_DIVIDENDS[0], np.fmax(_LIKELY_DIVIDENDS[1], lasting)
    likely = np.clip(spot, *(forward * np.exp((each - rate) * time) for each in yields))
    spot = forward if chain.on_future else np.where(np.isnan(chain.stated["dividend"]), likely, spot)
    return Market(np.where(chain.strike > 0, chain.strike, np.nan), time, spot, forward, rate)


def stated_forward(chain: Chain) -> Column:
    """The forward that is given, or that a spot, rate and dividend give together; otherwise NaN."""
    spot, rate, dividend = (chain.stated[name] for name in ("spot", "rate", "dividend"))
    if chain.dividends.given:
        spot = spot - chain.dividends.present_value(chain.maturity, rate)
        dividend = first_known(dividend, 0.0)
    return first_known(chain.stated["forward"], spot * np.exp((rate - dividend) * chain.maturity))


def distances(chain: Chain, parity: Parity, name: str, values: Column) -> Column:
    """How many standard errors the quotes' `values` lie from parity's forward or rate, in each expiry."""
    gaps = np.abs(by_expiry(chain, values, parity) - getattr(parity, name))
    return np.nan_to_num(gaps / getattr(parity, f"{name}_error"))


def contradicts(chain: Chain, parity: Parity) -> bool:
    """Whether parity disagrees with a forward or a rate that the chain states."""
    stated = {"forward": stated_forward(chain), "rate": chain.stated["rate"]}
    return any(distances(chain, parity, *each).max() > CONTRADICTION for each in stated.items())


def check_spot(chain: Chain, parity: Parity) -> None:
    """Set aside a spot that the first forward contradicts, and check cash dividends against the last."""
    # Early exercise makes parity's rate too low, until its premiums are taken out.
    time, rate, (low, high) = parity.maturities, np.maximum(parity.rate, 0.0), _LIKELY_DIVIDENDS
    spot, paid = by_expiry(chain, chain.stated["spot"], parity)[0], chain.dividends.present_value(time, rate)
    implied = parity.forward * np.exp(-rate * time) + paid
    if not (implied > 0).all():
        return
    doubt = _SPOT_MOVES + CONTRADICTION * (parity.forward_error / parity.forward + parity.rate_error * time)
    if not low * time[0] - doubt[0] < np.nan_to_num(np.log(spot / implied[0])) < high * time[0] + doubt[0]:
        note = f"The spot given is {spot:.6g}, but put–call parity shows about {implied[0]:.6g}"
        chain.overrule(note + _INSTEAD, spot=np.nan)
    today = typical(chain.stated["spot"]) or implied[0]
    if paid[-1] and np.log(today / implied[-1]) < low * time[-1] - _SPOT_MOVES:
        raise InputError(
            f"{chain.source}: the dividends up to {time[-1]:.3g} years are worth {paid[-1]:.4g}, but "
            f"put–call parity shows {today - implied[-1] + paid[-1]:.4g}. Give them per share, in the "
            "strikes' currency"
        )


def check_rate(chain: Chain, parity: Parity) -> None:
    """Keep the stated rates if parity agrees with them, as decimals or as per cent; else use its own."""
    rates, dividends = chain.stated["rate"], chain.stated["dividend"]
    worst = {unit: distances(chain, parity, "rate", rates / unit).max() for unit in (1, 100, *_TIME_UNITS)}
    doubtful = typical(rates) > UNUSUAL_RATE and worst[100] < worst[1]
    if worst[1] <= CONTRADICTION and not doubtful:
        return
    at = distances(chain, parity, "rate", rates).argmax()
    sides = (
        f"rate given is {by_expiry(chain, rates, parity)[at]:.4g} at {parity.maturities[at]:.3g} years, "
        f"but put–call parity shows {parity.rate[at]:.4f}"
    )
    # A rate of 0, as of options that are margined like futures, agrees with any small unit.
    shown = doubtful or (np.abs(parity.rate) > CONTRADICTION * parity.rate_error).any()
    units = [unit for unit in worst if unit > 1 and shown and worst[unit] <= CONTRADICTION]
    if 100 in units:
        note = f"The {sides}, so rates and yields are read as per cent."
        chain.overrule(note, rate=rates / 100, dividend=dividends / 100)
    elif units and parity.maturities[0] > 0.9:
        raise InputError(f"{chain.source}: the {sides}, as if the maturities were {_TIME_UNITS[units[0]]}")
    else:
        chain.overrule(f"The {sides}{_INSTEAD}", rate=np.nan)


def check_forward(chain: Chain, parity: Parity, forwards: Column, witness: str = "put–call parity") -> None:
    """Keep the quotes' `forwards` if parity agrees in every expiry; else state its own in their place."""
    if (distance := distances(chain, parity, "forward", forwards)).max() <= CONTRADICTION:
        return
    forward = by_expiry(chain, forwards, parity)
    at, known = distance.argmax(), np.isfinite(forward)
    whose = "from the spot, rate and dividend" if np.isnan(chain.stated["forward"]).all() else "given"
    note = (
        f"The forward {whose} is {forward[at]:.6g} at {parity.maturities[at]:.3g} years, "
        f"but {witness} shows {parity.forward[at]:.6g}{_INSTEAD}"
    )
    # An expiry that has no pairs keeps its own forward, moved as its neighbours' were.
    moved = forwards * np.interp(chain.maturity, parity.maturities[known], (parity.forward / forward)[known])
    own, paired = np.interp(chain.maturity, *parity[:2]), np.isin(chain.maturity, parity.maturities)
    chain.overrule(note, forward=np.where(paired, own, moved), dividend=np.nan)


def assumptions(chain: Chain, origin: str | None, is_forward_checked: bool) -> list[str]:
    """Return notes on the forwards and rates that were not stated. `origin` is what implied them.

    A rate that is needed, and that nothing states or implies, is an error: taking 0 would move every vol.
    """
    stated, rows = chain.stated | {"forward": stated_forward(chain)}, chain.used & (chain.sides[0] > 0)
    lacks = {name for name in stated if np.isnan(stated[name][rows]).any()}
    if origin:
        names = " and ".join(f"{name}s" for name in ("forward", "rate") if name in lacks)
        return [f"The {names} are from {origin}."] if names else []
    if "forward" in lacks:
        needs_rate = not is_forward_checked
    else:
        needs_rate = not chain.in_vol and ("spot" in lacks or chain.on_future)  # to discount
    if needs_rate and "rate" in lacks:
        raise InputError(f"{chain.source}: {NO_RATE}")
    takes_none = needs_rate and {"forward", "dividend"} <= lacks and not chain.dividends.given
    return ["No dividend is given, so the yield is 0; dividend= sets it."] if takes_none else []


def by_expiry(chain: Chain, values: Column, parity: Parity) -> Column:
    """The mean of the quotes' values in each of parity's expiries, or NaN."""
    rows = chain.used & np.isin(chain.maturity, parity.maturities) & np.isfinite(values)
    expiry, size = np.searchsorted(parity.maturities, chain.maturity[rows]), len(parity.maturities)
    count = np.bincount(expiry, minlength=size)
    return np.bincount(expiry, values[rows], size) / np.where(count > 0, count, np.nan)
