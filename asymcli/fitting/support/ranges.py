"""The ranges that labels support, and the part of them that the test points cover."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from asymcli import threads
from asymcli.core.box import Box, tied
from asymcli.fitting.coordinates import sample_of
from asymcli.labels.dataset import Dataset
from asymcli.models.domain import Cloud, Constraint, Domain, Hole, outside_of, where_category
from asymcli.models.model import Model

_MARGIN = 0.01  # of a file's range: how far past its rows it is served
_CLOUD_MARGIN = 1.25  # over the farthest row's distance: enough to reach the corners of an evenly filled box
_MISSED_ROWS = 16.0  # test rows that a stretch should have held, for its lack of them to be no chance


def _with_margin(low: float, high: float) -> tuple[float, float]:
    """A little wider, but never across zero, which is where most inputs stop making sense."""
    margin = _MARGIN * (high - low)
    lowest, highest = 0.0 if low >= 0 else -np.inf, 0.0 if high <= 0 else np.inf
    return max(low - margin, lowest), min(high + margin, highest)


def _cloud(labels: Dataset, names: tuple[str, ...]) -> Cloud:
    sample = sample_of(labels)
    rows = np.stack([sample.inputs[name] for name in names])
    scales = np.array([np.ptp(labels.inputs[name]) or 1.0 for name in names])
    variances, axes = np.linalg.eigh(np.cov(rows / scales[:, None], bias=True))
    # Along an exact dependence between inputs, only rounding is allowed.
    whitening = (axes / np.sqrt(np.maximum(variances, 1e-16))).T / scales
    cloud = Cloud(names, rows.mean(axis=1, keepdims=True), whitening, 0.0)
    blocks = map(labels.take, threads.blocks(len(labels), 8192))
    farthest = max(cloud.distance(block.inputs).max() for block in blocks)
    return replace(cloud, radius=_CLOUD_MARGIN * float(farthest))


def _narrower(labels: Dataset, trained: dict[str, tuple[float, float]]) -> Iterator[Hole]:
    """Holes where a category's rows cover less of a range, as out-of-the-money puts and calls do."""
    for category, levels in labels.categories.items():
        for code in range(len(levels)):
            rows = labels.inputs[category] == code
            for name, (low, high) in trained.items():
                values = labels.inputs[name][rows]
                # Few rows fall short of the ends by chance.
                margin = np.ptp(values) * max(_MARGIN, min(4.0 / len(values), 0.25))
                ends = float(values.min() - margin), float(values.max() + margin)
                if max(ends[0] - low, high - ends[1]) > 0.1 * (high - low):
                    yield from outside_of(category, code, name, *ends, (low, high))


def domain_of(labels: Dataset, box: Box | None) -> Domain:
    """The box that was sampled or, for a file, the region that its rows cover."""
    categories = {name: tuple(levels) for name, levels in labels.categories.items()}
    if box is not None:
        return replace(Domain.of(box), fixed=dict(labels.fixed), categories=categories)
    trained = {n: (float(c.min()), float(c.max())) for n, c in labels.inputs.items() if n not in categories}
    allowed = {name: _with_margin(*ends) for name, ends in trained.items()}
    cloud = [_cloud(labels, tuple(trained))] if len(trained) > 1 else []
    constraints: tuple[Constraint, ...] = (*_narrower(labels, trained), *cloud)
    return Domain(trained, dict(allowed), dict(labels.fixed), categories, constraints)


def positive(labels: Dataset, box: Box | None) -> frozenset[str]:
    """The inputs that stay above zero. Rows that were drawn from zero up fall a little short of it."""
    if box is not None:
        return frozenset(name for name, (low, _) in box.sampled.items() if low > 0)
    share = max(_MARGIN, 4.0 / len(labels))
    return frozenset(name for name in labels.numeric if (x := labels.inputs[name]).min() > share * np.ptp(x))


def tested_part(model: Model, train: Dataset, test: Dataset, edges: Dataset | None) -> Domain:
    """The domain less the ends of ranges, and the values of categories, that have no test points."""
    domain, test = model.domain, test.joined(edges) if edges else test
    tested = model.rescaled(domain.fixed | test.point)[0]
    allowed = dict(domain.allowed)
    for name, (start, end) in domain.trained.items():
        if name in tied(domain.bands):
            continue  # a cloud is always tested whole, but its edges need not reach each range's ends
        low, high, own = float(np.min(tested[name])), float(np.max(tested[name])), train.inputs[name]
        # Faces mark the very ends of a test box, where rows fall short of them by chance.
        fewest = 0.0 if edges else _MISSED_ROWS / len(test)
        lacks_low, lacks_high = (np.mean(beyond) > fewest for beyond in (own < low, own > high))
        allowed[name] = (
            low if lacks_low and low > start else allowed[name][0],
            high if lacks_high and high < end else allowed[name][1],
        )
    untested = [
        Hole(where_category(name, code))
        for name, values in domain.categories.items()
        for code in range(len(values))
        if code not in test.inputs[name]
    ]
    return replace(domain, allowed=allowed).constrained(*untested)
