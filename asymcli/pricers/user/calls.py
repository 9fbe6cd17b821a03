"""Prices from the user's function: which rows share a call, their seeds, and what follows a failure."""

import time
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from asymcli.core.box import Column, Points, row_hashes
from asymcli.core.errors import PricerError
from asymcli.pricers.engine import call_ends
from asymcli.pricers.results import Prices
from asymcli.pricers.user.process import Program

SEED = "#seed"
"""A column of points that sets their seeds, so that several can share one. Else a point decides its own."""

_PAUSE = 0.25  # seconds, times the tries so far but one: a service may need a moment


def with_seeds(points: Points, per_call: Collection[str] = ()) -> Points:
    if SEED in points:
        return points
    # From 1, as 0 asks some libraries for the clock, and within a signed 32-bit integer.
    hashes = row_hashes([points[name] for name in sorted(points) if name not in per_call])
    return {**points, SEED: (hashes % np.uint64(2**31 - 1) + np.uint64(1)).astype(float)}


@dataclass
class Caller:
    """Calls the function for one block of rows, and adds up what that took."""

    program: Program
    per_call: Collection[str]
    retries: int
    skips: bool  # a row that still fails gets NaN, in place of an error
    settings: Mapping[str, Any]
    calls: int = 0
    seconds: float = 0.0
    late_imports: dict[str, str] = field(default_factory=dict)
    cause: str = ""  # of the first failure that was skipped

    def price(self, points: Points) -> Prices:
        count = len(next(iter(points.values())))
        columns: dict[str, Column] = {"price": np.full(count, np.nan)}
        failures = np.zeros(count, int)
        waiting = [np.arange(count)] if count else []
        while waiting:
            waiting += reversed(self._try(points, waiting.pop(), columns, failures))
        return Prices.of(columns)

    def _try(
        self, points: Points, rows: np.ndarray, columns: dict[str, Column], failures: np.ndarray
    ) -> list[np.ndarray]:
        """Fill in what one request gives, and return the requests that it leaves."""
        request = {name: column[rows] for name, column in points.items()}
        seeds = request.pop(SEED)
        with self.program.worker() as worker:
            is_seeded = worker.takes_seed and "seed" not in request
            arrays = set(self.per_call or (request if self.program.vectorized else ()))
            request |= {"seed": seeds.astype(np.int64)} if is_seeded else {}
            is_batch = self.program.vectorized and not is_seeded and not self.per_call
            ends = [len(rows)] if is_batch else call_ends(request, self.per_call)
            reply = worker.price(request, ends, arrays, self.settings)
        self.seconds, self.late_imports = (
            self.seconds + reply.seconds,
            self.late_imports | worker.late_imports,
        )
        failed = np.isin(np.arange(len(rows)), list(reply.causes))
        self.calls += (
            len(rows)
            if is_batch
            else int(np.searchsorted(ends, min(reply.causes), "right")) + 1
            if reply.died
            else len(ends)
        )
        for key, column in reply.columns.items():
            columns.setdefault(key, np.full(len(failures), np.nan))[rows[~failed]] = column[~failed]
        if not failed.any():
            return []
        if is_batch and not reply.columns and len(rows) > 1:  # any of its rows may be the cause
            return np.array_split(rows, 2)
        failures[rows[failed]] += 1
        if (tries := failures[rows[failed]].max()) > self.retries:
            first = min(reply.causes)
            message = worker.failure(
                reply.causes[first], {n: c[first : first + 1] for n, c in request.items()}
            )
            if not self.skips:
                raise PricerError(message + f"\nIt was tried {tries} times." * (self.retries > 0))
            self.cause = self.cause or reply.causes[first]
        elif not self.skips:
            time.sleep(_PAUSE * (tries - 1))
        again = rows[failed & (failures[rows] <= self.retries)]
        return [part for part in (again, rows[~failed] if reply.died else again[:0]) if len(part)]
