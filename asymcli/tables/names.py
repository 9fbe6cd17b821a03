"""Names of columns and of a category's values, which people spell in more than one way."""

import re
import unicodedata
from collections.abc import Iterable

from asymcli.core.errors import InputError


def name_key(name: str) -> str:
    """What two spellings of one name have in common.

    >>> name_key(" Vol of-Vol ")
    'vol_of_vol'
    """
    return re.sub(r"[\s_-]+", "_", unicodedata.normalize("NFKC", name).casefold().strip())


def respelled(values: Iterable[str]) -> tuple[str, str] | None:
    """The first value that looks like an earlier one, and a message: only the user knows if they are one."""
    first: dict[str, str] = {}
    for value in values:
        if (other := first.setdefault(name_key(value).rstrip(".\0"), value)) != value:
            return value, f"{value!r} and {other!r} look like one value. Spell it one way"
    return None


def parse_columns(texts: Iterable[str]) -> dict[str, str]:
    """The header of each input that `--column INPUT=HEADER` names."""
    columns: dict[str, str] = {}
    for text in texts:
        name, _, header = map(str.strip, text.partition("="))
        if not name or not header:
            raise InputError(f"--column {text}: expected INPUT=HEADER, such as spot=Underlying")
        if name in columns:
            raise InputError(f"--column: '{name}' is given twice")
        columns[name] = header
    return columns
