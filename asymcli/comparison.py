"""Runs side by side: where their configs differ, and their errors on the same unseen points."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from asymcli.config.load import load_stored
from asymcli.config.schema import Config
from asymcli.core.box import Box, Column
from asymcli.core.streams import Stream
from asymcli.labels.dataset import Dataset
from asymcli.labels.file.read import fingerprints
from asymcli.labels.labelling import Labeller
from asymcli.labels.sampling import sample
from asymcli.runs import Run
from asymcli.runs.run import CONFIG, LABELS
from asymcli.runs.splits import Splits
from asymcli.serving.surrogate import Surrogate
from asymcli.system.files import changed_files
from asymcli.system.parallel import Workers
from asymcli.validation.evidence import points_at, taken_by
from asymcli.validation.probes import OF_COMPARE

_MOST_CELLS = 4_000_000  # of candidates, where the domains share little of their box


class Incomparable(Exception):
    """No point is fair to all the runs. The message says why."""


@dataclass(frozen=True)
class Entrant:
    run: Run
    config: Config
    surrogate: Surrogate
    splits: Splits

    @classmethod
    def of(cls, run: Run) -> "Entrant":
        return cls(
            run, load_stored(run.path / CONFIG), run.surrogate(force=True), Splits.load(run.path / LABELS)
        )

    def serves(self, labels: Dataset) -> np.ndarray:
        """Which rows are in its domain. A category's code is −1 where the value is unknown to it."""
        known = np.all([labels.inputs[name] >= 0 for name in self.surrogate.categories], axis=0)
        return known & self.surrogate.in_domain(
            taken_by(self.surrogate, points_at(labels, np.arange(len(labels))))
        )

    def has_seen(self, labels: Dataset) -> np.ndarray:
        names = list(self.splits.train.inputs)
        return np.isin(fingerprints(labels, names), fingerprints(self.splits.train, names))

    def settings(self) -> dict[str, Any]:
        """Its config by dotted key, with the start of the hash of each file that its labels came from."""
        data = self.config.as_data()
        if self.config.pricer:
            data["inputs"] = self.surrogate.fixed | data["inputs"]
        if history := self.config.history().sha256:
            data["sampling"] |= {"found": None, "sha256": history[:12]}
        hashes = {Path(path).name: digest[:12] for path, digest in self.splits.hashes.items()}
        return dict(_dotted(data | {"sha256": hashes}))


def differences(entrants: Sequence[Entrant]) -> dict[str, list[Any]]:
    """Each run's value for every key on which they do not all agree; None where it has no such key."""
    settings = [entrant.settings() for entrant in entrants]
    blocks, keys = [*Config.model_fields, "sha256"], [key for each in settings for key in each]
    keys.sort(key=lambda key: blocks.index(key.partition(".")[0]))
    # A measured cost differs from run to run, and is no difference in what was asked for.
    rows = {key: [each.get(key) for each in settings] for key in keys if key != "pricer.cost"}
    return {key: values for key, values in rows.items() if values.count(values[0]) < len(values)}


def _dotted(data: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in data.items():
        if isinstance(value, dict):
            yield from _dotted(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value


def on_fresh_points(
    entrants: Sequence[Entrant], samples: int | None, seed: int, workers: Workers, cache: Path
) -> tuple[list[Dataset], list[str]]:
    """Each run's labels at the same points, and the notes. Runs that share a pricer share its calls."""
    box, count = _shared_box(entrants), samples or min(map(_affordable, entrants))
    columns = _drawn(entrants, box, count, seed)
    greeks = [
        name
        for name in entrants[0].config.test_plan().greeks
        if all(name in each.config.test_plan().greeks for each in entrants)
    ]
    sets, priced = [], {}
    for entrant in entrants:
        pricer = entrant.config.reference_pricer() or entrant.config.pricer
        own_box, points = entrant.config.box(), _own(entrant, columns)
        assert pricer and own_box
        key = pricer.model_dump_json(exclude={"cost"}), *sorted(points.inputs), *sorted(points.fixed.items())
        if key not in priced:
            labeller = Labeller(pricer, own_box, workers, cache)
            priced[key] = labeller.prices(Box({}, points.fixed).filled(points.inputs), greeks)
        prices = priced[key]
        sets.append(replace(points, price=prices.price, derivatives=prices.derivatives, std=prices.std))
    return sets, list(_notes(entrants, box))


def _affordable(entrant: Entrant) -> int:
    """As many calls as its own test points took."""
    assert entrant.config.pricer
    return -(-len(entrant.splits.test) // entrant.config.pricer.labels_per_call())


def _shared_box(entrants: Sequence[Entrant]) -> Box:
    """The ranges of the inputs that any run samples. One that another run fixes is held there."""
    varied = {name for entrant in entrants for name in entrant.surrogate.ranges}
    if not varied.intersection(*(entrant.surrogate.accepted for entrant in entrants)):
        raise Incomparable("they have no varying input in common")
    ranges: dict[str, tuple[float, float]] = {}
    # A price that scales takes the others' spot, and its own ranges then hold in other units.
    for entrant in sorted(entrants, key=lambda entrant: bool(entrant.surrogate.function.anchor)):
        surrogate = entrant.surrogate
        anchor, own = surrogate.function.anchor, Box(surrogate.ranges, surrogate.fixed).ranges()
        scaled = surrogate.structure.scales_with if anchor else ()
        is_moved = anchor and ranges.get(anchor, own[anchor]) != own[anchor]
        for name, (low, high) in own.items():
            if (name not in varied and name not in scaled) or (
                is_moved and name in scaled and name in ranges
            ):
                continue
            before = ranges.get(name, (low, high))
            ranges[name] = max(low, before[0]), min(high, before[1])
            if ranges[name][0] > ranges[name][1]:
                spans = "[{:g}, {:g}] in {} and [{:g}, {:g}] in another".format(
                    low, high, entrant.run.id, *before
                )
                raise Incomparable(f"their domains do not overlap: {name} is in {spans}")
    if all(low == high for low, high in ranges.values()):
        raise Incomparable("their domains share a single point")
    return Box(ranges, bands=max((entrant.surrogate.function.domain.bands for entrant in entrants), key=len))


def _own(entrant: Entrant, columns: dict[str, Column]) -> Dataset:
    """The points as this run takes them, with no prices yet."""
    inputs = {name: columns[name] for name in entrant.surrogate.accepted if name in columns}
    fixed = {name: value for name, value in entrant.surrogate.fixed.items() if name not in inputs}
    return Dataset(inputs, np.zeros(len(next(iter(inputs.values())))), fixed=fixed)


def _drawn(entrants: Sequence[Entrant], box: Box, count: int, seed: int) -> dict[str, Column]:
    drawn = count
    while True:
        columns, _ = sample(box, drawn, "uniform", seed, (Stream.TESTING, OF_COMPARE))
        inside = np.flatnonzero(np.all([each.serves(_own(each, columns)) for each in entrants], axis=0))
        if len(inside) >= count or (drawn := 4 * drawn) * len(box.sampled) > max(_MOST_CELLS, 4 * count):
            break
    if not len(inside):
        raise Incomparable("no point was found that is in all of their domains")
    return {name: column[inside[:count]] for name, column in columns.items()}


def _notes(entrants: Sequence[Entrant], box: Box) -> Iterator[str]:
    surrogates = [entrant.surrogate for entrant in entrants]
    if (
        len(
            {
                each.model_dump_json(exclude={"cost"})
                for entrant in entrants
                if (each := entrant.config.pricer)
            }
        )
        > 1
    ):
        yield "The pricers differ, so each run is scored against its own: this does not say which is right."
    for entrant in entrants:
        if changed := changed_files(entrant.splits.hashes):
            yield f"{changed}: the errors of {entrant.run.id} are against the pricer as it is now."
    names = list(dict.fromkeys(name for surrogate in surrogates for name in surrogate.accepted))
    if some := [name for name in names if any(name not in each.accepted for each in surrogates)]:
        yield f"Only some of the runs take {', '.join(some)}; the points are the same in the other inputs."
    for name in names:
        low, high = box.sampled.get(name, (0.0, 1.0))
        if low == high and any(name in each.ranges for each in surrogates):
            yield f"{name} is held at {low:g}, the one value that all the runs take."
        if (
            name not in box.sampled
            and len({each.fixed[name] for each in surrogates if name in each.fixed}) > 1
        ):
            yield f"{name} is fixed at different values, so each run is priced and scored at its own."


def on_stored_rows(entrants: Sequence[Entrant]) -> tuple[list[Dataset], str]:
    """The test rows of the run that has the most that are fair to all, and what they are.

    Their prices come from one source, and from a file if any run's do.
    """
    sources = [each for each in entrants if each.config.data] or entrants
    found, refusals = [], []
    for source in reversed(sources):  # of equals the last, which is apt to be the newest
        try:
            sets = [_as_taken(source, entrant) for entrant in entrants]
            found.append((fair(entrants, sets), f"test rows of {source.run.id}"))
        except Incomparable as refusal:
            refusals.append(refusal)
    if not found:
        raise refusals[0]
    return max(found, key=lambda each: len(each[0][0]))


def fair(entrants: Sequence[Entrant], sets: Sequence[Dataset]) -> list[Dataset]:
    """Each run's labels, at the rows that have a price, that all serve, and that none trained on."""
    pairs = list(zip(entrants, sets, strict=True))
    served = np.all([entrant.serves(rows) & np.isfinite(rows.price) for entrant, rows in pairs], axis=0)
    unseen = served & ~np.any([entrant.has_seen(rows) for entrant, rows in pairs], axis=0)
    if not served.any():
        raise Incomparable("no row is in all of their domains; --data gives other rows")
    if not unseen.any():
        raise Incomparable("every row in their shared domain was trained on; --data gives other rows")
    return [rows.take(unseen) for rows in sets]


def _as_taken(source: Entrant, entrant: Entrant) -> Dataset:
    """The source's test rows, with the inputs that this run takes and its own codes for categories."""
    surrogate, rows = entrant.surrogate, source.splits.test
    given = points_at(rows, np.arange(len(rows)))
    if lacking := [
        name
        for name in surrogate.inputs
        if name not in given or (name in rows.categories) != (name in surrogate.categories)
    ]:
        raise Incomparable(f"{entrant.run.id} takes {', '.join(lacking)}, which {source.run.id} does not")
    inputs = {name: given[name] for name in surrogate.accepted if name in given}
    for name, levels in surrogate.categories.items():
        codes = [levels.index(level) if level in levels else -1 for level in rows.categories[name]]
        inputs[name] = np.array(codes, float)[inputs[name].astype(int)]
    return replace(rows, inputs=inputs, fixed={}, categories=surrogate.categories)
