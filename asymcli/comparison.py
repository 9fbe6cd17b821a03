"""Runs side by side: where their configs differ, and their errors on the same unseen points."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from functools import reduce
from pathlib import Path
from typing import Any

import numpy as np

from asymcli.config.load import load_stored
from asymcli.config.schema import Config
from asymcli.core.accuracy import rms
from asymcli.core.box import Box, Column
from asymcli.core.errors import InputError
from asymcli.core.names import greek_names
from asymcli.core.streams import Stream
from asymcli.core.wording import first_few, number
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
from asymcli.training.evaluation import on_file
from asymcli.validation.evidence import points_at, taken_by
from asymcli.validation.probes import OF_COMPARE
from asymcli.validation.scores import score, statistics
from asymcli.validation.validate import strict

_MOST_CELLS = 4_000_000  # points × inputs to draw, where the domains share little of their box
_FEW_POINTS = 30


@dataclass(frozen=True)
class Comparison:
    """What `compare` found."""

    runs: list[dict[str, Any]]  # in the order given, each with its record and its errors
    differences: dict[str, list[Any]]  # by dotted key, each run's value
    points: int  # 0 if their errors cannot be compared; a note then says why
    tested_on: str | None
    notes: list[str]

    def as_json(self) -> dict[str, Any]:
        return asdict(self)


class _Incomparable(Exception):
    """No point is fair to all the runs. The message says why."""


@dataclass(frozen=True)
class Candidate:
    """One of the runs to compare, with its config, surrogate and labels loaded."""

    run: Run
    config: Config
    surrogate: Surrogate
    splits: Splits

    @classmethod
    def of(cls, run: Run) -> "Candidate":
        config = load_stored(run.path / CONFIG)
        return cls(run, config, run.surrogate(force=True), Splits.load(run.path / LABELS))

    def serves(self, labels: Dataset) -> np.ndarray:
        """Which rows are in its domain. A category's code is −1 where the value is unknown to it."""
        known = np.all([labels.inputs[name] >= 0 for name in self.surrogate.categories], axis=0)
        points = taken_by(self.surrogate, points_at(labels, np.arange(len(labels))))
        return known & self.surrogate.in_domain(points)

    def unpriced(self, columns: dict[str, Column]) -> Dataset:
        """The points as this run takes them, with no prices yet."""
        inputs = {name: columns[name] for name in self.surrogate.accepted if name in columns}
        fixed = {name: value for name, value in self.surrogate.fixed.items() if name not in inputs}
        return Dataset(inputs, np.zeros(len(next(iter(inputs.values())))), fixed=fixed)

    def has_seen(self, labels: Dataset) -> np.ndarray:
        """Which rows it trained on."""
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


def compared(
    candidates: Sequence[Candidate],
    table: Path | None,
    columns: Mapping[str, str],
    samples: int | None,
    seed: int,
    workers: Workers,
    cache: Path,
) -> Comparison:
    """Score the runs on `table`, else on new points if every run has its pricer, else on stored test rows."""
    notes = [f"{miss[0].upper()}{miss[1:]}." for each in candidates if (miss := each.run.miss())]
    lack = next(filter(None, map(_lack_of_pricer, candidates)), None)
    if (table or lack) and (samples or seed):
        raise InputError("a file's rows are scored as they are: --samples and --seed do not apply")
    rows, differences = [_record(each.run) for each in candidates], _differences(candidates)
    try:
        if table:
            sets, tested_on = _on_table(candidates, table, columns), f"rows of {table.name}"
        elif lack:
            sets, tested_on = _on_stored_rows(candidates)
            notes.append(f"{lack}, so all are scored against the prices stored with the {tested_on}.")
        else:
            box, tested_on = _shared_box(candidates), "fresh points"
            sets = _on_fresh_points(candidates, box, samples, seed, workers, cache)
            notes += _notes(candidates, box)
    except _Incomparable as reason:
        return Comparison(rows, differences, 0, None, [*notes, f"Their errors cannot be compared: {reason}."])
    first = None
    for row, each, labels in zip(rows, candidates, sets, strict=True):
        greeks = greek_names(
            [name for name in each.surrogate.greek_inputs if name in labels.derivatives], [1]
        )
        scores = score(each.surrogate, labels, dict.fromkeys(greeks, len(labels)), 0)
        prices, summary = scores.surrogate["price"], scores.summary()
        first = prices if first is None else first
        row |= {key: summary[key] for key in ("price", "vol", "greeks")}
        row["from_first"] = statistics(prices - first)
    return Comparison(
        strict(rows), differences, len(sets[0]), tested_on, [*notes, *_caveats(candidates, sets)]
    )


def _record(run: Run) -> dict[str, Any]:
    """A run's row, with no errors yet."""
    kept = {
        key: run.metrics.get(key) for key in ("run", "path", "passed", "model", "samples", "pricer_calls")
    }
    return kept | {"name": run.name, "price": None, "vol": None, "greeks": {}, "from_first": None}


def _lack_of_pricer(candidate: Candidate) -> str | None:
    if candidate.config.pricer is None:
        return f"Run {candidate.run.id} has no pricer"
    try:
        candidate.config.pricer.source_hashes()
    except InputError as error:
        return f"The pricer of {candidate.run.id} is gone ({error})"
    return None


def _caveats(candidates: Sequence[Candidate], sets: Sequence[Dataset]) -> Iterator[str]:
    if len(sets[0]) < _FEW_POINTS:
        yield f"Only {len(sets[0])} points are fair to all the runs, which is too few to rank them."
    noisy = [each.config.pricer for each in candidates if each.splits.train.noise.present]
    if noise := max(0.0 if labels.std is None else rms(labels.std) for labels in sets):
        yield f"The reference prices have a noise of {number(noise)}, which is part of every error."
    elif any(not pricer or pricer.opaque for pricer in noisy):
        yield "The reference prices are noisy, and that is part of every error."


def _differences(candidates: Sequence[Candidate]) -> dict[str, list[Any]]:
    """Each run's value for every key on which they do not all agree; None where it has no such key."""
    settings = [each.settings() for each in candidates]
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


def _on_fresh_points(
    candidates: Sequence[Candidate], box: Box, samples: int | None, seed: int, workers: Workers, cache: Path
) -> list[Dataset]:
    """Each run's labels at the same points. By default they take as many calls as the smallest test set."""
    sizes = [(len(each.splits.test), each.config.pricer) for each in candidates]
    count = samples or min(-(-size // pricer.labels_per_call()) for size, pricer in sizes if pricer)
    columns = _drawn(candidates, box, count, seed)
    tested = [each.config.test_plan().greeks for each in candidates]
    greeks = [name for name in tested[0] if all(name in names for names in tested)]
    sets, priced = [], {}  # runs that share a pricer share its calls
    for each in candidates:
        pricer = each.config.reference_pricer() or each.config.pricer
        own_box, points = each.config.box(), each.unpriced(columns)
        assert pricer and own_box
        key = pricer.model_dump_json(exclude={"cost"}), *sorted(points.inputs), *sorted(points.fixed.items())
        if key not in priced:
            labeller = Labeller(pricer, own_box, workers, cache)
            priced[key] = labeller.prices(Box({}, points.fixed).filled(points.inputs), greeks)
        prices = priced[key]
        sets.append(replace(points, price=prices.price, derivatives=prices.derivatives, std=prices.std))
    return _fair(candidates, sets)


def _shared_box(candidates: Sequence[Candidate]) -> Box:
    """The ranges of the inputs that any run samples. One that another run fixes is held there."""
    varied = {name for each in candidates for name in each.surrogate.ranges}
    if not varied.intersection(*(each.surrogate.accepted for each in candidates)):
        raise _Incomparable("they have no varying input in common")
    ranges: dict[str, tuple[float, float]] = {}
    # A price that scales takes the others' spot, and its own ranges then hold in other units.
    for each in sorted(candidates, key=lambda each: bool(each.surrogate.function.anchor)):
        surrogate = each.surrogate
        anchor, own = surrogate.function.anchor, Box(surrogate.ranges, surrogate.fixed).ranges()
        scaled = surrogate.structure.scales_with if anchor else ()
        is_moved = anchor and ranges.get(anchor, own[anchor]) != own[anchor]
        for name, (low, high) in own.items():
            if name not in {*varied, *scaled} or (is_moved and name in scaled and name in ranges):
                continue
            before = ranges.get(name, (low, high))
            ranges[name] = max(low, before[0]), min(high, before[1])
            if ranges[name][0] > ranges[name][1]:
                spans = f"[{low:g}, {high:g}] in {each.run.id} and [{before[0]:g}, {before[1]:g}] in another"
                raise _Incomparable(f"their domains do not overlap: {name} is in {spans}")
    if all(low == high for low, high in ranges.values()):
        raise _Incomparable("their domains share a single point")
    return Box(ranges, bands=max((each.surrogate.function.domain.bands for each in candidates), key=len))


def _drawn(candidates: Sequence[Candidate], box: Box, count: int, seed: int) -> dict[str, Column]:
    drawn = count
    while True:
        columns, _ = sample(box, drawn, "uniform", seed, (Stream.TESTING, OF_COMPARE))
        inside = np.flatnonzero(np.all([each.serves(each.unpriced(columns)) for each in candidates], axis=0))
        if len(inside) >= count or (drawn := 4 * drawn) * len(box.sampled) > max(_MOST_CELLS, 4 * count):
            break
    if not len(inside):
        raise _Incomparable("no point was found that is in all of their domains")
    return {name: column[inside[:count]] for name, column in columns.items()}


def _notes(candidates: Sequence[Candidate], box: Box) -> Iterator[str]:
    surrogates = [each.surrogate for each in candidates]
    pricers = filter(None, (each.config.pricer for each in candidates))
    if len({pricer.model_dump_json(exclude={"cost"}) for pricer in pricers}) > 1:
        yield "The pricers differ, so each run is scored against its own: this does not say which is right."
    for each in candidates:
        if changed := changed_files(each.splits.hashes):
            yield f"{changed}: the errors of {each.run.id} are against the pricer as it is now."
    names = list(dict.fromkeys(name for surrogate in surrogates for name in surrogate.accepted))
    if some := [name for name in names if any(name not in each.accepted for each in surrogates)]:
        yield f"Only some of the runs take {first_few(some)}; the points are the same in the other inputs."
    for name in names:
        low, high = box.sampled.get(name, (0.0, 1.0))
        if low == high and any(name in each.ranges for each in surrogates):
            yield f"{name} is held at {low:g}, the one value that all the runs take."
        values = {each.fixed[name] for each in surrogates if name in each.fixed}
        if name not in box.sampled and len(values) > 1:
            yield f"{name} is fixed at different values, so each run is priced and scored at its own."


def _on_table(candidates: Sequence[Candidate], path: Path, columns: Mapping[str, str]) -> list[Dataset]:
    sets = [on_file(path, columns, each.surrogate, each.config.data, each.splits).test for each in candidates]
    # A run may have its own range of sound prices, and so leave out other rows.
    shared = reduce(np.intersect1d, [np.asarray(each.rows) for each in sets])
    return _fair(candidates, [each.take(np.isin(np.asarray(each.rows), shared)) for each in sets])


def _on_stored_rows(candidates: Sequence[Candidate]) -> tuple[list[Dataset], str]:
    """The stored test rows of the run that has the most fair ones, and their description.

    A run from a file is preferred, as its prices are the user's own.
    """
    sources = [each for each in candidates if each.config.data] or candidates
    found, refusals = [], []
    for source in reversed(sources):  # of equals the last, which is apt to be the newest
        try:
            sets = [_as_taken(source, each) for each in candidates]
            found.append((_fair(candidates, sets), f"test rows of {source.run.id}"))
        except _Incomparable as refusal:
            refusals.append(refusal)
    if not found:
        raise refusals[0]
    return max(found, key=lambda each: len(each[0][0]))


def _fair(candidates: Sequence[Candidate], sets: Sequence[Dataset]) -> list[Dataset]:
    """Each run's labels, at the rows that have a price, that all serve, and that none trained on."""
    pairs = list(zip(candidates, sets, strict=True))
    served = np.all([each.serves(rows) & np.isfinite(rows.price) for each, rows in pairs], axis=0)
    unseen = served & ~np.any([each.has_seen(rows) for each, rows in pairs], axis=0)
    if not served.any():
        raise _Incomparable("no row is in all of their domains; --data gives other rows")
    if not unseen.any():
        raise _Incomparable("every row in their shared domain was trained on; --data gives other rows")
    return [rows.take(unseen) for rows in sets]


def _as_taken(source: Candidate, candidate: Candidate) -> Dataset:
    """The source's test rows, with the inputs that this run takes and its own codes for categories."""
    surrogate, rows = candidate.surrogate, source.splits.test
    given = points_at(rows, np.arange(len(rows)))
    alike = {name for name in given if (name in rows.categories) == (name in surrogate.categories)}
    if lacking := [name for name in surrogate.inputs if name not in alike]:
        raise _Incomparable(f"{candidate.run.id} takes {', '.join(lacking)}, which {source.run.id} does not")
    inputs = {name: given[name] for name in surrogate.accepted if name in given}
    for name, levels in surrogate.categories.items():
        codes = [levels.index(level) if level in levels else -1 for level in rows.categories[name]]
        inputs[name] = np.array(codes, float)[inputs[name].astype(int)]
    return replace(rows, inputs=inputs, fixed={}, categories=surrogate.categories)
