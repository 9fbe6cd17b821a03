"""A caller's keywords or DataFrame as the flat float64 columns that a model takes."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from asymcli.core.errors import InputError, suggestion
from asymcli.maths.dual import Value
from asymcli.models.domain import Domain
from asymcli.models.model import Model
from asymcli.serving.strays import ROWS_SEEN, stray_column
from asymcli.tables.names import name_key


def gather(frame: Any, keywords: Mapping[str, Any], model: Model) -> dict[str, Any]:
    """The values given for each input. A frame may hold other columns too; a keyword may not be unknown."""
    accepted = (*model.domain.trained, *model.domain.categories, *model.domain.fixed)
    for name in keywords:
        if name not in accepted:
            raise InputError(f"the surrogate has no input '{name}'; {suggestion(name, accepted)}")
    if frame is None:
        return dict(keywords)
    if not hasattr(frame, "keys") and not hasattr(frame, "columns"):
        raise InputError("give inputs as keywords, or as one mapping or DataFrame")
    columns = list(frame.keys() if hasattr(frame, "keys") else getattr(frame, "column_names", frame.columns))
    given, spare = {}, set(columns)
    for name in accepted:
        # A column "Spot" must not be passed over in favour of the trained spot.
        matches = [column for column in columns if column == name] or [
            column for column in columns if column not in accepted and name_key(str(column)) == name_key(name)
        ]
        if len(matches) > 1:
            raise InputError(f"more than one column could be '{name}': {', '.join(map(repr, matches))}")
        if matches:
            given[name] = frame[matches[0]]
            spare.remove(matches[0])
    given |= keywords
    if spare and (
        assumed := {name: value for name, value in model.domain.fixed.items() if name not in given}
    ):
        unread = {str(column): _head(frame[column]) for column in columns if column in spare}
        heads = {name: _head(values) for name, values in given.items()}
        if stray := stray_column(unread, assumed, accepted, model, heads):
            header, name = stray
            raise InputError(
                f"the column {header!r} may be meant as '{name}', which has none; give"
                f" {name}=frame[{header!r}] if it is, or {name}={assumed[name]:g} if not"
            )
    return given


def _head(values: Any) -> np.ndarray | None:
    try:
        return np.asarray(values[:ROWS_SEEN] if np.ndim(values) else values, float).ravel()[:ROWS_SEEN]
    except (TypeError, ValueError):
        return None


def _codes(values: Any, levels: Sequence[str]) -> np.ndarray:
    """Each level's place in the list, or −1 for one that is not there."""
    array = np.asarray(values)
    is_number = array.dtype.kind in "iuf"
    distinct, places = np.unique(array if is_number else array.astype(str), return_inverse=True)
    known = {name_key(level): code for code, level in enumerate(levels)}
    names = [f"{value:.15g}" if is_number else name_key(value) for value in distinct]
    return np.array([known.get(name, -1.0) for name in names], dtype=float)[places].reshape(array.shape)


def _numbers(name: str, values: Any, domain: Domain) -> np.ndarray:
    if type(values) is np.ndarray and values.dtype == np.float64:
        return values
    if type(values) is float:
        return np.array(values)
    try:
        given = np.asarray(values)
        if given.dtype.kind in "mMc" or isinstance(
            given.flat[0] if given.size else 0, np.datetime64 | np.timedelta64
        ):
            raise TypeError(
                "dates, durations and complex numbers have no one meaning here; give a time in years"
            )
        numbers = np.ma.filled(np.asanyarray(values, dtype=np.float64), np.nan)
    except (TypeError, ValueError) as error:
        raise InputError(f"'{name}' must be numbers: {error}") from error
    if given.dtype in (np.float32, np.float16):
        # A float32 0.3 is a little more than 0.3, and stands for it.
        for end in domain.ends(name):
            numbers = np.where(numbers == np.array(end).astype(given.dtype), end, numbers)
    return numbers


def columns(given: Mapping[str, Any], domain: Domain) -> tuple[dict[str, Value], tuple[int, ...]]:
    """The inputs as numbers of one shape, and the shape of the results."""
    if missing := [name for name in (*domain.trained, *domain.categories) if name not in given]:
        raise InputError(f"missing input{'s' * (len(missing) > 1)}: {', '.join(missing)}")
    arrays = {
        name: _codes(values, domain.categories[name])
        if name in domain.categories
        else _numbers(name, values, domain)
        for name, values in given.items()
    }
    try:
        shape = np.broadcast_shapes(*(array.shape for array in arrays.values()))
    except ValueError as error:
        shapes = ", ".join(f"{name} {array.shape}" for name, array in arrays.items() if array.ndim)
        raise InputError(f"the inputs' shapes do not broadcast: {shapes}") from error
    full = shape or (1,)
    return {
        name: each if each.shape == full else np.broadcast_to(each, full) for name, each in arrays.items()
    }, shape


def rows_of(array: np.ndarray, block: slice) -> np.ndarray:
    """A slice of the flattened array, which for a broadcast grid is never made whole."""
    return np.ascontiguousarray(array[block]) if array.ndim == 1 else array.flat[block]
