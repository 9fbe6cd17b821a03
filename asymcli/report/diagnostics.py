"""Figures for any surrogate: the error's distribution, a GP's band and the loss curves."""

from collections.abc import Iterator

import numpy as np

from asymcli.report.charts import BLUE, GREY, INK, ORANGE, RED, log_axis, panels
from asymcli.report.marks import HUGE, Drawing, dots
from asymcli.report.stored import Stored
from asymcli.validation.uncertainty import BAND_WIDTH

LIMIT_STYLES = {"p99": ":", "max": "--"}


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
