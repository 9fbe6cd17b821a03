"""The asymptotic-network paper's figures, for a surrogate of one input: fit, differences and components."""

from collections.abc import Iterator

import numpy as np
from matplotlib.axes import Axes

from asymcli.core.names import greek_names
from asymcli.report.charts import (
    GREEN,
    GREY,
    RED,
    Drawing,
    dots,
    dots_by_region,
    drawable,
    log_axis,
    panels,
    reference_line,
    shade_untrained,
    short,
    surrogate_line,
)
from asymcli.report.stored import Stored

ROUNDING = 1e-15


def curves(stored: Stored) -> Iterator[Drawing]:
    (name,) = stored.surrogate.inputs
    titles = dict(
        zip(greek_names([name], range(3)), ("Price", "First derivative", "Second derivative"), strict=True)
    )
    cut, test, train = stored.under(f"slice/{name}"), stored.under("test"), stored.under("train")
    x, trained = cut["x"], stored.surrogate.ranges[name]
    exact = stored.metrics["noise"] is None and "reference/price" in cut

    def frame(ax: Axes, title: str) -> None:
        shade_untrained(ax, x, trained)
        ax.set(title=title, xlabel=short(name))

    figure, axes = panels(3, height=2.5)
    for ax, (quantity, title) in zip(axes, titles.items(), strict=True):
        if quantity in train:
            dots(ax, train["x"], train[quantity], GREY, "some training labels")
        if f"reference/{quantity}" in cut:
            reference_line(ax, x, cut[f"reference/{quantity}"])
        elif exact and f"reference/{quantity}" in test:
            reference_line(ax, test[f"input/{name}"], test[f"reference/{quantity}"])
        elif f"reference/{quantity}" in test:
            dots(ax, test[f"input/{name}"], test[f"reference/{quantity}"], RED, "reference")
        surrogate_line(ax, cut, quantity)
        frame(ax, title)
    yield (
        "fit",
        figure,
        "The surrogate and its derivatives against the reference, drawn past the training range.",
    )

    scored = [quantity for quantity in titles if f"error/{quantity}" in test]
    size = drawable(np.abs(cut["surrogate/price"] - cut.get("reference/price", np.nan)))
    known = np.isfinite(size)
    beyond = bool((known & ((x < trained[0]) | (x > trained[1]))).any())
    figure, axes = panels(len(scored) + beyond, height=1.9)
    for ax, quantity in zip(axes, scored, strict=False):
        ax.axhline(0.0, color=GREY, linewidth=0.7)
        dots_by_region(ax, test[f"input/{name}"], test[f"error/{quantity}"], test["region"])
        ax.set(title=f"{titles[quantity]}: surrogate − reference", xlabel=short(name))
    caption = "Differences to the reference at the test points."
    if beyond:
        # Below the rounding of a typical price, an error's size means nothing.
        floor = ROUNDING * (stored.metrics["details"]["price"]["size"] or 1.0)
        axes[-1].plot(x[known], np.maximum(size[known], floor), linewidth=1)
        log_axis(axes[-1], "y")
        frame(axes[-1], "Absolute price error, past the range too")
        caption += (
            " The last panel follows the price's error past the training range; the verdict does not use it."
        )
    yield "differences", figure, caption


def components(stored: Stored) -> Iterator[Drawing]:
    """Along an asymptotic model's axis, whatever the number of inputs."""
    axis = stored.surrogate.axis
    if axis is None or "surrogate/asymptote" not in (cut := stored.under(f"slice/{axis}")):
        return
    figure, (whole, network) = panels(2)
    surrogate_line(whole, cut, "price")
    whole.plot(cut["x"], cut["surrogate/asymptote"], "--", color=RED, label="asymptotic component")
    network.plot(cut["x"], cut["surrogate/network"], color=GREEN, label="network component")
    for ax, title in ((whole, "Price and its asymptotic component"), (network, "Network component")):
        shade_untrained(ax, cut["x"], stored.surrogate.ranges[axis])
        ax.set(title=title, xlabel=short(axis))
    yield (
        "components",
        figure,
        "The price is the sum of an asymptotic component and the network's, which dies away.",
    )
