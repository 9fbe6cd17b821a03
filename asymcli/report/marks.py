"""Marks that several figures share, so that each means the same everywhere."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from asymcli.core.box import Column
from asymcli.report.charts import BLUE, GREEN, GREY, PINK, RED
from asymcli.system.tensors import Arrays
from asymcli.validation.uncertainty import BAND_WIDTH

Drawing = tuple[str, Figure, str]
"""A figure with its file's name before it and its caption after it."""

REGION_MARKS = (("test points", BLUE), ("past the training range", GREEN), ("outside the domain", PINK))
HUGE = 1e150  # matplotlib cannot lay out an axis near overflow, where an extrapolation may end up


def drawable(values: Column) -> Column:
    return np.where(np.abs(values) < HUGE, values, np.nan)


def dots(ax: Axes, x: Column, y: Column, colour: str, label: str, zoom: float = 1.0) -> None:
    """Many small points, or a few larger ones; nothing, not even a legend entry, if there are none."""
    if shown := np.isfinite(y := drawable(y)).sum():
        size, alpha = (1.6, 0.45) if shown > 300 else (3.2, 0.8)
        ax.plot(x, y, "o", color=colour, label=label, markeredgewidth=0, markersize=size * zoom, alpha=alpha)


def dots_by_region(ax: Axes, x: Column, y: Column, region: np.ndarray) -> None:
    for code, (label, colour) in enumerate(REGION_MARKS):
        dots(ax, x[region == code], y[region == code], colour, label)


def surrogate_line(ax: Axes, cut: Arrays, quantity: str) -> None:
    """The surrogate along a slice: dotted where it would refuse to price, and with a GP's band."""
    x, y, inside = cut["x"], drawable(cut[f"surrogate/{quantity}"]), cut["in_domain"]
    if not inside.all():
        ax.plot(x, y, ":", color=BLUE, label="surrogate, outside its domain")
    ax.plot(x, np.where(inside, y, np.nan), color=BLUE, label="surrogate")
    if quantity == "price" and "surrogate/std" in cut:
        half = BAND_WIDTH * cut["surrogate/std"]
        ax.fill_between(x, y - half, y + half, color=BLUE, alpha=0.18, linewidth=0, label="95% band")


def reference_line(ax: Axes, x: Column, y: Column) -> None:
    """A pale, broad stroke, which stays in sight under a surrogate that matches it; dots if they are few."""
    known = np.isfinite(y)
    if known.sum() < 30:
        dots(ax, x, y, RED, "reference", zoom=1.4)
    else:
        order = np.argsort(x[known])
        ax.plot(x[known][order], y[known][order], color=RED, alpha=0.4, linewidth=4, label="reference")


def shade_untrained(ax: Axes, x: Column, trained: tuple[float, float]) -> None:
    for start, end in ((x.min(), trained[0]), (trained[1], x.max())):
        if end - start > 0.01 * (trained[1] - trained[0]):
            ax.axvspan(start, end, color=GREY, alpha=0.09, linewidth=0, label="not trained here")
