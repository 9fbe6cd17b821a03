"""The look of every figure, the marks that mean the same in all of them, and their way into a page.

Margins are fixed in inches because matplotlib's layout engines draw each figure twice.
"""

import base64
import io
import math
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.rcsetup import cycler
from matplotlib.ticker import Formatter, LogLocator, MaxNLocator, NullLocator

from asymcli.core.box import Column
from asymcli.system.files import write_atomically
from asymcli.system.tensors import Arrays
from asymcli.validation.descriptions import BAND_WIDTH

# Okabe and Ito's palette, which colour-blind readers can tell apart.
BLUE, RED, GREEN, ORANGE, PINK, SKY = "#0072b2", "#d55e00", "#009e73", "#e69f00", "#cc79a7", "#56b4e9"
COLOURS = BLUE, RED, GREEN, ORANGE, PINK, SKY
GREY, INK = "#6b7280", "#111827"
WIDTH, DOTS_PER_INCH = 10.0, 130

_STYLE: dict[Any, Any] = {
    "text.parse_math": False,  # a dollar sign in a user's name is a dollar sign
    "text.usetex": False,
    "font.size": 9,
    "axes.prop_cycle": cycler(color=COLOURS),
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": "#9ca3af",
    "axes.grid": True,
    "axes.axisbelow": True,
    "axes.titlesize": 9.5,
    "axes.titleweight": "bold",
    "axes.titlelocation": "left",
    "axes.titley": 1.0,
    "grid.color": "#eceef1",
    "xtick.color": "#4b5563",
    "ytick.color": "#4b5563",
    "xtick.labelsize": 8,
    "ytick.labelsize": 8,
    "xtick.major.size": 0,
    "ytick.major.size": 0,
    "lines.linewidth": 1.4,
    "legend.frameon": False,
}


@dataclass(frozen=True)
class Picture:
    """A saved figure, ready for a page to embed."""

    name: str
    caption: str
    source: str  # a data URL


@contextmanager
def chart_style() -> Iterator[None]:
    """Draw and save every figure inside this block."""
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():
        # The font lacks some scripts; the page's own text has the name in full.
        warnings.filterwarnings("ignore", "Glyph .* missing")
        yield


def short(name: str, room: int = 32) -> str:
    """A user's name, cut to fit under a panel."""
    return name if len(name) <= room else name[: room - 1] + "…"


def panels(count: int, columns: int = 3, height: float = 2.1) -> tuple[Figure, list[Axes]]:
    """A page-wide figure of `count` panels, each `height` inches tall, with room for a legend on top."""
    columns = 2 if count == 4 else min(columns, count)
    rows = math.ceil(count / columns)
    left, below, top, right = 0.85, 0.75, 0.6, 0.15
    total = top + rows * (height + below) - 0.2
    figure = Figure(figsize=(WIDTH, total), dpi=DOTS_PER_INCH)
    width = (WIDTH - right) / columns - left
    axes = []
    for row, column in (divmod(index, columns) for index in range(count)):
        x, y = left + column * (width + left), total - top - height - row * (height + below)
        ax = figure.add_axes((x / WIDTH, y / total, width / WIDTH, height / total))
        for axis, ticks in ((ax.xaxis, 4 if columns > 2 else 6), (ax.yaxis, 6)):
            axis.set_major_locator(MaxNLocator(ticks, steps=[1, 2, 5, 10]))
            axis.set_major_formatter(_Ticks())
        # Fixed places spare matplotlib from measuring every tick label.
        ax.xaxis.set_label_coords(0.5, -0.25 / height)
        ax.yaxis.set_label_coords(-0.58 / width, 0.5)
        axes.append(ax)
    return figure, axes


def log_axis(ax: Axes, which: Literal["x", "y"]) -> None:
    """A log scale with plain labels, as matplotlib's own need mathtext. Call it after plotting."""
    axis = getattr(ax, f"{which}axis")
    getattr(ax, f"set_{which}scale")("log", nonpositive="mask")
    low, high = axis.get_view_interval()
    if high < 3 * low:
        axis.set_major_locator(MaxNLocator(4))
    else:
        axis.set_major_locator(LogLocator(subs=(1, 2, 5) if high < 200 * low else (1,), numticks=7))
    axis.set_minor_locator(NullLocator())
    axis.set_major_formatter(_Ticks())


class _Ticks(Formatter):
    """Whole values on every tick, with no offset to overlook, and one notation for each axis."""

    def format_ticks(self, values: list[float]) -> list[str]:
        sizes = [abs(value) for value in values if value]
        if not sizes or (min(sizes) >= 1e-4 and 0.005 <= max(sizes) < 1e6):
            return [f"{value:,.8g}" for value in values]
        parts = [f"{value:.6e}".split("e") for value in values]
        return [f"{float(digits):.7g}" + f"e{int(power)}" * bool(int(power)) for digits, power in parts]


def legend(figure: Figure) -> None:
    """One legend above all panels, with each label once. The figure grows if that takes several rows."""
    pairs = (pair for ax in figure.axes for pair in zip(*ax.get_legend_handles_labels(), strict=True))
    if not (entries := {label[:110]: handle for handle, label in pairs}):
        return
    widths = [8 + len(label) for label in entries]  # in characters, of which a row holds about 160
    columns = len(entries) if sum(widths) <= 160 else max(1, 140 // max(widths))
    height = figure.get_figheight()
    figure.set_figheight(height + 0.2 * (math.ceil(len(entries) / columns) - 1))
    shrink = height / figure.get_figheight()
    for ax in figure.axes:
        left, bottom, width, tall = ax.get_position().bounds
        ax.set_position((left, bottom * shrink, width, tall * shrink))
    for handle in figure.legend(entries.values(), entries, loc="upper right", ncols=columns).legend_handles:
        if isinstance(handle, Line2D) and handle.get_marker() == "o":
            handle.set(markersize=5, alpha=1)


def save(figure: Figure, folder: Path, name: str, caption: str) -> Picture:
    """Write `folder/figures/<name>.png`, and return the same image for a page to embed."""
    image = io.BytesIO()
    figure.savefig(image, format="png", dpi=DOTS_PER_INCH, pil_kwargs={"compress_level": 2})
    (folder / "figures").mkdir(exist_ok=True)
    write_atomically(folder / "figures" / f"{name}.png", image.getvalue())
    return Picture(name, caption, "data:image/png;base64," + base64.b64encode(image.getvalue()).decode())


Drawing = tuple[str, Figure, str]
"""A figure with its file's name before it and its caption after it."""

REGION_MARKS = (("test points", BLUE), ("past the training range", GREEN), ("outside the domain", PINK))
HUGE = 1e150  # matplotlib cannot lay out an axis near overflow, where an extrapolation may end up


def drawable(values: Column) -> Column:
    """The values, with NaN for any that is too large to draw."""
    return np.where(np.abs(values) < HUGE, values, np.nan)


def dots(ax: Axes, x: Column, y: Column, colour: str, label: str, zoom: float = 1.0) -> None:
    """Many small points, or a few larger ones; nothing, not even a legend entry, if there are none."""
    if shown := np.isfinite(y := drawable(y)).sum():
        size, alpha = (1.6, 0.45) if shown > 300 else (3.2, 0.8)
        ax.plot(x, y, "o", color=colour, label=label, markeredgewidth=0, markersize=size * zoom, alpha=alpha)


def dots_by_region(ax: Axes, x: Column, y: Column, region: np.ndarray) -> None:
    """Dots coloured by region, which is an index into `REGION_MARKS`."""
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
    """Shade the parts of a slice that lie outside the training range."""
    for start, end in ((x.min(), trained[0]), (trained[1], x.max())):
        if end - start > 0.01 * (trained[1] - trained[0]):
            ax.axvspan(start, end, color=GREY, alpha=0.09, linewidth=0, label="not trained here")
