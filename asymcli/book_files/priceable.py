"""Whether the market's columns mean what their shocks say, and every trade has a price in every scenario.

A column is judged by its own shape, and by its size against what the book says a year would bring.
`scale: 1` states that it is right as it stands, and so skips these checks.
"""

from collections.abc import Sequence

import numpy as np

from asymcli.book.exposure.paths import Cells, Paths, factors
from asymcli.book.trades import TODAY, Position, Scenarios, Shock, Trade
from asymcli.calibration.quotes.dates import day_of, order_shown, without_time
from asymcli.core.box import Column, Points
from asymcli.core.errors import InputError
from asymcli.core.names import Roles, is_correlation, is_volatility
from asymcli.pricers.base import Pricer
from asymcli.pricers.checks import first_invalid_row
from asymcli.system.progress import log
from asymcli.tables.cells import shown

# Sizes in standard deviations of a year. A day's moves in per cent come to 100 / √252 = 6.3, and a minute's
# in decimals to 0.003.
_LARGEST, _SMALLEST = 2.0, 0.003
_LARGEST_DAILY = 0.63  # where the rows are known to be days: halfway, in ratio, between decimals and per cent
_OUT_OF_STEP = 20.0  # one input's size over another's. Per cent would make it 100, and like horizons about 1
_USUAL_VOL, _VOL_OF_VOL, _RATE_VOL = 0.3, 1.0, 0.01
# Correlations of neighbouring rows. Overlapping moves over h rows have 1 − 1/h; a walk of n, about 1 − 5/n.
_PERSISTENT, _WALK = 0.8, 0.99
_APART = 3.0  # a bad print is so many times the next largest move
_FAR = 12.0  # in standard deviations. The S&P 500's swings of March 2020 were about 9 of that year's
_FEWEST = 20  # rows that can show a shape


def check_units(trades: Sequence[Trade], scenarios: Scenarios) -> None:
    """Raise an error for a column of moves that holds levels, a bad print, or the wrong unit."""
    users: dict[tuple[str, Shock], list[Trade]] = {}
    for trade in trades:
        for name, shock in trade.shocks.items():
            users.setdefault((name, shock), []).append(trade)
    sizes = {}
    for (name, shock), some in users.items():
        moves = scenarios.moves[shock]
        if name == "maturity" or not np.ptp(moves):
            continue
        today = float(np.median([trade.inputs[name] for trade in some]))
        vols = [v for trade in some for n, v in trade.inputs.items() if is_volatility(n) and 0 < v < 5]
        years = _in_years(name, shock, moves, today, float(np.median(vols)) if vols else _USUAL_VOL)
        if shock.scale != 1:
            if not scenarios.origin:
                _refuse_levels(scenarios, name, shock, today)
            _refuse_bad_print(scenarios, shock, years)
        sizes[name, shock] = float(np.sqrt(np.mean(years**2))), today
    has_days = _are_days(scenarios.names[:_FEWEST])
    spot = max((size for (name, _), (size, _) in sizes.items() if name.startswith("spot")), default=np.inf)
    for (name, shock), (size, today) in sizes.items():
        is_daily = has_days and _persistence(scenarios.moves[shock]) < 0.5
        largest = _LARGEST_DAILY if is_daily else np.clip(_OUT_OF_STEP * spot, _LARGEST_DAILY, _LARGEST)
        is_large = size > (_LARGEST if shock.kind == "level" else largest)
        is_small = size < _SMALLEST and name.startswith("spot")
        is_return = scenarios.origin and shock.kind in ("relative", "log")  # which has no units
        if (is_large or is_small) and shock.scale != 1 and not is_return:
            typical = np.sqrt(np.mean(scenarios.moves[shock] ** 2))
            cause = "too large. If it is in per cent or points, add `scale: 0.01`; for basis points, 0.0001"
            cause = "too small. Check its kind and scale" if is_small else cause
            cause = "too far from it. Check its kind and scale" if shock.kind == "level" else cause
            found = f"is typically {typical:.3g}, which for {name} = {today:g} with `kind: {shock.kind}` is"
            raise _error(scenarios.source, shock.column, f"{found} {cause}")


def _are_days(names: Sequence[str]) -> bool:
    try:
        spacings = np.diff([day_of(without_time(name), order_shown(names)) for name in names])
    except ValueError:
        return False
    return len(spacings) > 0 and bool(np.median(np.abs(spacings)) == 1)


def _in_years(name: str, shock: Shock, moves: Column, today: float, vol: float) -> Column:
    """Each move in standard deviations of a year, roughly."""
    is_price = name.startswith(("spot", "forward"))
    relative = vol if is_price else _VOL_OF_VOL if is_volatility(name) else _USUAL_VOL
    if shock.kind in ("relative", "log"):
        return shock.in_logs(moves) / relative
    year = 0.5 if is_correlation(name) else max(abs(today) * relative, 0.0 if is_price else _RATE_VOL)
    return (moves - today * (shock.kind == "level")) / (year or 1.0)


def _persistence(values: Column) -> float:
    """The correlation of neighbouring rows; 0 for a grid or a sorted list, which has it by design."""
    steps = np.diff(values)
    is_walk = min(np.sum(steps > 0), np.sum(steps < 0)) > np.count_nonzero(steps) / 3
    return float(1.0 - steps.var() / (2.0 * values.var())) if is_walk else 0.0


def _refuse_levels(scenarios: Scenarios, name: str, shock: Shock, today: float) -> None:
    moves = scenarios.moves[shock]
    if shock.kind == "level" or len(moves) < _FEWEST:
        return
    middle, persistence = np.median(moves), _persistence(moves)
    is_like_today = abs(today) / 2 < middle < abs(today) * 2 or (shock.kind != "absolute" and middle > 0.5)
    if persistence > _WALK or (moves.min() > 0 and (persistence > _PERSISTENT or is_like_today)):
        raise _error(
            scenarios.source,
            shock.column,
            f"looks like levels of {name}, around {middle:.4g}, and not like moves. Give levels by date as "
            "`history`, or shock with `kind: level`; subtract 1 from ratios",
        )


def _refuse_bad_print(scenarios: Scenarios, shock: Shock, years: Column) -> None:
    """A few moves that stand apart from all the others, and are either vast or undone at once."""
    moves = np.abs(years - np.median(years))
    order = np.argsort(-moves, kind="stable")[: max(len(moves) // 10, 2) + 1]
    if len(moves) < _FEWEST or not (deviation := moves[order[-1]] / 1.645):
        return
    for count in np.flatnonzero(moves[order[:-1]] > _APART * moves[order[1:]]) + 1:
        apart = order[:count]
        is_undone = count > 1 and abs(years[apart].sum()) < 0.2 * moves[apart].max()
        is_undone &= bool(scenarios.origin) or np.diff(np.sort(apart)).min(initial=2) == 1
        if moves[apart[0]] > _FAR * deviation and (is_undone or moves[apart[0]] > 1.0):
            first = apart.min()
            raise _error(
                scenarios.describe(first),
                shock.column,
                f"has {scenarios.moves[shock][first]:.4g}, which is {moves[first] / deviation:,.0f} times "
                "its usual move. Mend it if it is a bad print or a split",
            )


def refuse_moves_as_levels(source: str, header: str, rows: np.ndarray, levels: Column, shock: Shock) -> None:
    """Raise an error if a history's column holds moves, or levels that its shock cannot take."""
    is_changeable = len(levels) >= _FEWEST and levels.min() < 0 < levels.max()
    if is_changeable and shock.kind != "level" and shock.scale != 1 and _persistence(levels) < 0.5:
        raise _error(source, header, "looks like moves, and a `history` holds levels. Give it as `scenarios`")
    if shock.kind in ("relative", "log") and (wrong := levels <= 0).any():
        raise InputError(
            f"{source}, row {rows[wrong][0]}, column {shown(header)}: a level of {levels[wrong][0]:g} gives "
            f"no {shock.kind} move. Leave the cell empty if it had no price, or shock with `kind: absolute`"
        )


def _error(place: str, column: str, problem: str) -> InputError:
    return InputError(
        f"{place}: the column {shown(column)} {problem}. If it is right as it is, give its shock `scale: 1`"
    )


def check_priceable(pricer: Pricer, trades: Sequence[Trade], scenarios: Scenarios) -> None:
    """Check each trade's inputs under every scenario, since the pricer will see only a few of them."""
    _check_per_cent(pricer, trades)
    check_units(trades, scenarios.steps or scenarios)
    indices = np.arange(TODAY, len(scenarios))
    for trade in trades:
        own = _with_settings(pricer, trade)
        points = trade.points(scenarios, indices)
        # A function declares no valid ranges.
        if fault := _senseless(trade, points) or (None if own.opaque else first_invalid_row(own, points)):
            raise InputError(f"{trade.describe(scenarios, indices[fault[0]])}: {fault[1]}")


def check_priceable_on_paths(pricer: Pricer, positions: Sequence[Position], paths: Paths) -> None:
    """Check each position's inputs on the paths where a factor is lowest and highest at each date."""
    _check_per_cent(pricer, [position.contract for position in positions])
    ends: dict[Shock, np.ndarray] = {}
    for position in positions:
        trade, dates = position.contract, np.arange(position.lifetime)
        own = _with_settings(pricer, trade)
        for name, shock in factors(trade).items() if len(dates) else ():
            if shock not in ends:
                values = paths.factor(shock)
                ends[shock] = np.array([values.argmin(axis=1), values.argmax(axis=1)])
                _check_typical(pricer, f"{paths.source}, column '{shock.column}'", name, np.median(values[0]))
            cells = Cells(np.tile(dates, 2), ends[shock][:, dates].ravel())
            points = paths.points(trade, cells)
            fault = None if own.opaque else first_invalid_row(own, points)
            if is_volatility(name) and points[name].min() < 0:
                fault = int(points[name].argmin()), f"{name} is negative: {points[name].min():g}"
            if fault:
                raise InputError(f"{paths.describe(trade, cells, fault[0])}: {fault[1]}")


def _with_settings(pricer: Pricer, trade: Trade) -> Pricer:
    try:
        return pricer.with_settings(trade.settings)
    except InputError as error:
        raise InputError(f"{trade.origin}: {error}") from None


def _large_decimal(name: str) -> float:
    """About the most that markets show of an input that is a decimal. Infinite for any other."""
    roles = Roles.of([name])
    return 1.0 if roles.vol else 0.2 if roles.rate or roles.dividend else np.inf


def _check_per_cent(pricer: Pricer, trades: Sequence[Trade]) -> None:
    for name in dict.fromkeys(name for trade in trades for name in trade.inputs):
        typical = np.median([trade.inputs[name] for trade in trades if name in trade.inputs])
        _check_typical(pricer, trades[0].source, name, typical)


def _check_typical(pricer: Pricer, place: str, name: str, typical: float | np.floating) -> None:
    if (value := float(typical)) > 5 * _large_decimal(name):
        found = f"{place}: {name} is typically {value:g}, which as a decimal is {value:.0%}"
        if not pricer.opaque:
            raise InputError(f"{found}. Write {value / 100:g} for {value:g}%")
        log.warning("%s. Your function gets it as it is.", found)  # and may well take per cent


def _senseless(trade: Trade, points: Points) -> tuple[int, str] | None:
    """The first row that is wrong whatever the pricer. Row 0 is today."""
    for name, column in points.items():
        shock = trade.shocks.get(name)
        if (wrong := _impossible(name, column, shock)).any():
            row = int(wrong.argmax())
            if not (row and shock):
                return row, f"{name} is negative: {column[row]:g}"
            moved = f"the move in '{shock.column}' takes {name} from {column[0]:g} to {column[row]:.6g}"
            negative = ", which is negative" * bool(column[row] < 0)
            units = ". Moves are fractions: −5% is −0.05, and 5 bp is 0.0005" * (shock.kind != "level")
            return row, moved + negative + units
    return None


def _impossible(name: str, column: Column, shock: Shock | None) -> np.ndarray:
    wrong = ~np.isfinite(column)
    if abs(column[0]) < (large := _large_decimal(name)):
        wrong |= np.abs(column) > 10 * large
    if is_volatility(name):
        return wrong | (column < 0)
    return wrong | (column * column[0] < 0) if shock and shock.kind == "relative" else wrong
