"""A pricer that we cannot call, such as an overnight grid: the run writes its points to a file, and waits."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import Field, PrivateAttr

from asymcli.core.box import Box, Column, Points, take
from asymcli.core.errors import InputError
from asymcli.core.settings import Positive, Whole
from asymcli.pricers.engine import Block, Engine, Prices
from asymcli.pricers.outside.base import Outside
from asymcli.pricers.outside.exchange import Exchange
from asymcli.pricers.user.calls import SEED, with_seeds
from asymcli.pricers.user.differences import with_differences


class External(Outside):
    """A pricer whose prices the user brings in files. A run's `Exchange` holds them."""

    type: Literal["external"] = "external"
    rounds: Annotated[Whole, Field(ge=1, le=100)] = 5  # the most requests, the verdict's included
    cost: Positive | None = 1.0  # it cannot be measured, and only a slow pricer is worth the wait
    # A resumed run keeps its config, so stopping at a failure could strand days of prices.
    on_failure: Literal["stop", "skip"] = "skip"
    _exchange: Exchange | None = PrivateAttr(None)

    def through(self, exchange: Exchange) -> "External":
        """A copy whose prices come from this exchange."""
        copy = self.model_copy()
        copy._exchange = exchange
        return copy

    def has_answered(self, points: Points, box: Box) -> np.ndarray:
        """Which points have a price or a failure."""
        return self.engine(box).exchange.find(self.numbers(points, box), self.args)[1]

    def engine(self, box: Box | None, steps: Mapping[str, float] | None = None) -> "ExternalEngine":
        if self._exchange is None:
            raise InputError(
                "pricer: only `train` can wait for an external pricer's prices. Use `type: command` if a"
                " program can be started from here; `eval --data FILE` scores a run on a file of prices"
            )
        return ExternalEngine(self, self._exchange, box or Box({}), steps or {})


@dataclass(frozen=True)
class ExternalEngine(Engine):
    """Looks prices up among the answers so far, and adds the points that have none to the next request."""

    pricer: External
    exchange: Exchange
    box: Box
    steps: Mapping[str, float]
    timing_batches = (1,)

    def identity(self) -> Any:
        return str(self.exchange.folder)

    def block_stop(self, start: int, seconds_per_row: float | None) -> int:
        return 2**62

    def with_settings(self, settings: Mapping[str, Any]) -> "ExternalEngine":
        return replace(self, pricer=self.pricer.model_copy(update={"args": {**self.pricer.args, **settings}}))

    def run(self, points: Points, noise: Column | None, derivatives: Sequence[str]) -> Block:
        """A price that has not come back is wanted, with the points of its differences, and is NaN."""
        points, steps = with_seeds(points, self.per_call), {**self.steps, **self.pricer.bump}
        prefixes = [f"{output}." for output in self.pricer.outputs] or [""]
        given = set(self.exchange.columns)
        bumped = [name for name in derivatives if not {f"{each}d_{name}" for each in prefixes} <= given]
        # On a flat price, the differences take the fewest points that they can do with.
        with_differences(self._want, points, self._want(points), bumped, steps, self.box.sampled)
        own = self._find(points)
        prices = with_differences(self._find, points, own, derivatives, steps, self.box.sampled)
        calls = int(np.isfinite(own.price).sum()) * (1 + 2 * len(bumped))
        return Block(prices, 1e-9, tuple(own.derivatives), calls=calls, cause="gave no price")

    def _want(self, points: Points) -> Prices:
        self.exchange.want(self.pricer.numbers(points, self.box), self.pricer.args)
        zeros = dict.fromkeys(self.exchange.outputs, np.zeros(len(points[SEED])))
        return Prices.of_named(zeros, self.pricer.outputs)

    def _find(self, points: Points) -> Prices:
        results, known = self.exchange.find(self.pricer.numbers(points, self.box), self.pricer.args)
        if self.exchange.guess and not known.all():
            self.exchange.guesses += int((~known).sum())
            for column in results.values():
                column[~known] = 0.0
            for name in self.exchange.outputs:
                results[name][~known] = self.exchange.guess(take(points, ~known), name)
        return Prices.of_named(results, self.pricer.outputs)
