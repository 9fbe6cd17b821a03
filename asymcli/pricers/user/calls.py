"""Prices from the user's function: which rows share a call, their seeds, and what follows a failure."""

import time
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from asymcli.core.box import Column, Points, point_hashes, take
from asymcli.core.errors import PricerError
from asymcli.pricers.engine import Prices, call_ends
from asymcli.pricers.user.process import Program, Reply

SEED = "#seed"
"""A column of points that sets their seeds, so that several can share one. Else a point decides its own."""

_PAUSE = 0.25  # seconds, times the tries so far but one: a service may need a moment


def with_seeds(points: Points, per_call: Collection[str] = ()) -> Points:
    if SEED in points:
        return points
    # From 1, as 0 asks some libraries for the clock, and within a signed 32-bit integer.
    hashes = point_hashes(points, per_call)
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
        keys = ["price", *(f"{output}/price" for output in self.program.outputs[1:])]
        columns: dict[str, Column] = {key: np.full(count, np.nan) for key in keys}
        failures = np.zeros(count, int)
        waiting = [np.arange(count)] if count else []
        while waiting:
            waiting += reversed(self._try(points, waiting.pop(), columns, failures))
        return Prices.of(columns)

    def _try(
        self, points: Points, rows: np.ndarray, columns: dict[str, Column], failures: np.ndarray
    ) -> list[np.ndarray]:
        """Fill in what one request gives, and return the requests that it leaves."""
        request = take(points, rows)
        reply, is_batch, message = self._ask(request)
        failed = np.isin(np.arange(len(rows)), list(reply.causes))
        for key, column in reply.columns.items():
            columns.setdefault(key, np.full(len(failures), np.nan))[rows[~failed]] = column[~failed]
        if not failed.any():
            return []
        if is_batch and not reply.columns and len(rows) > 1:  # any of its rows may be the cause
            return np.array_split(rows, 2)

        failures[rows[failed]] += 1
        tries = failures[rows[failed]].max()
        if tries <= self.retries:
            time.sleep(0.0 if self.skips else _PAUSE * (tries - 1))
        elif self.skips:
            self.cause = self.cause or reply.causes[min(reply.causes)]
        else:
            raise PricerError(message + (f"\nIt was tried {tries} times." if self.retries else ""))
        again = rows[failed & (failures[rows] <= self.retries)]
        lost = rows[~failed & reply.died]  # a worker that dies takes the request's other results with it
        return [part for part in (again, lost) if len(part)]

    def _ask(self, request: dict[str, Column]) -> tuple[Reply, bool, str]:
        """The worker's reply, whether all the rows went in one call, and the first failure in words."""
        seeds = request.pop(SEED)
        arrays = set(self.per_call or (request if self.program.vectorized else ()))
        with self.program.worker() as worker:
            is_seeded = worker.takes_seed and "seed" not in request
            if is_seeded:
                request["seed"] = seeds.astype(np.int64)
            # A backward pass pays only on a whole batch, which then takes the seed of its first row.
            is_batch = (
                self.program.vectorized and not self.per_call and (self.program.autograd or not is_seeded)
            )
            ends = [len(seeds)] if is_batch else call_ends(request, self.per_call)
            reply = worker.price(request, ends, arrays, self.settings)
        self.seconds += reply.seconds
        self.late_imports |= worker.late_imports

        first = min(reply.causes, default=0)
        made = int(np.searchsorted(ends, first, "right")) + 1 if reply.died else len(ends)
        self.calls += len(seeds) if is_batch else made
        if not reply.causes:
            return reply, is_batch, ""
        point = {name: column[first : first + 1] for name, column in request.items()}
        return reply, is_batch, worker.failure(reply.causes[first], point)
