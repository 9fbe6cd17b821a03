"""Watches a fit for every optimiser: scores it on held-out labels, stops it, and keeps it on disk."""

import time
from collections.abc import Callable
from dataclasses import asdict
from enum import StrEnum
from pathlib import Path
from typing import Any, TypedDict

import numpy as np

from asymcli.core.accuracy import Tolerance, rms, safely_met
from asymcli.core.errors import FitError
from asymcli.core.names import Quantity
from asymcli.core.noise import Noise
from asymcli.fitting.least_squares.weighting import vol_errors
from asymcli.labels.dataset import Dataset
from asymcli.maths.dual import differentiate
from asymcli.models.model import Model
from asymcli.pricers.base import Prices
from asymcli.serving.volatility import option_sign
from asymcli.system.tensors import read_tensors, write_tensors

SECONDS_BETWEEN = 1.0  # two checkpoints
_AS_GOOD = 1.05  # a later model is preferred unless its held-out RMSE is worse than this times the best


class Stop(StrEnum):
    """Why a fit, or an adaptive run of many fits, ended."""

    HELD_OUT = "the tolerance was safely met on held-out labels"
    SPENT = "the budget was spent"
    STEPS = "it took all of its steps"
    FLAT = "the loss stopped falling"
    ROUNDING = "the error is down to rounding"
    DIVERGED = "the loss diverged"
    SOLVED = "the likelihood was maximised"
    SEARCHED = "its search ended"
    MET = "new labels showed the tolerance to be met"
    FULL = "it had all the labels that `samples` allows"
    STALLED = "more labels no longer lowered the error"
    ASKED_ALL = "it had made all the requests that `pricer.rounds` allows"


class Progress(TypedDict):
    """A row of `history.csv`."""

    step: int
    seconds: float
    loss: float
    validation_rmse: float | None  # at held-out labels, if there are any


class Monitor:
    """An optimiser calls `observe` and `save` after each round of steps, and the result is `best`."""

    def __init__(
        self,
        model_of: Callable[[np.ndarray], Model],
        held_out: Dataset,
        tolerance: Tolerance | None = None,
        checkpoint: Path | None = None,
        deadline: float | None = None,
        *,
        is_in_vol: bool = False,
    ) -> None:
        self._model_of, self._held_out, self._tolerance = model_of, held_out, tolerance
        self._checkpoint, self._kept = checkpoint, np.empty(0)
        self._started = self._saved = time.perf_counter()
        self.history: list[Progress] = []
        self.noise, self._deadline, self._is_in_vol = held_out.noise, deadline, is_in_vol
        self.determined = 0.0  # how many parameters the labels determine, if the optimiser knows

    @property
    def held_out_rmses(self) -> list[float]:
        return [rmse for row in self.history if (rmse := row["validation_rmse"]) is not None]

    def left_out_factor(self, labels: Dataset) -> float:
        """How much larger an error at these labels would be, had the fit left it out.

        That is 1 / (1 − γ/n) if n residuals determine γ weights: generalised cross-validation (Craven and
        Wahba, 1979).
        """
        return 1.0 / max(1.0 - self.determined / labels.residuals, 0.1)

    def is_late(self) -> bool:
        """Never before a first round of steps, without which there is no model to speak of."""
        return self._deadline is not None and len(self.history) > 1 and time.monotonic() > self._deadline

    def best(self) -> np.ndarray:
        if not len(self._kept):
            raise FitError(
                "the fit diverged: its loss was never finite; try a smaller optimizer.learning_rate"
            )
        return self._kept

    def _errors(self, theta: np.ndarray) -> dict[str, np.ndarray]:
        labels = self._held_out
        model = self._model_of(theta)
        limited = self._tolerance.greeks if self._tolerance else {}
        truth, asked = (
            labels.columns(),
            [name for name in labels.derivatives if Quantity(name).name in limited],
        )
        price, slopes = differentiate(model.fitted, labels.fixed | labels.inputs, asked)
        errors = {
            name: column - truth[name] for name, column in Prices(price, dict(slopes)).columns().items()
        }
        if self._is_in_vol or (self._tolerance and self._tolerance.vol):
            sign = option_sign(model)
            if sign and len(of_vol := vol_errors(labels, price, sign)):
                errors["vol"] = of_vol
        return errors

    def observe(self, step: int, theta: np.ndarray, loss: float, *, is_last: bool = False) -> Stop | None:
        """Record a point of the fit, and say why it should stop there, if it should."""
        errors = self._errors(theta) if len(self._held_out) else None
        rmse = rms(errors.get("vol", errors["price"])) if errors else None
        if not np.isfinite([loss, rmse or 0.0]).all():
            return Stop.STEPS if is_last else None if np.isfinite(loss) else Stop.DIVERGED
        seconds = time.perf_counter() - self._started
        self.history.append({"step": step, "seconds": seconds, "loss": loss, "validation_rmse": rmse})
        met = errors is not None and safely_met(errors, self._tolerance)
        # With nothing held out the latest is kept: a lower training loss may only be an overfit.
        if met or rmse is None or rmse <= _AS_GOOD * min(self.held_out_rmses):
            self._kept = theta.copy()
        return Stop.HELD_OUT if met else Stop.SPENT if self.is_late() else Stop.STEPS if is_last else None

    def look_for_noise(self, training_rmse: float) -> None:
        """Noise too slight for a trial to see. Finding it ends a fit sooner, at the same error."""
        if self.noise.state == "unknown" and len(self._held_out):
            self.noise = Noise.in_fit(
                [row["loss"] for row in self.history], self.held_out_rmses, training_rmse
            )

    def status(self) -> str:
        return f"held-out RMSE {known[-1]:.2e}" if (known := self.held_out_rmses) else ""

    def save(self, state: dict[str, Any]) -> None:
        """Keep the optimiser's state beside the monitor's own: once a second, and when it has `stopped`."""
        if self._checkpoint and (state["stopped"] or time.perf_counter() - self._saved > SECONDS_BETWEEN):
            state = state | {"kept": self._kept, "history": self.history, "noise": asdict(self.noise)}
            arrays = {key: value for key, value in state.items() if isinstance(value, np.ndarray)}
            write_tensors(self._checkpoint, arrays, {key: state[key] for key in state.keys() - arrays.keys()})
            self._saved = time.perf_counter()

    def restore(self) -> dict[str, Any] | None:
        """The optimiser's state as `save` last had it. One that we cannot read starts again."""
        is_there = self._checkpoint and self._checkpoint.exists()
        arrays, rest = read_tensors(self._checkpoint) if self._checkpoint and is_there else ({}, {})
        state: dict[str, Any] | None = None
        if "history" in rest and rest["stopped"] in (None, "", *Stop):
            state = {**arrays, **rest}
            self._kept, self.history = state.pop("kept"), state.pop("history")
            self.noise = Noise(**state.pop("noise"))
            self._started -= self.history[-1]["seconds"] if self.history else 0.0
        return state
