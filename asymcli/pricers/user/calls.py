"""Calls to the user's function or program: their seeds, and the retries after a failure."""

import time
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np

from asymcli.core.box import Box, Column, Points, describe_row, point_hashes, take
from asymcli.core.errors import PricerError
from asymcli.core.names import column_name, greek_names
from asymcli.pricers.black_box import Called
from asymcli.pricers.engine import Block, Engine, Prices
from asymcli.pricers.user.differences import with_differences

SEED = "#seed"
"""A column of points that sets their seeds, so that several can share one. Else a point decides its own."""

_PAUSE = 0.25  # seconds, times the tries so far but one: a service or a licence server may need a moment


def with_seeds(points: Points, per_call: Collection[str] = ()) -> Points:
    """The points with a `SEED` column: a hash of each row's inputs, but for those in `per_call`."""
    if SEED in points:
        return points
    # From 1, as 0 asks some libraries for the clock, and within a signed 32-bit integer.
    hashes = point_hashes(points, per_call)
    return {**points, SEED: (hashes % np.uint64(2**31 - 1) + np.uint64(1)).astype(float)}


def result_names(outputs: Sequence[str], inputs: Collection[str]) -> list[str]:
    """What a pricer may give: the price or each of `outputs`, its std and its first derivatives."""
    own = ["price", "std", *greek_names(inputs, [1])]
    return [column_name(output, name) for output in outputs for name in own] or own


class Attempt(NamedTuple):
    """The result of one try at pricing some rows."""

    title: str  # the pricer's name in a message
    inputs: Points  # as the pricer was given them
    columns: dict[str, Column]  # by their `result_names`; empty if no row has a result
    causes: dict[int, str]  # for each row that failed, words that complete "the pricer ..."
    calls: int
    seconds: float
    is_batch: bool  # all the rows went in one call
    died: bool = False  # the rows in `causes` ended the process, and the other rows' results were lost
    files: Mapping[str, str] = {}  # hashes of the user's modules that were imported only as it ran


@dataclass(frozen=True)
class CalledEngine(Engine):
    """Retries the rows that fail, and takes finite differences for the derivatives that are not given."""

    pricer: Called
    box: Box
    steps: Mapping[str, float]  # of the differences in inputs that have no `bump`
    settings: Mapping[str, Any] = field(default_factory=dict)  # these override the pricer's `args`

    def attempt(self, points: Points) -> Attempt:
        """Try once to price these points, which have a `SEED` column."""
        raise NotImplementedError

    def with_settings(self, settings: Mapping[str, Any]) -> Self:
        return replace(self, settings=settings)

    def run(self, points: Points, noise: Column | None, derivatives: Sequence[str]) -> Block:
        attempts, skipped = list[Attempt](), list[str]()
        price, points = partial(self._price, attempts, skipped), with_seeds(points, self.per_call)
        own, steps = price(points), {**self.steps, **self.pricer.bump}
        prices = with_differences(price, points, own, derivatives, steps, self.box.sampled)
        seconds, calls = sum(each.seconds for each in attempts), sum(each.calls for each in attempts)
        files = {path: digest for each in attempts for path, digest in each.files.items()}
        return Block(prices, seconds, tuple(own.derivatives), files, calls, next(iter(skipped), ""))

    def _price(self, attempts: list[Attempt], skipped: list[str], points: Points) -> Prices:
        """Add each try to `attempts`. A row that is given up is NaN, and its cause is added to `skipped`."""
        pricer, count, skips = self.pricer, len(points[SEED]), self.pricer.on_failure == "skip"
        columns = {name: np.full(count, np.nan) for name in pricer.outputs or ["price"]}
        failures, waiting = np.zeros(count, int), [np.arange(count)] if count else []
        while waiting:
            attempts.append(attempt := self.attempt(take(points, rows := waiting.pop())))
            if attempt.is_batch and not attempt.columns and len(rows) > 1:  # any row may be the cause
                waiting += np.array_split(rows, 2)[::-1]
                continue
            for name, column in attempt.columns.items():
                columns.setdefault(name, np.full(count, np.nan))[rows] = column
            lacking = np.isnan([column[rows] for column in columns.values()]).any(axis=0) & (not attempt.died)
            causes = dict.fromkeys(np.flatnonzero(lacking).tolist(), f"gave no {' or '.join(columns)}")
            if not (causes := causes | attempt.causes):
                continue
            failed, first = rows[sorted(causes)], min(causes)
            failures[failed] += 1
            for column in columns.values():
                column[failed] = np.nan
            if (tries := failures[failed].max()) <= pricer.retries:
                time.sleep(0.0 if skips else _PAUSE * (tries - 1))
            elif skips:
                skipped.append(causes[first])
            else:
                where = describe_row(attempt.inputs, first)
                again = f"\nIt was tried {tries} times." if pricer.retries else ""
                raise PricerError(f"the pricer {attempt.title} {causes[first]}\nInputs: {where}{again}")
            lost = np.setdiff1d(rows, failed) if attempt.died else rows[:0]
            waiting += filter(len, (lost, failed[failures[failed] <= pricer.retries]))
        return Prices.of_named(columns, pricer.outputs)
