"""A sweep's `results.csv` and `report.html`: error against sample size and time, and the runs overlaid."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from asymcli.report.charts import COLOURS, Picture, chart_style, legend, log_axis, panels, save, short
from asymcli.report.page import write_page
from asymcli.report.sweep_results import Group, Series, Sweep
from asymcli.runs.run import VALIDATION
from asymcli.runs.writing import read_history
from asymcli.system.tensors import read_tensors
from asymcli.tables.write import write_table

_DASHES, _MARKERS = ("-", "--"), "os"
_MOST_CURVES = len(COLOURS) * len(_DASHES)
_BY_LIKELIHOOD = ("gpr", "black-gpr", "blend")  # a GP's history is not comparable with a network's loss


def write_sweep_report(sweep: Sweep) -> None:
    """Write `results.csv`, the figures and `report.html` in the sweep's folder."""
    sweep.path.mkdir(exist_ok=True)
    rows = [cell.row() for cell in sweep.cells]
    names = [*dict.fromkeys(name for row in rows for name in row if name != "error"), "error"]
    columns = {name: ["" if row.get(name) is None else str(row[name]) for row in rows] for name in names}
    write_table(sweep.results_path, [pa.record_batch(columns)])

    groups = [group for group in sweep.groups() if group.runs]
    ranked = sorted(groups, key=lambda group: group.median("price", "rmse"))
    with chart_style():
        pictures = list(_pictures(sweep, ranked)) if ranked else []
    several = any(len(group.cells) > 1 for group in groups)
    write_page(
        sweep.report_path, "sweep.html.jinja", sweep=sweep, ranked=ranked, several=several, pictures=pictures
    )


def _pictures(sweep: Sweep, ranked: Sequence[Group]) -> Iterator[Picture]:
    """`ranked` has the groups with a run, most accurate first."""
    best = ranked[:_MOST_CURVES]
    overlaid = [group for group in sweep.groups() if group in best]
    which = "Each curve is the run with the median RMSE among its seeds"
    which += "." if len(best) == len(ranked) else f", for the {len(best)} most accurate settings."
    series = sorted(sweep.series(), key=lambda each: min(map(ranked.index, each.groups)))[:_MOST_CURVES]
    series = [each for each in sweep.series() if each in series]
    spread = "Points are medians over seeds, and bars run from the best seed to the worst."
    law = "The faint line is the fitted power law."
    by_time = _errors_against(series, lambda group: group.median("seconds", "fit"), "fit, seconds")
    for name, figure, caption in (
        ("error-by-samples", _against_samples(series), f"Price error against sample size. {spread} {law}"),
        ("error-by-time", by_time, f"Price error against the time of the fit. {spread}"),
        ("differences", _differences(overlaid), f"Surrogate less reference, on the test points. {which}"),
        ("losses", _losses(overlaid), f"Training loss; each kind of loss has its own scale. {which}"),
    ):
        if figure:
            legend(figure)
            yield save(figure, sweep.path, name, caption)


def _against_samples(series: Sequence[Series]) -> Figure | None:
    laws = [(each, law) for each in series if (law := each.power_law())]
    if not laws:
        return None
    named = [replace(each, label=f"{each.label or 'RMSE'}: rate {rate:.2f}") for each, (rate, _) in laws]
    figure = _errors_against(named, lambda group: group.samples, "training labels")
    for index, (each, (rate, factor)) in enumerate(laws):
        ends = np.array([each.groups[0].samples, each.groups[-1].samples])
        figure.axes[0].plot(ends, factor * ends**rate, color=_line(index)["color"], alpha=0.3, linewidth=3)
    return figure


def _errors_against(series: Sequence[Series], place: Callable[[Group], float], title: str) -> Figure:
    figure, axes = panels(2, height=3.0)
    for ax, statistic, name in zip(axes, ("rmse", "max"), ("RMSE", "Largest error"), strict=True):
        for index, each in enumerate(series):
            x = [place(group) for group in each.groups]
            medians = [group.median("price", statistic) for group in each.groups]
            ax.plot(x, medians, marker=_MARKERS[index // len(COLOURS)], ms=5, **_line(index, each.label))
            lows, highs = zip(*(group.spread("price", statistic) for group in each.groups), strict=True)
            ax.vlines(x, lows, highs, color=_line(index)["color"], linewidth=1)
        ax.set(title=name, xlabel=title)
        log_axis(ax, "x")
        _log_values(ax)
    return figure


def _differences(groups: Sequence[Group]) -> Figure:
    """Along the input if there is just one; else as the share of points with a larger error."""
    runs = [read_tensors(group.typical_run().path / VALIDATION)[0] for group in groups]
    inputs = sorted({key for arrays in runs for key in arrays if key.startswith("test/input/")})
    errors = dict.fromkeys(key for arrays in runs for key in arrays if key.startswith("test/error/d_"))
    shown = ["test/error/price", *list(errors)[:1]]
    figure, axes = panels(len(shown), height=3.0)
    for ax, key in zip(axes, shown, strict=True):
        for index, arrays in enumerate(runs):
            error, style = arrays.get(key, np.empty(0)), _line(index, groups[index].label)
            if len(inputs) == 1:
                order = np.argsort(arrays[inputs[0]][: len(error)])
                ax.plot(arrays[inputs[0]][order], error[order], linewidth=1.1, **style)
            else:
                sizes = np.sort(np.abs(error[np.isfinite(error)]))[::-1][: len(error) * 19 // 20]
                shares = np.arange(1, len(sizes) + 1) / len(error)
                ax.plot(np.where(sizes > 0, sizes, np.nan), shares, **style)
        ax.set_title(f"Error of {short(key.removeprefix('test/error/'))}")
        if len(inputs) == 1:
            ax.set_xlabel(short(inputs[0].removeprefix("test/input/")))
        elif any(np.isfinite(line.get_xdata()).any() for line in ax.lines):
            ax.set(xlabel="absolute error", ylabel="share of points above it")
            log_axis(ax, "x")
            log_axis(ax, "y")
    return figure


def _losses(groups: Sequence[Group]) -> Figure | None:
    runs = {index: group.typical_run() for index, group in enumerate(groups)}
    runs = {index: run for index, run in runs.items() if run.metrics["model"] not in _BY_LIKELIHOOD}
    kinds = list(dict.fromkeys(run.metrics["loss"] for run in runs.values()))
    if not kinds:
        return None
    figure, axes = panels(len(kinds), height=3.0)
    for index, run in runs.items():
        history, ax = read_history(run.path), axes[kinds.index(run.metrics["loss"])]
        ax.plot(history["step"], history["loss"], linewidth=1.1, **_line(index, groups[index].label))
    for ax, kind in zip(axes, kinds, strict=True):
        ax.set(title=f"{kind.upper()} loss", xlabel="step")
        _log_values(ax)
    return figure


def _line(index: int, label: str = "") -> dict[str, Any]:
    turn, colour = divmod(index, len(COLOURS))
    return {"color": COLOURS[colour], "linestyle": _DASHES[turn], "label": label}


def _log_values(ax: Axes) -> None:
    if ax.dataLim.y1 > 0:
        log_axis(ax, "y")
