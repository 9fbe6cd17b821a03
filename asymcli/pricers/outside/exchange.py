"""A run's requests for prices, and the answers so far.

Request n is two files in the run's `requests` folder. `n.csv` is the user's, who may overwrite it.
`n.safetensors` is ours: the points, their ids, and every price that has come back.
"""

import hashlib
import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from asymcli.core.box import Column, Points, point_hashes, take
from asymcli.core.errors import InputError, Waiting
from asymcli.pricers.outside.files import SEED, Answer, read_prices, write_points
from asymcli.system.tensors import read_tensors, write_tensors

REQUESTS = "requests"  # the folder, inside a run's

# Nine digits: a C `int` holds them, and a spreadsheet shows them all.
_FIRST_ID, _IDS = 10**8, 8 * 10**8

_CONTROLS = 4  # points that each later request repeats, to show that the market data has not changed

Guess = Callable[[Points, str], Column]
"""A stand-in for the prices of the named output at some points."""


@dataclass(frozen=True)
class Request:
    """The points of one request, and the results that have come back. Each array has a value a row."""

    number: int  # from 1
    ids: np.ndarray  # consecutive
    keys: np.ndarray  # a hash of each row's numbers and arguments
    numbers: dict[str, np.ndarray]
    arguments: list[dict[str, Any]]  # the distinct ones
    argument_of: np.ndarray  # each row's place among those
    answered: np.ndarray
    results: dict[str, Column]  # NaN where a row failed or is pending
    allowed: np.ndarray  # for a row that was priced before, how far its price may have moved; else NaN

    def save(self, folder: Path) -> None:
        arrays = {name: getattr(self, name) for name in ("ids", "keys", "argument_of", "answered", "allowed")}
        for part in ("numbers", "results"):
            arrays |= {f"{part}/{name}": column for name, column in getattr(self, part).items()}
        facts = {"arguments": self.arguments, "numbers": list(self.numbers), "results": list(self.results)}
        write_tensors(folder / f"{self.number}.safetensors", arrays, facts)

    @classmethod
    def load(cls, path: Path) -> "Request":
        arrays, facts = read_tensors(path)
        parts = {part: {n: arrays.pop(f"{part}/{n}") for n in facts[part]} for part in ("numbers", "results")}
        return cls(int(path.stem), arguments=facts["arguments"], **parts, **arrays)  # type: ignore[arg-type]


class Exchange:
    """Prices are looked up by their point. Those that are missing are noted, and `send` asks for them all."""

    def __init__(self, folder: Path, rounds: int, outputs: Sequence[str] = ()) -> None:
        self.folder, self.rounds, self._named = folder, rounds, outputs
        self.outputs = tuple(outputs) or ("price",)
        self.guess: Guess | None = None
        self.guesses = 0  # how many prices it has been used for
        paths = sorted(folder.glob("[0-9]*.safetensors"), key=lambda path: int(path.stem))
        self.requests = list(map(Request.load, paths))
        self._controls: dict[int, float] = {}
        self._wanted: dict[int, tuple[dict[str, Any], dict[str, Any]]] = {}

    @property
    def calls(self) -> int:
        """The prices asked for so far."""
        return sum(len(request.ids) for request in self.requests)

    @property
    def left(self) -> int:
        """The requests that may still be made."""
        return self.rounds - len(self.requests)

    @property
    def wanted(self) -> int:
        """The prices that the next request would ask for."""
        return len(self._wanted)

    @property
    def columns(self) -> list[str]:
        """The names of the answers' columns. The first answer with a price decides them."""
        return next((list(request.results) for request in self.requests if request.results), [])

    def find(self, numbers: Points, arguments: Mapping[str, Any]) -> tuple[dict[str, Column], np.ndarray]:
        """Each result, with NaN where there is none; and which rows have had an answer, if only a failure."""
        keys = _keys(numbers, arguments)
        results = {name: np.full(len(keys), np.nan) for name in self.columns or self.outputs}
        known = np.zeros(len(keys), bool)
        for request in self.requests:
            order = np.argsort(request.keys)
            places = order[np.searchsorted(request.keys, keys, sorter=order) % len(order)]
            found = (request.keys[places] == keys) & request.answered[places] & ~known
            for name, column in request.results.items():
                results[name][found] = column[places[found]]
            known |= found
        return results, known

    def priced(self, arguments: Mapping[str, Any]) -> dict[str, Column]:
        """The inputs and outputs of every point that has a price under these arguments."""
        parts = []
        for request in filter(lambda request: request.results, self.requests):
            rows = np.array([each == arguments for each in request.arguments])[request.argument_of]
            rows &= np.isnan(request.allowed) & np.isfinite(request.results[self.outputs[0]])
            parts.append(take(request.numbers | {name: request.results[name] for name in self.outputs}, rows))
        return {name: np.concatenate([part[name] for part in parts]) for name in (parts[0] if parts else ())}

    def want(self, numbers: Points, arguments: Mapping[str, Any]) -> None:
        """Put in the next request those of these rows that have had no answer."""
        keys = _keys(numbers, arguments).tolist()
        for row in np.flatnonzero(~self.find(numbers, arguments)[1]):
            self._wanted[keys[row]] = {name: column[row] for name, column in numbers.items()}, dict(arguments)

    def want_again(self, allowed: float) -> None:
        """Add a few points of the first request, whose prices must come back to within `allowed`.

        Requests are days apart, and a pricer that reads each day's market is another function every time.
        """
        if not (self.requests and (first := self.requests[0]).results):
            return
        sizes = np.abs(first.results[self.outputs[0]])
        order = np.argsort(sizes)[: np.isfinite(sizes).sum()]
        for row in order[np.linspace(len(order) // 2, len(order) - 1, _CONTROLS).astype(int)]:
            numbers, key = {name: column[row] for name, column in first.numbers.items()}, int(first.keys[row])
            self._wanted[key] = numbers, first.arguments[first.argument_of[row]]
            self._controls[key] = allowed

    @contextmanager
    def guessing(self, guess: Guess) -> Iterator[None]:
        """Let code run on guesses where a price is missing, so that all that it needs is wanted at once."""
        self.guess = guess
        try:
            yield
        finally:
            self.guess = None

    @contextmanager
    def closed(self, is_closed: bool = True) -> Iterator[None]:
        """Drop whatever is wanted within this context, so that it joins no request."""
        kept = dict(self._wanted) if is_closed else self._wanted
        try:
            yield
        finally:
            self._wanted = kept

    def send(self) -> None:
        """Raise `Waiting` if anything is wanted."""
        if not self._wanted:
            return
        keys = np.array(list(self._wanted), np.uint64)
        rows, arguments = zip(*self._wanted.values(), strict=True)
        distinct = list({json.dumps(each): each for each in arguments}.values())
        request = Request(
            len(self.requests) + 1,
            self._new_ids(keys),
            keys,
            {name: np.array([row[name] for row in rows]) for name in rows[0]},
            distinct,
            np.array(list(map(distinct.index, arguments))),
            np.zeros(len(keys), bool),
            {},
            np.array([self._controls.get(key, np.nan) for key in self._wanted]),
        )
        self.folder.mkdir(exist_ok=True)
        self._path(request).unlink(missing_ok=True)
        request.save(self.folder)
        self.requests.append(request)
        self._wanted.clear()
        self.wait()

    def wait(self) -> None:
        """Raise `Waiting` if the last request has rows pending, with a file of just those."""
        if not self.requests or (request := self.requests[-1]).answered.all():
            return
        path, rows = self._path(request), np.flatnonzero(~request.answered)
        if not path.exists():
            arguments = [request.arguments[place] for place in request.argument_of[rows]]
            write_points(path, request.ids[rows], take(request.numbers, rows), arguments)
        raise Waiting(path, len(rows), request.number)

    def receive(self, path: Path, *, keep_failures: bool = True) -> Answer:
        """Store the prices in a file, or none of them if it has a mistake. Failed rows may stay pending."""
        if not self.requests:
            raise InputError(f"{path}: this run has not asked for any prices yet; resume it without --prices")
        request = self.requests[-1]
        answer = read_prices(path, request.numbers.keys() - {SEED}, self._named)
        for earlier in self.requests[:-1]:
            if len(stale := np.flatnonzero(np.isin(answer.ids, earlier.ids))):
                now = f"the run now waits for request {request.number}, in {self._path(request)}"
                raise answer.error(stale[0], f"is from request {earlier.number}, which is answered; {now}")
        places, priced = answer.places(request.ids, request.numbers), ~answer.failed
        if not priced.any() and 2 * len(places) > len(request.ids):
            raise InputError(f"{answer.source}: none of its {len(places):,} rows has a price")
        self._check_controls(answer, request, places)
        names = self.columns or list(answer.columns) * bool(priced.any())
        if priced.any() and (lacking := [name for name in names if name not in answer.columns]):
            raise InputError(f"{answer.source} has no values of '{lacking[0]}', which earlier answers had")
        pending = np.full(len(request.ids), np.nan)
        results = {name: request.results.get(name, pending).copy() for name in names}
        for name in names if priced.any() else ():
            # Once a request is whole, the run may have used its prices.
            changed = priced & (results[name][places] != answer.columns[name])
            if request.answered.all() and changed.any():
                row = int(changed.argmax())
                raise answer.error(row, f"already has another {name}, which the run has used")
            results[name][places[priced]] = answer.columns[name][priced]
        answered = request.answered.copy()
        answered[places[priced | keep_failures]] = True
        self.requests[-1] = replace(request, answered=answered, results=results)
        self.requests[-1].save(self.folder)
        return answer

    def _check_controls(self, answer: Answer, request: Request, places: np.ndarray) -> None:
        name, first = self.outputs[0], self.requests[0]
        for row in np.flatnonzero(np.isfinite(request.allowed[places])).tolist():
            before = first.results[name][first.keys == request.keys[places[row]]][0]
            now = answer.columns[name][row]
            if abs(now - before) > request.allowed[places[row]]:
                raise answer.error(
                    row,
                    f"is a point of request 1, where its {name} was {before:.8g} and not {now:.8g}."
                    " Price every request on the same market data and settings, or train anew",
                )

    def _path(self, request: Request) -> Path:
        """Each state of a request has its own file, so that none changes while somebody prices from it."""
        pending = int((~request.answered).sum())
        return self.folder / f"{request.number}{f'-last-{pending}' * (pending < len(request.ids))}.csv"

    def _new_ids(self, keys: np.ndarray) -> np.ndarray:
        """They follow from the points, so that another run's prices are known by their ids alone."""
        digest = keys.tobytes()
        while True:
            digest = hashlib.sha256(digest).digest()
            ids = _FIRST_ID + int.from_bytes(digest) % _IDS + np.arange(len(keys))
            if not any(np.isin(ids, request.ids).any() for request in self.requests):
                return ids


def _keys(numbers: Points, arguments: Mapping[str, Any]) -> np.ndarray:
    of_arguments = hashlib.sha256(json.dumps(arguments, sort_keys=True).encode()).digest()[:8]
    hashes = point_hashes({name: column.astype(float) for name, column in numbers.items()})
    return hashes ^ np.frombuffer(of_arguments, np.uint64)
