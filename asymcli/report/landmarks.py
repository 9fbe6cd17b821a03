"""The error around each level and date."""

from collections.abc import Iterator

import numpy as np

from asymcli.report.charts import BLUE, GREY, log_axis, panels
from asymcli.report.marks import Drawing, dots
from asymcli.report.stored import Stored

_MOST_PANELS = 12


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
