"""A caller's keywords or DataFrame as the flat float64 columns that a model takes."""

from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any

import numpy as np

from asymcli.core.errors import InputError, suggestion
from asymcli.maths.dual import Value
from asymcli.models.domain import Domain
from asymcli.models.model import Model
from asymcli.serving.strays import ROWS_SEEN, stray_column
from asymcli.tables.names import name_key


def gather(frame: Any, keywords: Mapping[str, Any], model: Model, outputs: Sequence[str]) -> dict[str, Any]:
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
    assumed = {name: value for name, value in model.domain.fixed.items() if name not in given}
    if spare and assumed:
        unread = {str(column): _head(frame[column]) for column in columns if column in spare}
        heads = {name: _head(values) for name, values in given.items()}
        if stray := stray_column(unread, assumed, accepted, model, heads, outputs):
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


def _is_missing(value: object) -> bool:
    """None, NaN, or the missing value of NumPy's masks or pandas: those that do not equal themselves."""
    return value is None or not isinstance(same := value == value, bool | np.bool_) or not same


def _codes(values: Any, levels: Sequence[str]) -> np.ndarray:
    """Each level's place in the list: −1 for one that is not there, and NaN for a missing value."""
    masked: Any = np.ma.asarray(values, object if isinstance(values, list | tuple) else None)
    array, missing = masked.data, np.ma.getmaskarray(masked)
    known = {name_key(level): code for code, level in enumerate(levels)}

    def code(value: Any) -> float:
        if _is_missing(value):
            return np.nan
        is_number = isinstance(value, float | int | np.number) and not isinstance(value, bool)
        return known.get(f"{value:.15g}" if is_number else name_key(str(value)), -1.0)

    if array.dtype == object:
        of_text = cache(code)
        codes = [of_text(each) if type(each) is str else code(each) for each in array.flat]
        return np.where(missing, np.nan, np.reshape(codes, array.shape))
    distinct, places = np.unique(array, return_inverse=True)
    codes = [code(each) for each in distinct.astype(str if array.dtype.kind == "S" else array.dtype)]
    return np.where(missing, np.nan, np.array(codes, float)[places].reshape(array.shape))


def _numbers(name: str, values: Any, domain: Domain) -> np.ndarray:
    if type(values) is np.ndarray and values.dtype == np.float64:
        return values
    if type(values) is float:
        return np.array(values)
    try:
        given = np.asarray(values)
        first = given.flat[0] if given.size else 0
        if given.dtype.kind in "mMc" or isinstance(first, np.datetime64 | np.timedelta64):
            raise TypeError(
                "dates, durations and complex numbers have no one meaning here; give a time in years"
            )
        # Only the slower `np.ma.asarray` keeps the masks of the arrays in a list.
        convert = np.ma.asarray if isinstance(values, list | tuple) and given.ndim > 1 else np.asanyarray
        numbers = np.ma.filled(convert(values, dtype=np.float64), np.nan)
    except (TypeError, ValueError) as error:
        raise InputError(f"'{name}' must be numbers: {error}") from error
    if given.dtype in (np.float32, np.float16):
        # A float32 0.3 is a little more than 0.3, and stands for it.
        for end in domain.ends(name):
            numbers = np.where(numbers == np.array(end).astype(given.dtype), end, numbers)
    return numbers


def _check_labels(given: Mapping[str, Any]) -> None:
    """Values are paired by position, so pandas' and xarray's labels must pair them in the same way."""
    first: dict[int, tuple[str, Any]] = {}  # by axis, from the last, as they broadcast
    for name, values in given.items():
        dims = getattr(values, "dims", ())
        axes = [values.get_index(dim) for dim in dims] if dims else getattr(values, "axes", ())
        for axis, labels in enumerate(reversed(axes)):
            if len(labels) == 1:
                continue
            other, expected = first.setdefault(axis, (name, labels))
            if dims and expected.name not in (None, labels.name):
                raise InputError(
                    f"'{other}' and '{name}' have different dimensions; use xarray.broadcast on them first"
                )
            if not labels.equals(expected):
                raise InputError(
                    f"'{other}' and '{name}' have different indexes; put them in one DataFrame to match"
                    " them by index, or give .to_numpy() to match them by position"
                )


def columns(given: Mapping[str, Any], domain: Domain) -> tuple[dict[str, Value], tuple[int, ...]]:
    """The inputs as numbers of one shape, and the shape of the results."""
    if missing := [name for name in (*domain.trained, *domain.categories) if name not in given]:
        raise InputError(f"missing input{'s' * (len(missing) > 1)}: {', '.join(missing)}")
    _check_labels(given)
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
    arrays |= {name: np.broadcast_to(each, full) for name, each in arrays.items() if each.shape != full}
    return arrays, shape


def rows_of(array: np.ndarray, block: slice) -> np.ndarray:
    """A slice of the flattened array, which for a broadcast grid is never made whole."""
    return np.ascontiguousarray(array[block]) if array.ndim == 1 else array.flat[block]
