"""A grid of strikes by expiries, turned into a table with a row for each quote."""

import re

import numpy as np
import pyarrow as pa

from asymcli.calibration.chain import first_known, typical
from asymcli.calibration.quotes.calendar import LONGEST_YEARS, TENOR
from asymcli.calibration.quotes.layout import TIMES, fields_of, words_of
from asymcli.calibration.quotes.sheet import DATE, Sheet
from asymcli.core.errors import InputError
from asymcli.tables.cells import Batch, Contents, shown
from asymcli.tables.read import Table

_NUMBER = re.compile(r"\d[\d.,]*%?")
# 25P, 25D call, C25, 10Δ, 25RR and BF10.
_KIND = r"(?:d|delta|Δ|c|p|call|put|rr|bf|fly)"
_DELTA = re.compile(rf"(?:-?\d\d?%?(?:[ _]?{_KIND})+|(?:{_KIND}[ _]?)+\d\d?d?)", re.IGNORECASE)


def refuse_deltas(sheet: Sheet, has_strikes: bool) -> None:
    """Raise an error if the quotes are by delta, since only a market's conventions give its strike."""
    header = sheet.names
    labels = [*header, *sheet.distinct(0)[0][:100], *sheet.distinct(min(1, len(header) - 1))[0][:100]]
    named = [label for label in header if "delta" in words_of(label) and not has_strikes]
    # 10D is ten days, unless the other axis has the expiries.
    in_both = all(any(map(_is_time, each)) for each in (header, sheet.distinct(0)[0][:100]))
    found = [label for label in labels if _DELTA.fullmatch(label) and (in_both or not TENOR.fullmatch(label))]
    if found := found or named:
        raise InputError(
            f"{sheet.source}: the quotes are by delta ({shown(found[0])}), not by strike. The strike of a "
            "delta depends on the market's conventions: spot or forward, with or without the premium. "
            "Export the surface by strike"
        )


def unpivot(sheet: Sheet, spot: float) -> Sheet | None:
    """The sheet with a row for each cell, under the header `price`; None if it is not a grid.

    Strikes may run across or down. Those written in per cent are shares of the `spot`.
    """
    header = sheet.names
    first = 0 if fields_of(dict(enumerate(header))).keys() & {"strike", *TIMES} else 1  # or it is the corner
    across = [c for c in range(first, len(header)) if _is_time(header[c]) or _NUMBER.fullmatch(header[c])]
    if len(across) < 2 and not (across and len(header) == 2):
        return None
    beside = [column for column in range(len(header)) if column not in across]
    names, labels = [header[column] for column in beside], [header[column] for column in across]
    if first:
        names[0] = _axis_down(header[0], list(filter(None, sheet.distinct(0)[0])), labels)
    strikes_down = "strike" in fields_of(dict(enumerate(names)))

    rows, columns = np.divmod(np.arange(len(sheet.rows) * len(across)), len(across))
    values = np.column_stack([sheet.numbers(column) for column in across]).ravel()
    cells = [sheet.text(column).take(rows) for column in beside] + [pa.array(labels).take(columns)]
    names.append(_time_name(labels) if strikes_down else "strike")
    if (signs := sheet.section_signs()).all():
        names, cells = [*names, "option"], [*cells, pa.array(signs[rows].astype(int))]
    cells.append(pa.array(values))

    def table() -> Sheet:
        batches = iter([Batch(cells, sheet.rows[rows])])
        contents = Contents([*names, "price"], batches, sheet.table.separator, sheet.table.title)
        return Sheet(Table(sheet.source, contents, (), {}))

    strike = fields_of(dict(enumerate(names)))["strike"][0]
    strikes, spot = table().numbers(strike), float(first_known(spot, sheet.spot()))
    if table().in_percent(strike):
        if np.isnan(spot):
            raise InputError(f"{sheet.source}: the strikes are in per cent of the spot. Add spot=NUMBER")
        cells[strike], names[strike] = pa.array(strikes := spot * strikes), "strike"
    # Deltas from 25 to 75, like shares of the spot, lie on one side of it and reach a factor of 3 away.
    away = np.log(strikes[strikes > 0] / spot)
    if len(np.unique(np.sign(away))) == 1 and np.abs(away).max() > 1.0:
        raise InputError(
            f"{sheet.source}: the grid's strikes are around {typical(strikes):.4g}, and the spot is "
            f"{spot:.6g}. Write shares of the spot as 90%. A grid in deltas has to be exported by strike"
        )
    return table()


def _is_time(label: str) -> bool:
    return bool(DATE.search(label) or TENOR.fullmatch(label) or re.fullmatch(r"20\d{6}", label))


def _numbers(labels: list[str]) -> np.ndarray:
    """Roughly, to tell the axes apart."""
    matches = filter(None, (re.match(r"\d+([.,]\d+)?", label) for label in labels))
    return np.array([float(match[0].replace(",", ".")) for match in matches])


def _time_name(labels: list[str]) -> str:
    if any(map(_is_time, labels)):
        return "expiry"
    return "days" if _numbers(labels).max(initial=0.0) > LONGEST_YEARS else "maturity"


@np.errstate(all="ignore")
def _axis_down(corner: str, down: list[str], across: list[str]) -> str:
    """The field of a first column whose header does not name it alone, as in `Strike \\ Expiry`."""
    said = fields_of({0: "".join(words_of(corner)[:1])}).keys() & {"strike", *TIMES}
    if any(map(_is_time, [*down, *across])):
        strikes_down = any(map(_is_time, across))
    elif said:
        strikes_down = "strike" in said
    else:  # the longest expiry is a larger multiple of the shortest than the highest strike is of the lowest
        spans = [each.max(initial=0.0) / each.min(initial=np.inf) for each in map(_numbers, (down, across))]
        strikes_down = spans[0] < spans[1]
    return "strike" if strikes_down else _time_name(down)
