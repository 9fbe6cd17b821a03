"""Prices that a failed pricer left in a file, and the range that drops them."""

from collections.abc import Callable

import numpy as np

from asymcli.core.errors import InputError
from asymcli.labels.dataset import Dataset

# Honest heavy tails, such as single-path payoffs, reach about 16.
EXPLODED = 100


def check_no_totals(source: str, labels: Dataset) -> None:
    """Refuse a last row that is the sum of the others, as a spreadsheet's often is."""
    assert labels.rows is not None
    columns = labels.price, *labels.inputs.values()
    sums = [c[-1] and np.isclose(c[-1] / len(c), (c[:-1] / len(c)).sum(), 1e-4, 0) for c in columns]
    if len(labels) > 8 and sums[0] and any(sums[1:]):
        raise InputError(f"{source}, row {labels.rows[-1]}: it holds the totals of the rows above. Delete it")


def check_not_exploded(source: str, column: str, labels: Dataset) -> None:
    """Refuse prices that are far larger than nine in ten of them, as a failed pricer leaves."""
    size = np.abs(labels.price)
    if not size.any():
        return
    usual = np.quantile(size[size > 0], 0.9, method="lower")
    exploded = size / EXPLODED > usual
    if not exploded.any():
        return
    worst = labels.take(np.argsort(-size, kind="stable")[: min(exploded.sum(), 5)])
    assert worst.rows is not None
    named = ", ".join(f"row {row} ({price:.3g})" for row, price in zip(worst.rows, worst.price, strict=True))
    raise InputError(
        f"{source}, column '{column}': {exploded.sum():,} of {len(labels):,} prices look exploded, at over "
        f"{EXPLODED} times the {usual:.3g} that nine in ten stay within. The largest: {named}."
        f"{where(labels, exploded)} Mend them, or set data.price_range to the [low, high] that a true "
        "price can take: rows outside it are dropped, and those inside are trusted"
    )


def within_range(
    source: str, labels: Dataset, ends: tuple[float, float], note: Callable[[str], None]
) -> Dataset:
    """The rows whose price lies between the `ends`. Any others get a `note`."""
    assert labels.rows is not None
    outside = (labels.price < ends[0]) | (labels.price > ends[1])
    named = f"data.price_range [{ends[0]:g}, {ends[1]:g}]"
    if outside.all():
        raise InputError(f"{source}: every price is outside {named}")
    if not outside.any():
        return labels
    rows = ", ".join(map(str, labels.rows[outside][:5])) + (", …" if outside.sum() > 5 else "")
    dropped = f"dropped {outside.sum():,} of {len(labels):,} rows with a price outside {named} (rows {rows})"
    note(f"{source}: {dropped}.{where(labels, outside)}")
    return labels.take(~outside)


def where(labels: Dataset, chosen: np.ndarray) -> str:
    """A sentence on the inputs that set the chosen rows apart most."""
    places = []
    for name, column in labels.inputs.items():
        if name in labels.categories:
            code = np.bincount(column[chosen].astype(int)).argmax()
            inside, text = column == code, f"{name} {labels.categories[name][code]!r}"
        else:
            low, high = np.quantile(column[chosen], [0.05, 0.95], method="nearest")
            inside = (column >= low) & (column <= high)
            text = f"{name} in [{low:.3g}, {high:.3g}] (of [{column.min():.3g}, {column.max():.3g}])"
        places.append((inside[chosen].mean() - inside.mean(), text))
    telling = [text for excess, text in sorted(places, reverse=True)[:3] if excess > 0.15]
    return f" Most lie at {' and '.join(telling)}." if telling else " They lie all over the inputs' ranges."
