"""A column that is not read, and may be meant for an input that would silently keep its trained value."""

import difflib
from collections.abc import Collection, Mapping

import numpy as np

from asymcli.core.box import Column
from asymcli.core.names import ALIASES, column_name, greek_names
from asymcli.models.model import Model
from asymcli.tables.names import name_key

ROWS_SEEN = 64  # of a column, to judge what it holds
_COUNTS = {"id", "index", "row", "no", "quantity", "qty", "notional", "weight", "lots"}


def output_keys(inputs: Collection[str], named: Collection[str] = ()) -> set[str]:
    """The columns that an answer may have, also for each of a config's `named` outputs."""
    own = ["price", "std", "implied_vol", *greek_names(inputs)]
    return set(map(name_key, ["in_domain", *own, *(column_name(of, key) for of in named for key in own)]))


def stray_column(
    unread: Mapping[str, Column | None],
    assumed: Mapping[str, float],
    inputs: Collection[str],
    model: Model | None,
    given: Mapping[str, Column | None],
    named: Collection[str] = (),
) -> tuple[str, str] | None:
    """The first unread column that may be meant for an `assumed` input, and that input's name.

    `unread` and `given` hold each column's first values, or None for a column of text.
    """
    outputs = output_keys(inputs, named) - {"implied_vol"}  # which may well be meant as the vol
    for name, value in assumed.items():
        for header, values in unread.items():
            key = name_key(header)
            if key.removesuffix("_given") in outputs or key.startswith("unnamed") or not key:
                continue
            # Text is a ticker or a date, and a short column of the assumed value changes nothing.
            if values is None or (len(values) < ROWS_SEEN and np.all(values == value)):
                continue
            is_spot = model and name == model.anchor and _COUNTS.isdisjoint(key.split("_"))
            if sounds_like(key, name_key(name)) or (
                model and is_spot and _fits_as_spot(model, values, given)
            ):
                return header, name
    return None


def sounds_like(key: str, name: str) -> bool:
    """Whether a column's key holds the input's name or an alias, or is a near miss of its spelling."""
    words = [name, *ALIASES.get(name, ())]
    within = any(
        f"_{word}_" in f"_{key}_" or (word[2:] and key.startswith(word)) for word in words if word[1:]
    )
    return within or key in words or bool(difflib.get_close_matches(name, [key], 1, 0.75))


def _fits_as_spot(model: Model, values: Column, given: Mapping[str, Column | None]) -> bool:
    """Whether these values, taken as spots, would put the given strikes and barriers in range."""
    if not len(values) or not np.all(values > 0):
        return False
    ratio = np.median(values) / model.domain.fixed[str(model.anchor)]
    return all(
        low <= np.median(column) / ratio <= high
        for name, (low, high) in model.domain.trained.items()
        if name in model.structure.scales_with and (column := given.get(name)) is not None and len(column)
    )
