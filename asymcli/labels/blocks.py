"""Labels for a sequence of points: what the cache has, and the rest from the workers, block by block."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from asymcli import threads
from asymcli.core.box import Column, Points, describe_row
from asymcli.core.errors import PricerError
from asymcli.labels.cache import LabelCache
from asymcli.pricers.base import Prices
from asymcli.pricers.engine import Block, Engine, call_ends
from asymcli.system import progress
from asymcli.system.parallel import Workers, as_finished


@dataclass(frozen=True)
class Request:
    """Consecutive points of a sequence, with their path noise if they are to be training labels."""

    points: Points
    noise: Column | None = None
    start: int = 0

    def __len__(self) -> int:
        return len(next(iter(self.points.values())))

    def part(self, start: int, stop: int) -> "Request":
        points = {name: np.array(column[start:stop], np.float64) for name, column in self.points.items()}
        return Request(points, None if self.noise is None else self.noise[start:stop].copy(), start)


class Labels:
    """The labels of some rows, filled in as blocks arrive."""

    def __init__(self, rows: Request, derivatives: Sequence[str]) -> None:
        self.rows = rows
        self.derivatives = tuple(derivatives)
        self.missing = np.ones(len(rows), bool)
        self.prices = self._blank(Prices(np.empty(0)), derivatives)
        self.calls, self.cause = 0, ""
        self._outputs: tuple[set[str], list[bool]] | None = None

    def add(self, block: Block) -> None:
        """A row at which the pricer failed stays missing, and NaN."""
        self.calls, self.cause = self.calls + block.calls, self.cause or block.cause
        given = block.prices.columns()
        sound = np.flatnonzero(np.isfinite(sum(given.values(), np.zeros(1))[: len(self.rows) - block.start]))
        if len(sound):
            self._expect_outputs_of(block)
            for name, column in self.prices.columns().items():
                column[block.start + sound] = given[name][sound] if name in given else np.nan
            self.missing[block.start + sound] = False

    def gaps(self) -> list[list[int]]:
        """The start and stop of each run of missing rows."""
        return np.flatnonzero(np.diff(self.missing, prepend=False, append=False)).reshape(-1, 2).tolist()

    def _blank(self, like: Prices, derivatives: Iterable[str]) -> Prices:
        nan = partial(np.full, len(self.rows), np.nan)
        others = {name: self._blank(each, each.derivatives) for name, each in like.others.items()}
        std = None if like.std is None else nan()
        return Prices(nan(), {name: nan() for name in derivatives}, std, others)

    def _expect_outputs_of(self, block: Block) -> None:
        prices = block.prices
        outputs = set(block.offered), [each.std is not None for each in (prices, *prices.others.values())]
        if self._outputs is None:
            self._outputs, self.prices = outputs, self._blank(prices, (*self.derivatives, *block.offered))
        elif outputs != self._outputs:
            where = describe_row(self.rows.points, block.start)
            raise PricerError(f"the pricer returned other keys than at other points, at {where}")


def label_missing(
    engine: Engine, labels: Labels, workers: Workers, cache: LabelCache | None, title: str
) -> None:
    """Price the rows that `labels` lacks on the workers, and cache each block as it arrives."""
    failures: list[tuple[int, PricerError]] = []
    seconds_per_row = None
    ends = np.array(call_ends(labels.rows.points, engine.per_call)) if engine.per_call else None

    def whole_calls(stop: int) -> int:
        return stop if ends is None or stop > ends[-1] else int(ends[np.searchsorted(ends, stop)])

    def parts(gaps: list[list[int]]) -> Iterator[Request]:
        for start, end in gaps:
            # After a failure nothing new starts, but the blocks under way are finished and kept.
            while start < end and not failures:
                stop = min(end, whole_calls(engine.block_stop(start, seconds_per_row)))
                yield labels.rows.part(start, stop)
                start = stop

    missing = int(labels.missing.sum())
    status = f"{len(labels.rows) - missing:,} more from the cache" if missing < len(labels.rows) else ""
    work = partial(_attempt, engine, labels.derivatives)
    with threads.serial_blas, progress.task(title, missing) as advance:
        for start, block in as_finished(work, parts(labels.gaps()), workers):
            if isinstance(block, PricerError):
                failures.append((start, block))
                continue
            labels.add(block)
            if cache:
                cache.keep(block)
            seconds_per_row = block.seconds_per_row
            advance(block.stop - start, status)
    if failures:
        error = min(failures, key=lambda failure: failure[0])[1]
        done = int((~labels.missing).sum())
        raise PricerError(f"{error}\nLabels kept in the cache: {done:,}.") if cache and done else error


def _attempt(engine: Engine, derivatives: Sequence[str], rows: Request) -> tuple[int, Block | PricerError]:
    try:
        return rows.start, engine.run(rows.start, rows.points, rows.noise, derivatives)
    except PricerError as error:
        return rows.start, error
