"""Figures for a surrogate of several inputs: which of them matter, the error against each, and slices."""

from collections.abc import Iterator

import numpy as np
from matplotlib.axes import Axes

from asymcli.core.box import Column
from asymcli.core.names import stem
from asymcli.core.wording import number
from asymcli.report.charts import (
    BLUE,
    HUGE,
    INK,
    ORANGE,
    SKY,
    Drawing,
    dots,
    dots_by_region,
    log_axis,
    panels,
    reference_line,
    shade_untrained,
    short,
    surrogate_line,
)
from asymcli.report.stored import Stored

MOST_PANELS, MOST_BARS = 12, 16
BINS, FEWEST_IN_BIN = 16, 25
DECADES = 6  # drawn below the largest error: exact zeros would otherwise squash the rest
MOST_LEVELS = 12  # of a category, to name on an axis


def sensitivity(stored: Stored) -> Iterator[Drawing]:
    """Bars for the inputs that matter most. Numbered inputs are summed if there are too many to name."""
    indices = stored.metrics.get("sensitivity")
    if not indices:
        return
    groups: dict[str, list[str]] = {}
    for name in indices:
        groups.setdefault((len(indices) > MOST_BARS and stem(name)) or name, []).append(name)
    views = {"Which inputs matter": {name: [name] for name in indices}}
    if 1 < len(groups) < len(indices):
        views["Summed over numbered inputs"] = {
            f"{key} ({len(names)})" if names[1:] else names[0]: names for key, names in groups.items()
        }
    figure, axes = panels(len(views), height=0.4 + 0.19 * min(len(indices), MOST_BARS))
    for ax, (title, view) in zip(axes, views.items(), strict=True):
        sums = {
            key: [sum(indices[n][kind] for n in names) for kind in ("total", "first")]
            for key, names in view.items()
        }
        shown = sorted(sums, key=lambda key: -sums[key][0])[:MOST_BARS]
        totals, firsts = np.transpose([sums[key] for key in shown])
        ax.barh(range(len(shown)), totals, color=SKY, label="with its interactions (total index)")
        ax.barh(range(len(shown)), firsts, color=BLUE, label="alone (first-order index)")
        ax.set_yticks(range(len(shown)), [short(key, 13) for key in shown])
        ax.set(title=title, xlabel="share of the price's variance", ylim=(len(shown) - 0.5, -0.5))
        ax.grid(False, axis="y")
    caption = "Sobol indices of the surrogate, with each input uniform over its range."
    if rest := [each["total"] for each in indices.values()][MOST_BARS:]:
        caption += f" None of the other {len(rest)} inputs has a total index above {rest[0]:.2g}."
    yield "sensitivity", figure, caption


def errors_by_input(stored: Stored) -> Iterator[Drawing]:
    test, edges, inputs = stored.under("test"), stored.under("edges"), stored.surrogate.inputs
    size = np.abs(test["error/price"])
    categories = stored.surrogate.categories
    means = {name: _binned(test[f"input/{name}"], size, name in categories) for name in inputs}
    telling = sorted(inputs, key=lambda name: -np.nan_to_num(np.std(means[name][1])))[:MOST_PANELS]
    names = [name for name in inputs if name in telling]
    sizes = np.append(size, np.abs(edges.get("error/price", [])))
    positive = sizes[(sizes > 0) & (sizes < HUGE)]

    figure, axes = panels(len(names), height=1.7 if len(names) > 3 else 2.3)
    for ax, name in zip(axes, names, strict=True):
        x = test[f"input/{name}"]
        if name in categories:
            x = x + np.random.default_rng(0).uniform(-0.3, 0.3, len(x))
            _name_levels(ax, categories[name])
        if edges:
            dots(ax, edges[f"input/{name}"], np.abs(edges["error/price"]), ORANGE, "faces and corners")
        dots_by_region(ax, x, size, test["region"])
        ax.plot(*means[name], "_" if name in categories else "-", color=INK, markersize=14, label="mean")
        ax.set_xlabel(short(name))
        if len(positive):
            ax.set_ylim(
                max(np.quantile(positive, 0.02), positive.max() / 10**DECADES) / 2, positive.max() * 2
            )
            log_axis(ax, "y")
    axes[0].set_title("Absolute price error")
    caption = (
        "Absolute price error against each input, for a sample of the test points and the worst of them."
    )
    if len(names) < len(inputs):
        caption += f" These are the {len(names)} of {len(inputs)} inputs along which it varies most."
    yield "errors", figure, caption


def _binned(x: Column, size: Column, is_category: bool) -> tuple[Column, Column]:
    """The mean input and the mean error in each level, or in bins of equal count."""
    if is_category:
        groups = [np.flatnonzero(x == code) for code in np.unique(x)]
    else:
        groups = np.array_split(np.argsort(x), int(np.clip(len(x) // FEWEST_IN_BIN, 1, BINS)))
    return np.array([x[rows].mean() for rows in groups]), np.array([size[rows].mean() for rows in groups])


def _name_levels(ax: Axes, levels: list[str]) -> None:
    if len(levels) <= MOST_LEVELS:
        room = 36 // len(levels)
        ax.set_xticks(range(len(levels)), [short(level, room) for level in levels])


def slices(stored: Stored) -> Iterator[Drawing]:
    names, through = stored.metrics["slices"]["inputs"], stored.metrics["slices"]["through"]
    if not names:
        return
    figure, axes = panels(len(names), height=1.7 if len(names) > 3 else 2.3)
    for ax, name in zip(axes, names, strict=True):
        cut = stored.under(f"slice/{name}")
        if "reference/price" in cut:
            reference_line(ax, cut["x"], cut["reference/price"])
        surrogate_line(ax, cut, "price")
        shade_untrained(ax, cut["x"], stored.surrogate.ranges[name])
        ax.set_xlabel(short(name))
    axes[0].set_title("Price")
    point = ", ".join(f"{name} {number(value, 4)}" for name, value in list(through.items())[:MOST_PANELS])
    more = ", …" if len(through) > MOST_PANELS else ""
    yield "slices", figure, f"The price along one input at a time, with the others held at {point}{more}."
