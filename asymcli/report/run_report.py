"""The report of a run or of one of its evaluations: its figures and its page, all from the stored files."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, cast

import numpy as np
from markupsafe import Markup
from matplotlib.axes import Axes

from asymcli.core.box import Column
from asymcli.core.metrics import Metrics
from asymcli.core.names import stem
from asymcli.core.streams import Stream, generator
from asymcli.core.wording import number
from asymcli.report import charts
from asymcli.report.charts import BLUE, GREY, HUGE, RED, Drawing, dots, log_axis, panels, short
from asymcli.report.page import write_page
from asymcli.runs import Evaluation
from asymcli.runs import run as files
from asymcli.runs.writing import read_history
from asymcli.serving.surrogate import Surrogate
from asymcli.system.tensors import Arrays, read_tensors
from asymcli.validation.descriptions import BAND_WIDTH

_ROUNDING = 1e-15

_MOST_PANELS, _MOST_BARS = 12, 16
_BINS, _FEWEST_IN_BIN = 16, 25
_DECADES = 6  # drawn below the largest error: exact zeros would otherwise squash the rest
_MOST_LEVELS = 12  # of a category, to name on an axis

_LIMIT_STYLES = {"p99": ":", "max": "--"}


@dataclass(frozen=True)
class Stored:
    """All that a report shows, read back from a run's files."""

    metrics: Metrics
    arrays: Arrays
    surrogate: Surrogate
    history: dict[str, Column]
    config: str
    environment: dict[str, Any]

    @classmethod
    def read(cls, folder: Path, run_folder: Path) -> "Stored":
        return cls(
            metrics=cast(Metrics, files.read_record(folder / files.METRICS)),
            arrays=read_tensors(folder / files.VALIDATION)[0],
            surrogate=Surrogate.load(run_folder / files.MODEL),
            history=read_history(run_folder),
            config=(run_folder / files.CONFIG).read_text(encoding="utf-8"),
            environment=files.read_record(run_folder / files.ENVIRONMENT),
        )

    def under(self, prefix: str) -> Arrays:
        """The arrays whose names start with `prefix/`, by the rest of the name."""
        start = prefix + "/"
        return {key.removeprefix(start): each for key, each in self.arrays.items() if key.startswith(start)}


def _curves(stored: Stored) -> Iterator[Drawing]:
    """For one input, the price and its derivatives beside the reference, and their differences."""
    (name,) = stored.surrogate.inputs
    titles = {"price": "Price", f"d_{name}": "First derivative", f"d2_{name}": "Second derivative"}
    cut, test, train = stored.under(f"slice/{name}"), stored.under("test"), stored.under("train")
    x, trained = cut["x"], stored.surrogate.ranges[name]
    exact = stored.metrics["noise"] is None and "reference/price" in cut

    def frame(ax: Axes, title: str) -> None:
        charts.shade_untrained(ax, x, trained)
        ax.set(title=title, xlabel=short(name))

    figure, axes = panels(3, height=2.5)
    for ax, (quantity, title) in zip(axes, titles.items(), strict=True):
        if quantity in train:
            dots(ax, train["x"], train[quantity], GREY, "some training labels")
        if f"reference/{quantity}" in cut:
            charts.reference_line(ax, x, cut[f"reference/{quantity}"])
        elif exact and f"reference/{quantity}" in test:
            charts.reference_line(ax, test[f"input/{name}"], test[f"reference/{quantity}"])
        elif f"reference/{quantity}" in test:
            dots(ax, test[f"input/{name}"], test[f"reference/{quantity}"], RED, "reference")
        charts.surrogate_line(ax, cut, quantity)
        frame(ax, title)
    yield "fit", figure, "The surrogate and its derivatives against the reference, past the training range."

    scored = [quantity for quantity in titles if f"error/{quantity}" in test]
    size = charts.drawable(np.abs(cut["surrogate/price"] - cut.get("reference/price", np.nan)))
    known = np.isfinite(size)
    beyond = bool((known & ((x < trained[0]) | (x > trained[1]))).any())
    figure, axes = panels(len(scored) + beyond, height=1.9)
    for ax, quantity in zip(axes, scored, strict=False):
        ax.axhline(0.0, color=GREY, linewidth=0.7)
        charts.dots_by_region(ax, test[f"input/{name}"], test[f"error/{quantity}"], test["region"])
        ax.set(title=f"{titles[quantity]}: surrogate − reference", xlabel=short(name))
    caption = "Differences to the reference at the test points."
    if beyond:
        # Below the rounding of a typical price, an error's size means nothing.
        floor = _ROUNDING * (stored.metrics["details"]["price"]["size"] or 1.0)
        axes[-1].plot(x[known], np.maximum(size[known], floor), linewidth=1)
        log_axis(axes[-1], "y")
        frame(axes[-1], "Absolute price error, past the range too")
        caption += " The last panel goes past the training range, and the verdict does not use it."
    yield "differences", figure, caption


def _components(stored: Stored) -> Iterator[Drawing]:
    """The two parts of an asymptotic model, along its axis."""
    axis = stored.surrogate.axis
    if axis is None or "surrogate/asymptote" not in (cut := stored.under(f"slice/{axis}")):
        return
    figure, (whole, network) = panels(2)
    charts.surrogate_line(whole, cut, "price")
    whole.plot(cut["x"], cut["surrogate/asymptote"], "--", color=RED, label="asymptotic component")
    network.plot(cut["x"], cut["surrogate/network"], color=charts.GREEN, label="network component")
    for ax, title in ((whole, "Price and its asymptotic component"), (network, "Network component")):
        charts.shade_untrained(ax, cut["x"], stored.surrogate.ranges[axis])
        ax.set(title=title, xlabel=short(axis))
    yield "components", figure, "The price is an asymptotic component plus the network's, which dies away."


def _sensitivity(stored: Stored) -> Iterator[Drawing]:
    """Bars for the inputs that matter most. Numbered inputs are summed if there are too many to name."""
    indices = stored.metrics.get("sensitivity")
    if not indices:
        return
    groups: dict[str, list[str]] = {}
    for name in indices:
        groups.setdefault((len(indices) > _MOST_BARS and stem(name)) or name, []).append(name)
    views = {"Which inputs matter": {name: [name] for name in indices}}
    if 1 < len(groups) < len(indices):
        views["Summed over numbered inputs"] = {
            f"{key} ({len(names)})" if names[1:] else names[0]: names for key, names in groups.items()
        }
    figure, axes = panels(len(views), height=0.4 + 0.19 * min(len(indices), _MOST_BARS))
    for ax, (title, view) in zip(axes, views.items(), strict=True):
        sums = {
            key: [sum(indices[n][kind] for n in names) for kind in ("total", "first")]
            for key, names in view.items()
        }
        shown = sorted(sums, key=lambda key: -sums[key][0])[:_MOST_BARS]
        totals, firsts = np.transpose([sums[key] for key in shown])
        ax.barh(range(len(shown)), totals, color=charts.SKY, label="with its interactions (total index)")
        ax.barh(range(len(shown)), firsts, color=BLUE, label="alone (first-order index)")
        ax.set_yticks(range(len(shown)), [short(key, 13) for key in shown])
        ax.set(title=title, xlabel="share of the price's variance", ylim=(len(shown) - 0.5, -0.5))
        ax.grid(False, axis="y")
    caption = "Sobol indices of the surrogate, with each input uniform over its range."
    if rest := [each["total"] for each in indices.values()][_MOST_BARS:]:
        caption += f" None of the other {len(rest)} inputs has a total index above {rest[0]:.2g}."
    yield "sensitivity", figure, caption


def _errors_by_input(stored: Stored) -> Iterator[Drawing]:
    test, edges, inputs = stored.under("test"), stored.under("edges"), stored.surrogate.inputs
    size = np.abs(test["error/price"])
    categories = stored.surrogate.categories
    means = {name: _binned(test[f"input/{name}"], size, name in categories) for name in inputs}
    telling = sorted(inputs, key=lambda name: -np.nan_to_num(np.std(means[name][1])))[:_MOST_PANELS]
    names = [name for name in inputs if name in telling]
    sizes = np.append(size, np.abs(edges.get("error/price", [])))
    positive = sizes[(sizes > 0) & (sizes < HUGE)]

    figure, axes = panels(len(names), height=1.7 if len(names) > 3 else 2.3)
    for ax, name in zip(axes, names, strict=True):
        x = test[f"input/{name}"]
        if name in categories:
            x = x + generator(Stream.JITTER).uniform(-0.3, 0.3, len(x))
            if len(levels := categories[name]) <= _MOST_LEVELS:
                ax.set_xticks(range(len(levels)), [short(level, 36 // len(levels)) for level in levels])
        if edges:
            dots(ax, edges[f"input/{name}"], np.abs(edges["error/price"]), charts.ORANGE, "faces and corners")
        charts.dots_by_region(ax, x, size, test["region"])
        ax.plot(
            *means[name], "_" if name in categories else "-", color=charts.INK, markersize=14, label="mean"
        )
        ax.set_xlabel(short(name))
        if len(positive):
            lowest = max(np.quantile(positive, 0.02), positive.max() / 10**_DECADES)
            ax.set_ylim(lowest / 2, positive.max() * 2)
            log_axis(ax, "y")
    axes[0].set_title("Absolute price error")
    caption = "Absolute price error against each input, for a sample of test points and the worst ones."
    if len(names) < len(inputs):
        caption += f" These are the {len(names)} of {len(inputs)} inputs along which it varies most."
    yield "errors", figure, caption


def _binned(x: Column, size: Column, is_category: bool) -> tuple[Column, Column]:
    """The mean input and the mean error in each level, or in bins of equal count."""
    if is_category:
        groups = [np.flatnonzero(x == code) for code in np.unique(x)]
    else:
        groups = np.array_split(np.argsort(x), int(np.clip(len(x) // _FEWEST_IN_BIN, 1, _BINS)))
    return np.array([x[rows].mean() for rows in groups]), np.array([size[rows].mean() for rows in groups])


def _slices(stored: Stored) -> Iterator[Drawing]:
    names, through = stored.metrics["slices"]["inputs"], stored.metrics["slices"]["through"]
    if not names:
        return
    figure, axes = panels(len(names), height=1.7 if len(names) > 3 else 2.3)
    for ax, name in zip(axes, names, strict=True):
        cut = stored.under(f"slice/{name}")
        if "reference/price" in cut:
            charts.reference_line(ax, cut["x"], cut["reference/price"])
        charts.surrogate_line(ax, cut, "price")
        charts.shade_untrained(ax, cut["x"], stored.surrogate.ranges[name])
        ax.set_xlabel(short(name))
    axes[0].set_title("Price")
    point = ", ".join(f"{name} {number(value, 4)}" for name, value in list(through.items())[:_MOST_PANELS])
    more = ", …" if len(through) > _MOST_PANELS else ""
    yield "slices", figure, f"The price along one input at a time, with the others held at {point}{more}."


def _around(stored: Stored) -> Iterator[Drawing]:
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


def _distribution(stored: Stored) -> Iterator[Drawing]:
    errors = stored.arrays["test/error/price"]
    errors = errors[np.abs(errors) < HUGE]
    if not errors.any():
        return
    figure, (bulk, tail) = panels(2)
    reach = np.quantile(np.abs(errors), 0.99) or np.abs(errors).max()
    counts, ends = np.histogram(errors, bins=int(np.clip(len(errors) // 10, 9, 61)), range=(-reach, reach))
    bulk.stairs(counts / len(errors), ends, fill=True, color=BLUE, alpha=0.8)
    bulk.set(title="The central 99% of errors", xlabel="surrogate − reference", ylabel="share of points")

    for prefix, label, colour in (
        ("test", "test points", BLUE),
        ("edges", "faces and corners", charts.ORANGE),
    ):
        curve = stored.under(f"{prefix}/exceedance")
        if curve and (shown := (curve["error"] > reach * 1e-3) & (curve["error"] < HUGE)).any():
            tail.plot(curve["error"][shown], curve["share"][shown], ".-", color=colour, label=label, ms=2)
    for line in stored.metrics["verdict"]:
        if line["name"] in _LIMIT_STYLES:
            style = _LIMIT_STYLES[line["name"]]
            tail.axvline(line["limit"], color=RED, linestyle=style, label=f"limit on {line['name']}")
    if noise := stored.metrics["noise"]:
        tail.axvline(noise["rmse"], color=GREY, linestyle="--", label="test labels' noise")
    log_axis(tail, "x")
    log_axis(tail, "y")
    tail.set(title="The tail", xlabel="absolute error", ylabel="share with a larger error")
    yield "distribution", figure, "The price's errors. Each curve on the right ends at its worst point."


def _band(stored: Stored) -> Iterator[Drawing]:
    if not (sample := stored.under("band")):
        return
    order = np.argsort(sample["std"])
    half, size = BAND_WIDTH * sample["std"][order], np.abs(sample["error"][order])
    rank, missed = np.linspace(0.0, 100.0, len(half)), size > half
    figure, (ax,) = panels(1, height=2.4)
    dots(ax, rank[~missed], size[~missed], BLUE, "inside the band", zoom=1.5)
    dots(ax, rank[missed], size[missed], RED, "outside the band")
    ax.plot(rank, half, color=charts.INK, label="edge of the 95% band")
    if (half > 0).any():
        log_axis(ax, "y")
    ax.set(title="Absolute price error and the GP's band", xlabel="test points, by the band's width (%)")
    yield "band", figure, "Each point's error against its band. A true 95% band misses one point in twenty."


def _losses(stored: Stored) -> Iterator[Drawing]:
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
    fit = "the best fit in the blend" if stored.metrics["model"] == "blend" else "the fit"
    yield "loss", figure, f"The progress of {fit}. No test point had any part in it."


def write_report(folder: Path, run_folder: Path | None = None) -> None:
    """Write `report.html` and `figures/` in `folder`, from its validation and its run's files."""
    stored, pictures = Stored.read(folder, run_folder or folder), {}
    first = [_curves] if stored.metrics["slices"]["one_input"] else [_sensitivity, _errors_by_input, _slices]
    with charts.chart_style(), np.errstate(all="ignore"):
        for draw in (*first, _components, _around, _distribution, _band, _losses):
            for name, figure, caption in draw(stored):
                charts.legend(figure)
                pictures[name] = charts.save(figure, folder, name, caption)
    write_page(folder / files.REPORT, "run.html.jinja", m=stored.metrics, pictures=pictures, **vars(stored))


def write_outputs_report(folder: Path, metrics: Metrics, parts: Mapping[str, Evaluation]) -> None:
    """Write one page that joins the reports of the `parts`, which are a run's outputs."""

    def body(name: str, part: Evaluation) -> Markup:
        # Our own page, in which all of a user's text is escaped. Its anchors get the output's name.
        text = part.report_path.read_text(encoding="utf-8").partition("<main>")[2].partition("</main>")[0]
        return Markup(text.replace(' id="', f' id="{name}-').replace(' href="#', f' href="#{name}-'))

    bodies = {name: body(name, part) for name, part in parts.items()}
    write_page(folder / files.REPORT, "outputs.html.jinja", m=metrics, bodies=bodies)
