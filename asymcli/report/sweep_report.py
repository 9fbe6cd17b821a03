"""A sweep's `results.csv` and `report.html`: error against sample size and time, and the runs overlaid."""

import csv
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from asymcli.report.charts import COLOURS, Picture, chart_style, log_axis, panels, save, short
from asymcli.report.page import write_page
from asymcli.report.sweep_results import Group, Series, Sweep
from asymcli.runs.run import HISTORY, VALIDATION
from asymcli.system.tensors import read_tensors
from asymcli.tables.write import write_table

_DASHES, _MARKERS = ("-", "--"), "os"
_MOST_CURVES = len(COLOURS) * len(_DASHES)


def sweep_pictures(sweep: Sweep, ranked: Sequence[Group]) -> list[Picture]:
    """`ranked` has the groups with a run, most accurate first."""
    best = ranked[:_MOST_CURVES]
    overlaid = [group for group in sweep.groups() if group in best]
    which = "Each curve is the run with the median RMSE among its seeds"
    which += "." if len(best) == len(ranked) else f", for the {len(best)} most accurate settings."
    series = sorted(sweep.series(), key=lambda each: min(map(ranked.index, each.groups)))[:_MOST_CURVES]
    series = [each for each in sweep.series() if each in series]
    spread = "Points are medians over seeds, and bars run from the best seed to the worst."
    figures = {
        "error-by-samples": (
            _against_samples([each for each in series if each.power_law()]),
            f"Price error against sample size. {spread} The faint line is the fitted power law.",
        ),
        "error-by-time": (_against_time(series), f"Price error against the time of the fit. {spread}"),
        "differences": (
            _differences(overlaid),
            f"Errors, surrogate less reference, on the test points. {which}",
        ),
        "losses": (_losses(overlaid), f"Training loss; each kind of loss has its own scale. {which}"),
    }
    return [save(figure, sweep.path, name, caption) for name, (figure, caption) in figures.items() if figure]


def _against_samples(series: Sequence[Series]) -> Figure | None:
    if not series:
        return None
    figure, axes = _errors_against(series, lambda group: group.samples, "training labels")
    for index, each in enumerate(series):
        if law := each.power_law():
            ends = np.array([each.groups[0].samples, each.groups[-1].samples])
            axes[0].plot(ends, law[1] * ends ** law[0], color=_line(index)["color"], alpha=0.3, linewidth=3)
    _legend(figure, axes[0], [f"{each.label or 'RMSE'}: rate {each.rate():.2f}" for each in series])
    return figure


def _against_time(series: Sequence[Series]) -> Figure:
    figure, axes = _errors_against(series, lambda group: group.median("seconds", "fit"), "fit, seconds")
    _legend(figure, axes[0], [each.label for each in series])
    return figure


def _errors_against(
    series: Sequence[Series], place: Callable[[Group], float], title: str
) -> tuple[Figure, list[Axes]]:
    figure, axes = panels(2, height=3.0)
    for ax, statistic, name in zip(axes, ("rmse", "max"), ("RMSE", "Largest error"), strict=True):
        for index, each in enumerate(series):
            x = [place(group) for group in each.groups]
            medians = [group.median("price", statistic) for group in each.groups]
            ax.plot(x, medians, marker=_MARKERS[index // len(COLOURS)], markersize=5, **_line(index))
            lows, highs = zip(*(group.spread("price", statistic) for group in each.groups), strict=True)
            ax.vlines(x, lows, highs, color=_line(index)["color"], linewidth=1)
        ax.set(title=name, xlabel=title)
        log_axis(ax, "x")
        _log_values(ax)
    return figure, axes


def _differences(groups: Sequence[Group]) -> Figure:
    """Along the input if there is just one; else as the share of points with a larger error."""
    runs = [read_tensors(group.typical_run().path / VALIDATION)[0] for group in groups]
    inputs = sorted({key for arrays in runs for key in arrays if key.startswith("test/input/")})
    errors = dict.fromkeys(key for arrays in runs for key in arrays if key.startswith("test/error/d_"))
    shown = ["test/error/price", *list(errors)[:1]]
    figure, axes = panels(len(shown), height=3.0)
    for ax, key in zip(axes, shown, strict=True):
        for index, arrays in enumerate(runs):
            error = arrays.get(key, np.empty(0))
            if len(inputs) == 1:
                order = np.argsort(arrays[inputs[0]][: len(error)])
                ax.plot(arrays[inputs[0]][order], error[order], linewidth=1.1, **_line(index))
            else:
                sizes = np.sort(np.abs(error[np.isfinite(error)]))[::-1][: len(error) * 19 // 20]
                ax.plot(
                    np.where(sizes > 0, sizes, np.nan),
                    np.arange(1, len(sizes) + 1) / len(error),
                    **_line(index),
                )
        ax.set_title(f"Error of {short(key.removeprefix('test/error/'))}")
        if len(inputs) == 1:
            ax.set_xlabel(short(inputs[0].removeprefix("test/input/")))
        elif any(np.isfinite(line.get_xdata()).any() for line in ax.lines):
            ax.set(xlabel="absolute error", ylabel="share of points above it")
            log_axis(ax, "x")
            log_axis(ax, "y")
    _legend(figure, axes[0], [group.label for group in groups])
    return figure


def _losses(groups: Sequence[Group]) -> Figure | None:
    curves = []
    for group in groups:
        run = group.typical_run()
        with (run.path / HISTORY).open() as file:
            rows = [(float(row["step"]), float(row["loss"])) for row in csv.DictReader(file)]
        # A Gaussian process reports a log likelihood, which has no place on these axes.
        curves.append((run.metrics["loss"], rows if run.metrics["model"] != "gpr" else []))
    kinds = list(dict.fromkeys(kind for kind, rows in curves if rows))
    if not kinds:
        return None
    figure, axes = panels(len(kinds), height=3.0)
    for ax, shown in zip(axes, kinds, strict=True):
        for index, (kind, rows) in enumerate(curves):
            ax.plot(*np.reshape(rows if kind == shown else [], (-1, 2)).T, linewidth=1.1, **_line(index))
        ax.set(title=f"{shown.upper()} loss", xlabel="step")
        _log_values(ax)
    _legend(
        figure,
        axes[0],
        [group.label if rows else "" for group, (_, rows) in zip(groups, curves, strict=True)],
    )
    return figure


def _line(index: int) -> dict[str, Any]:
    return {"color": COLOURS[index % len(COLOURS)], "linestyle": _DASHES[index // len(COLOURS)]}


def _log_values(ax: Axes) -> None:
    if ax.dataLim.y1 > 0:
        log_axis(ax, "y")


def _legend(figure: Figure, ax: Axes, labels: Sequence[str]) -> None:
    """Name the panel's first lines in a legend above the panels, for which the figure grows."""
    entries = [(line, label[:110]) for line, label in zip(ax.lines, labels, strict=False) if label]
    if not entries:
        return
    columns = min(len(entries), max(1, 140 // (8 + max(len(label) for _, label in entries))))
    height = figure.get_figheight()
    taller = height + 0.2 * (-(-len(entries) // columns) - 1)
    figure.set_figheight(taller)
    for panel in figure.axes:
        left, bottom, width, tall = panel.get_position().bounds
        panel.set_position((left, bottom * height / taller, width, tall * height / taller))
    figure.legend(*zip(*entries, strict=True), loc="upper center", ncols=columns, fontsize=8.5)


def write_sweep_report(sweep: Sweep) -> None:
    sweep.path.mkdir(exist_ok=True)
    rows = [cell.row() for cell in sweep.cells]
    names = [*dict.fromkeys(name for row in rows for name in row if name != "error"), "error"]
    write_table(sweep.results_path, [pa.record_batch({name: _column(name, rows) for name in names})])

    groups = [group for group in sweep.groups() if group.runs]
    ranked = sorted(groups, key=lambda group: group.median("price", "rmse"))
    with chart_style():
        pictures = sweep_pictures(sweep, ranked) if ranked else []
    several = any(len(group.cells) > 1 for group in groups)
    write_page(
        sweep.report_path, "sweep.html.jinja", sweep=sweep, ranked=ranked, several=several, pictures=pictures
    )


def _column(name: str, rows: list[dict]) -> pa.Array:
    return pa.array(["" if row.get(name) is None else str(row[name]) for row in rows])
