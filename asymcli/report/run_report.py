"""The report of a run, or of one of its evaluations, and the figures that every surrogate has."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from markupsafe import Markup

from asymcli.report import many_inputs, one_input
from asymcli.report.charts import (
    BLUE,
    GREY,
    HUGE,
    INK,
    ORANGE,
    RED,
    Drawing,
    chart_style,
    dots,
    legend,
    log_axis,
    panels,
    save,
)
from asymcli.report.page import write_page
from asymcli.report.stored import Stored
from asymcli.runs import Evaluation
from asymcli.runs.run import REPORT
from asymcli.validation.descriptions import BAND_WIDTH

_MOST_PANELS = 12

LIMIT_STYLES = {"p99": ":", "max": "--"}


def around(stored: Stored) -> Iterator[Drawing]:
    rows = stored.metrics.get("around", [])
    worst = np.argsort([-(row["price"]["max"] or 0.0) for row in rows], kind="stable")[:_MOST_PANELS]
    if not len(worst):
        return
    figure, axes = panels(len(worst), height=2.0)
    for ax, place in zip(axes, sorted(worst), strict=True):
        row, near = rows[place], stored.under(f"around/{place}")
        dots(ax, near["offset"], np.abs(near["error"]), BLUE, "points nearby")
        ax.axvline(0.0, color=GREY, linewidth=0.8)
        if near["error"].any():
            log_axis(ax, "y")
        at = row["at"] if isinstance(row["at"], str) else f"{row['at']:.6g}"
        ax.set(title=f"The {row['kind']} at {at}", xlabel=f"{row['input']}, from there")
    which = "each level and date" if len(worst) == len(rows) else f"the {len(worst)} worst levels and dates"
    yield "landmarks", figure, f"The absolute price error on both sides of {which}."


def distribution(stored: Stored) -> Iterator[Drawing]:
    errors = stored.arrays["test/error/price"]
    errors = errors[np.abs(errors) < HUGE]
    if not errors.any():
        return
    figure, (bulk, tail) = panels(2)
    reach = np.quantile(np.abs(errors), 0.99) or np.abs(errors).max()
    counts, ends = np.histogram(errors, bins=int(np.clip(len(errors) // 10, 9, 61)), range=(-reach, reach))
    bulk.stairs(counts / len(errors), ends, fill=True, color=BLUE, alpha=0.8)
    bulk.set(title="The central 99% of errors", xlabel="surrogate − reference", ylabel="share of points")

    for prefix, label, colour in (("test", "test points", BLUE), ("edges", "faces and corners", ORANGE)):
        curve = stored.under(f"{prefix}/exceedance")
        if curve and (shown := (curve["error"] > reach * 1e-3) & (curve["error"] < HUGE)).any():
            tail.plot(
                curve["error"][shown], curve["share"][shown], color=colour, label=label, marker=".", ms=2
            )
    for line in stored.metrics["verdict"]:
        if line["name"] in LIMIT_STYLES:
            style = LIMIT_STYLES[line["name"]]
            tail.axvline(line["limit"], color=RED, linestyle=style, label=f"limit on {line['name']}")
    if noise := stored.metrics["noise"]:
        tail.axvline(noise["rmse"], color=GREY, linestyle="--", label="test labels' noise")
    log_axis(tail, "x")
    log_axis(tail, "y")
    tail.set(title="The tail", xlabel="absolute error", ylabel="share with a larger error")
    yield (
        "distribution",
        figure,
        "The distribution of the price's error. Each curve on the right ends at its worst point.",
    )


def band(stored: Stored) -> Iterator[Drawing]:
    if not (sample := stored.under("band")):
        return
    order = np.argsort(sample["std"])
    half, size = BAND_WIDTH * sample["std"][order], np.abs(sample["error"][order])
    rank, missed = np.linspace(0.0, 100.0, len(half)), size > half
    figure, (ax,) = panels(1, height=2.4)
    dots(ax, rank[~missed], size[~missed], BLUE, "inside the band", zoom=1.5)
    dots(ax, rank[missed], size[missed], RED, "outside the band")
    ax.plot(rank, half, color=INK, label="edge of the 95% band")
    if (half > 0).any():
        log_axis(ax, "y")
    ax.set(
        title="Absolute price error and the GP's band", xlabel="test points in order of the band's width (%)"
    )
    yield (
        "band",
        figure,
        "Each point's error beside the width of its band. An honest band leaves out one point in twenty.",
    )


def losses(stored: Stored) -> Iterator[Drawing]:
    history = stored.history
    titles = {"loss": "Training loss", "validation_rmse": "RMSE on the fit's own validation split"}
    drawn = {key: known for key in titles if (known := np.abs(history[key]) < HUGE).sum() > 1}
    if not drawn:
        return
    figure, axes = panels(len(drawn))
    for ax, (key, known) in zip(axes, drawn.items(), strict=True):
        ax.plot(history["step"][known], history[key][known])
        if (history[key][known] > 0).all():
            log_axis(ax, "y")
        ax.set(title=titles[key], xlabel="step")
    yield "loss", figure, "The course of the fit. No test point had any part in it."


def write_report(folder: Path, run_folder: Path | None = None) -> None:
    """Write `report.html` and `figures/` in `folder`, from its validation and its run's files."""
    stored = Stored.read(folder, run_folder or folder)
    pictures = {}
    with chart_style(), np.errstate(all="ignore"):
        for name, figure, caption in _drawings(stored):
            legend(figure)
            pictures[name] = save(figure, folder, name, caption)
    write_page(
        folder / REPORT,
        "run.html.jinja",
        m=stored.metrics,
        surrogate=stored.surrogate,
        config=stored.config,
        environment=stored.environment,
        pictures=pictures,
    )


def _drawings(stored: Stored) -> Iterator[Drawing]:
    if stored.metrics["slices"]["one_input"]:
        yield from one_input.curves(stored)
    else:
        yield from many_inputs.sensitivity(stored)
        yield from many_inputs.errors_by_input(stored)
        yield from many_inputs.slices(stored)
    yield from one_input.components(stored)
    yield from around(stored)
    yield from distribution(stored)
    yield from band(stored)
    yield from losses(stored)


def write_outputs_report(folder: Path, metrics: Mapping[str, Any], parts: Mapping[str, Evaluation]) -> None:
    """Each of the `parts` has its own report already."""

    def body(name: str, part: Evaluation) -> Markup:
        # Our own page, in which all of a user's text is escaped. Its anchors get the output's name.
        text = part.report_path.read_text(encoding="utf-8").partition("<main>")[2].partition("</main>")[0]
        return Markup(text.replace(' id="', f' id="{name}-').replace(' href="#', f' href="#{name}-'))

    bodies = {name: body(name, part) for name, part in parts.items()}
    write_page(folder / REPORT, "outputs.html.jinja", m=metrics, bodies=bodies)
