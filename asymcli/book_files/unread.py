"""Finds the columns of the trades that nothing reads, and that could change a price or a sign.

Headers vary from one system to the next, so the cells decide. They are compared with what the book is taken
to be without them.
"""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from asymcli.core.errors import InputError
from asymcli.pricers.base import Parameter
from asymcli.serving.strays import sounds_like
from asymcli.tables.cells import shown
from asymcli.tables.names import name_key

_SIDES = dict.fromkeys(("b", "buy", "bought", "bot", "l", "long", "1", "+1", "+"), 1.0)
_SIDES |= dict.fromkeys(("s", "sell", "sold", "sld", "short", "sell_short", "-1", "-"), -1.0)

# For each term of a contract, a pattern for each of its values. Single letters count only as a whole cell.
_TERMS = {
    "option type": {
        "call": r"^ce?$|\bcalls?\b|\d ?c ?\d|\d[ -]?c$| c\d",
        "put": r"^pe?$|\bputs?\b|\d ?p ?\d|\d[ -]?p$| p\d",
    },
    "exercise style": {
        "european": r"^e$|^euro?$|\beuropean\b",
        "american": r"^am?$|^amer$|\bamerican\b",
        "bermudan": r"^berm$|\bbermudan\b",
    },
    "direction": {"payer": r"^pay(er|s)?\b", "receiver": r"^(rec|rcv|receive[rs]?)\b"},
}
# Headers that name where a trade is kept, or what is reported of it. Their cells may be any code.
_LABEL = re.compile(
    r"(^|_)(id|no|ref|name|desk|book|trader|portfolio|fund|account|counterparty|cpty|client|broker|entity|"
    r"strategy|sector|region|country|venue|exchange|currency|ccy|comments?|notes?|description|label|tag|"
    r"status|date|ticker|symbol|isin|underlying|netting_set|delta|gamma|vega|theta|price|premium|value|pnl)$"
)
_SIZE = re.compile(r"mult|size|notional|nominal|(^|_)(lots?|factor|scale|ratio|units|fx|point_value)(_|$)")
_TERM = re.compile(
    r"(^|_)(side|direction|sign|b/s|buy|sell|long|short|right|put|call|cp|pc|style|exercise)(_|$|/)"
)
_ROUND_SIZES = np.outer([1, 2, 2.5, 5, 6.25, 1.25], 10.0 ** np.arange(-2, 8)).ravel()
_LARGEST_YIELD = 0.2


@dataclass(frozen=True)
class Assumed:
    """What the book is taken to be from the columns that are read."""

    signs: np.ndarray  # of the trades' quantities
    is_signed: bool  # a side was read, or some quantity is negative
    has_multiplier: bool
    read: Mapping[str, Sequence[str]]  # the cells of each column that the pricer or a template gets
    defaults: Mapping[str, Parameter]  # parameters that neither a column nor `inputs` gives
    terms: Mapping[str, str]  # what a built-in pricer takes every trade's to be; empty for a function

    def check(self, source: str, unread: Mapping[str, Sequence[str]], ignore: Sequence[str]) -> None:
        """Raise one error that names each `unread` column that may matter, unless the book ignores it."""
        messages = [
            f"{source}: the column {shown(header)} {why}. If it is only a label, add `ignore: [{header}]`"
            for header, cells in unread.items()
            if name_key(header) not in map(name_key, ignore) and (why := self._concern(header, cells))
        ]
        if messages:
            raise InputError("\n".join(messages))

    def _concern(self, header: str, cells: Sequence[str]) -> str | None:
        """Why this column may matter, and what to do if it does."""
        key, cells = name_key(header), [cell.lower() for cell in cells]
        if not (words := set(cells) - {""}):
            return None
        is_label = bool(_LABEL.search(key)) and not _SIZE.search(key)
        for name, parameter in self.defaults.items():
            could_be = not is_label or (key != "date" and _numbers(cells) is not None)
            if words <= set(parameter.choices) or (could_be and sounds_like(key, name_key(name))):
                return f"may be meant as '{name}', which has none. If it is, add {_use(name, header)}"
        is_code = is_label and max(map(len, words)) <= 2
        if not is_code and not np.isnan(signs := sides_of(cells)).any():
            if (signs * self.signs >= 0).all() or self._explained(cells):
                return None
            return (
                f"marks some trades as sold, and their quantities do not say so. Add {_use('side', header)}"
            )
        spaced = [cell.replace("_", " ") for cell in cells]
        for term, patterns in _TERMS.items() if not is_code else ():
            found = [next((v for v, p in patterns.items() if re.search(p, c)), "") for c in spaced]
            is_named = not is_label and any(
                word in patterns for word in re.findall("[a-z]+", " ".join(words))
            )
            if is_named or 2 * sum(map(bool, found)) > sum(map(bool, cells)):
                return self._concern_of_term(term, found, header)
        return None if is_label else self._concern_of_codes(key, cells, header)

    def _concern_of_term(self, term: str, found: list[str], header: str) -> str | None:
        values = set(found) - {""}
        if term in self.terms:
            is_passed_over = values != {self.terms[term]}
        elif len(values) > 1:
            is_passed_over = not self._explained(found)
        else:
            is_passed_over = any(each.kind in ("str", "bool") for each in self.defaults.values())
            is_passed_over &= not any(map(_is_text, self.read.values()))
        if not is_passed_over:
            return None
        gives = f"gives the {term} ({', '.join(sorted(values))})"
        if term == "exercise style" and self.terms:
            return f"{gives}, and the pricer takes all as {self.terms[term]}. Use a function that takes it"
        name = "option" if self.terms and term == "option type" else "PARAMETER"
        return f"{gives}, and the pricer is not told it. Add {_use(name, header)}"

    def _concern_of_codes(self, key: str, cells: Sequence[str], header: str) -> str | None:
        """Judge a column of numbers, or of words that we do not know."""
        numbers = _numbers(cells)
        if numbers is not None and (numbers == 1).all():
            return None
        is_round = numbers is not None and numbers.max() >= 5 and np.isin(numbers, _ROUND_SIZES).all()
        if (is_round and not self.has_multiplier) or (numbers is not None and _SIZE.search(key)):
            return f"may scale the quantities. If it does, add {_use('multiplier', header)}"
        if numbers is not None and 0 < np.abs(numbers).max() <= _LARGEST_YIELD:
            for name in self.defaults.keys() & {"dividend", "rate"}:
                return f"may be meant as '{name}', which has none. If it is, add {_use(name, header)}"
        is_open = not self.is_signed or "option type" in self.terms
        is_open |= any(each.kind in ("str", "bool") for each in self.defaults.values())
        classes = len(set(cells))
        is_split = classes == 2 and (numbers is None or set(numbers) <= {-1, 0, 1, 2})
        if (is_open and is_split) or (_TERM.search(key) and (is_open or classes > 1)):
            if classes > 1 and (self._explained(cells) or (self.is_signed and _follows(cells, self.signs))):
                return None
            return (
                f"holds codes ({', '.join(sorted(set(cells))[:3])}) that may give a side or a type. If "
                f"so, add {_use('side', header)}, or name the pricer's parameter there"
            )
        return None

    def _explained(self, values: Sequence[str]) -> bool:
        """Whether one column of words or codes that is read tells all that these do."""
        return len(set(values)) > 1 and any(_is_text(c) and _follows(values, c) for c in self.read.values())


def sides_of(cells: Sequence[str]) -> np.ndarray:
    """Return 1 for a purchase, −1 for a sale, 0 for an empty cell and NaN for any other."""
    words = (re.sub(r"\s+", "_", cell.lower().removesuffix(".0")) for cell in cells)
    return np.array([_SIDES.get(word, np.nan) if word else 0.0 for word in words])


def _use(name: str, header: str) -> str:
    return f"`columns: {{{name}: {header}}}`"


def _follows(values: Sequence[str], given: Sequence[str] | np.ndarray) -> bool:
    """Whether the `values` vary, and are a function of the `given` ones."""
    pairs = {(key, value) for key, value in zip(given, values, strict=True) if value}
    return len(pairs) == len({key for key, _ in pairs}) and len({value for _, value in pairs}) > 1


def _numbers(cells: Sequence[str]) -> np.ndarray | None:
    """Roughly: only their size is of interest here."""
    plain = (re.sub(r"[,' ](?=\d{3}(\D|$))", "", cell).replace(",", ".") for cell in cells if cell)
    try:
        return np.array([float(cell.replace("%", "e-2")) for cell in plain])
    except ValueError:
        return None


def _is_text(cells: Sequence[str]) -> bool:
    numbers = _numbers(cells)
    return numbers is None or (len(numbers) > 0 and set(numbers) <= {-1, 0, 1, 2})
