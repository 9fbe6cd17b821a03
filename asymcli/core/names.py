"""What names mean: a price's derivatives, the inputs that play a part in finance, and vectors of inputs.

A vector `spot` of size 3 is the inputs `spot_1`, `spot_2` and `spot_3`.
"""

import re
from collections.abc import Collection, Hashable, Iterable, Mapping, Sequence
from itertools import count, takewhile
from typing import NamedTuple

# What else people call each role. A column so named is never read as it, only asked about.
ALIASES = {
    "spot": ("underlying", "s", "s0", "stock", "forward", "fwd", "last", "close"),
    "strike": ("k", "exercise"),
    "maturity": ("t", "ttm", "tau", "tenor", "expiry", "expiration", "time", "term", "years", "days", "dte"),
    "rate": ("r", "rf", "interest", "risk_free"),
    "dividend": ("q", "div", "yield"),
    "vol": ("sigma", "iv"),
    "barrier": ("h", "ko", "knock"),
}

_NUMBER = re.compile(r"[0-9]+")


class Quantity:
    """The price, differentiated in each of `inputs` in turn.

    >>> Quantity().name, Quantity("spot").name, Quantity("spot", "spot").name, Quantity("spot", "vol").name
    ('price', 'd_spot', 'd2_spot', 'd2_spot__vol')
    """

    def __init__(self, *inputs: str) -> None:
        self.inputs, self.order = inputs, len(inputs)
        self.name = ("price", "d_", "d2_")[self.order] + "__".join(dict.fromkeys(inputs))

    @classmethod
    def named(cls, name: str) -> "Quantity":
        """The inverse of `name`. Any other name is of order 0."""
        prefix, _, rest = name.partition("_")
        first, _, second = rest.partition("__")
        return cls(*{"d": [rest], "d2": [first, second or first]}.get(prefix, []))


def column_name(output: str, quantity: str) -> str:
    """How users name a quantity of one of a config's `outputs`.

    >>> column_name("put", "price"), column_name("put", "d_spot"), column_name("put", "std")
    ('put', 'put.d_spot', 'put.std')
    """
    return output if quantity == "price" else f"{output}.{quantity}"


def greek_names(inputs: Iterable[str], orders: Iterable[int] = (1, 2)) -> list[str]:
    """Each input's own derivatives, with no cross terms, by order."""
    return [Quantity(*[name] * order).name for order in orders for name in inputs]


class Roles(NamedTuple):
    """The input that has each role, if one does."""

    spot: str | None
    strike: str | None
    maturity: str | None
    rate: str | None
    dividend: str | None
    vol: str | None
    barrier: str | None

    @classmethod
    def of(cls, inputs: Collection[str]) -> "Roles":
        return cls(*(role if role in inputs else None for role in cls._fields))

    @property
    def option(self) -> tuple[str, ...]:
        """The spot, strike and maturity, if there are all three."""
        return (self.spot, self.strike, self.maturity) if self.spot and self.strike and self.maturity else ()

    @property
    def underlying(self) -> str | None:
        """The input whose second derivative is gamma."""
        return self.spot or self.strike

    @property
    def discounts(self) -> tuple[str, ...]:
        return tuple(filter(None, (self.rate, self.dividend))) if self.maturity else ()


def is_correlation(name: str) -> bool:
    """Whether an input's name says that it is a correlation, such as `rho12` or `fx_corr`."""
    return bool({"rho", "corr", "correlation"}.intersection(name.lower().rstrip("0123456789_").split("_")))


def is_volatility(name: str) -> bool:
    """Whether an input is one that no pricer takes below zero.

    >>> [is_volatility(name) for name in ("vol", "fx_volatility", "sigma2", "vol_skew", "corr_spot_vol")]
    [True, True, True, False, False]
    """
    *before, last = name.lower().rstrip("0123456789_").split("_")
    is_other = {"log", "d", "corr", "rho", "skew"}.intersection(before)
    return last in ("vol", "volatility", *ALIASES["vol"]) and not is_other


def is_market_parameter(name: str) -> bool:
    """Whether an input is a rate, a volatility or a correlation, along which no payoff has a level.

    >>> [is_market_parameter(name) for name in ("rate", "vol_2", "rho12", "spot_2")]
    [True, True, True, False]
    """
    return name in ("rate", "dividend") or is_volatility(name) or is_correlation(name)


def element_names(vector: str, size: int) -> list[str]:
    """The inputs that make up a vector of that size."""
    return [f"{vector}_{place}" for place in range(1, size + 1)]


def vectors_among(parameters: Iterable[str], inputs: Collection[str]) -> dict[str, list[str]]:
    """The parameters that stand for a vector, each with its inputs in order.

    A parameter that is itself an input is no vector.

    >>> vectors_among(["spot", "rate"], ["spot_2", "spot_1", "rate"])
    {'spot': ['spot_1', 'spot_2']}
    """
    return {
        vector: list(takewhile(inputs.__contains__, (f"{vector}_{place}" for place in count(1))))
        for vector in parameters
        if vector not in inputs and f"{vector}_1" in inputs
    }


def named_alike(members: Sequence[str], inputs: Collection[str]) -> list[tuple[str, ...]]:
    """Other sets of inputs with one for each member, whose names differ just as the members' do.

    >>> named_alike(["s1", "s2"], ["s1", "s2", "v2", "v1", "rho"])
    [('v1', 'v2')]
    >>> named_alike(["dax", "cac"], ["dax", "cac", "vol_dax", "vol_cac"])
    [('vol_dax', 'vol_cac')]
    """
    letters = (zip(*(name[::way] for name in members), strict=False) for way in (1, -1))
    start, end = (len(list(takewhile(lambda alike: len(set(alike)) == 1, each))) for each in letters)
    tags = [name[start : len(name) - end] for name in members]
    patterns = [
        (name[:place], name[place + len(tags[0]) :])
        for name in inputs
        for place in range(len(name) + 1)
        if name.startswith(tags[0], place)
    ]
    found = (tuple(before + tag + after for tag in tags) for before, after in patterns)
    return [names for names in found if set(names) <= set(inputs) - set(members)]


def families(ranges: Mapping[str, Hashable]) -> list[tuple[str, ...]]:
    """The sets of inputs that may be one quantity for several stocks: with equal ranges, and numbered alike.

    >>> families({"s2": (1, 2), "s1": (1, 2), "k1": (1, 2), "k2": (1, 2), "dax": (0, 9), "cac": (0, 9)})
    [('s1', 's2'), ('k1', 'k2'), ('dax', 'cac')]
    """
    found: dict[Hashable, list[str]] = {}
    for name, ends in ranges.items():
        found.setdefault((ends, stem(name)), []).append(name)
    ordered = (sorted(names, key=lambda name: [*map(int, _NUMBER.findall(name))]) for names in found.values())
    return [tuple(names) for names in ordered if len(names) > 1]


def stem(name: str) -> str | None:
    """What numbered inputs share, such as `spot_#` for `spot_1`. None if the name has no number."""
    return _NUMBER.sub("#", name) if _NUMBER.search(name) else None
