"""What both optimisers share: the held-out score, the best model so far, the history and the checkpoint."""

import time
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from asymcli.accuracy import ErrorLimits, Tolerance, error_statistics, rms
from asymcli.errors import FitError
from asymcli.fitting.residuals import Problem
from asymcli.labels.dataset import Dataset
from asymcli.maths.dual import differentiate
from asymcli.models.domain import Domain
from asymcli.models.model import Model
from asymcli.structure import Structure
from asymcli.tensors import read_tensors, write_tensors

TOLERANCE_MET = "the tolerance was safely met on held-out labels"

_CHECKPOINT_SECONDS = 1.0
_AS_GOOD = 1.05  # a later model is preferred unless its held-out RMSE is worse than this times the best
# The share of each limit that 1,000 held-out labels must meet, and the power of their count by which it
# shrinks for fewer: a few points say less about the tail of many thousands than about their mean.
_SAFE = {"mean": (0.85, 0.1), "rmse": (0.75, 0.15), "p99": (0.6, 0.25), "max": (0.2, 0.35)}


@dataclass
class _Record:
    history: list[dict[str, Any]] = field(default_factory=list)
    best_rmse: float | None = None


class Monitor:
    def __init__(
        self, problem: Problem, held_out: Dataset, tolerance: Tolerance | None, checkpoint: Path | None
    ) -> None:
        self._problem, self._held_out = problem, held_out
        self._tolerance, self._checkpoint = tolerance, checkpoint
        self._record, self._kept = _Record(), np.empty(0)
        self._started = self._saved = time.perf_counter()

    @property
    def history(self) -> list[dict[str, Any]]:
        return self._record.history

    def best(self) -> np.ndarray:
        if not len(self._kept):
            raise FitError(
                "the fit diverged: its loss was never finite; try a smaller optimizer.learning_rate"
            )
        return self._kept

    def _errors(self, theta: np.ndarray) -> dict[str, np.ndarray]:
        labels = self._held_out
        model = Model("", *self._problem.finished(theta), Structure(), Domain({}, {}))
        asked = [
            name for name in labels.derivatives if self._tolerance and f"d_{name}" in self._tolerance.greeks
        ]
        price, slopes = differentiate(model.fitted, labels.fixed | labels.inputs, asked)
        return {"price": price - labels.price} | {f"d_{n}": slopes[n] - labels.derivatives[n] for n in asked}

    def _safely_met(self, errors: dict[str, np.ndarray]) -> bool:
        """Never true of a tolerance with a part that only the final validation can measure."""
        tolerance = self._tolerance
        if (
            tolerance is None
            or tolerance.violations is not None
            or not errors.keys() >= set(tolerance.greeks)
        ):
            return False
        limits: dict[str, ErrorLimits] = {"price": tolerance, **tolerance.greeks}
        coverage = min(len(self._held_out) / 1000, 1.0)
        met = [
            error_statistics(errors[quantity])[name] <= limit * _SAFE[name][0] * coverage ** _SAFE[name][1]
            for quantity in limits
            for name, limit in limits[quantity].limits().items()
        ]
        return bool(met) and all(met)

    def observe(self, step: int, theta: np.ndarray, loss: float) -> bool:
        """Record a point of the fit, and say whether it safely meets the tolerance."""
        record = self._record
        errors = self._errors(theta) if len(self._held_out) else None
        rmse = rms(errors["price"]) if errors else None
        if not np.isfinite([loss, rmse or 0.0]).all():
            return False
        seconds = time.perf_counter() - self._started
        record.history.append({"step": step, "seconds": seconds, "loss": loss, "validation_rmse": rmse})
        met = errors is not None and self._safely_met(errors)
        if rmse is not None:
            record.best_rmse = min(rmse, record.best_rmse or rmse)
        # With nothing held out the latest is kept: a lower training loss may only be an overfit.
        if met or rmse is None or rmse <= _AS_GOOD * (record.best_rmse or 0.0):
            self._kept = theta.copy()
        return met

    def sees_noise(self, training_rmse: float) -> bool:
        """Whether the loss now only creeps down, at an error that the held-out labels share.

        Exact labels creep too, but a fit gets much closer to them than to those held out.
        """
        if len(self.history) < 6 or not len(self._held_out):
            return False
        losses, held_out = ([row[key] for row in self.history] for key in ("loss", "validation_rmse"))
        creeps = min(losses[-4:]) > 0.9 * min(losses[:-4]) and min(held_out[-4:]) > 0.98 * min(held_out[:-4])
        return creeps and held_out[-1] < 1.3 * training_rmse

    def status(self) -> str:
        last = self.history[-1] if self.history else {"validation_rmse": None}
        return "" if last["validation_rmse"] is None else f"held-out RMSE {last['validation_rmse']:.2e}"

    def save(self, state: dict[str, Any], *, final: bool) -> None:
        """Checkpoint the optimiser's state with our own, now and then."""
        if self._checkpoint and (final or time.perf_counter() - self._saved > _CHECKPOINT_SECONDS):
            arrays = {key: value for key, value in state.items() if isinstance(value, np.ndarray)}
            numbers = {key: value for key, value in state.items() if key not in arrays}
            description = {"optimizer": numbers, "record": asdict(self._record)}
            write_tensors(self._checkpoint, {**arrays, "kept": self._kept}, description)
            self._saved = time.perf_counter()

    def restore(self) -> dict[str, Any] | None:
        """What `save` last wrote, if anything."""
        if not self._checkpoint or not self._checkpoint.exists():
            return None
        arrays, saved = read_tensors(self._checkpoint)
        self._record, self._kept = _Record(**saved["record"]), arrays.pop("kept")
        self._started -= self.history[-1]["seconds"] if self.history else 0.0
        return arrays | saved["optimizer"]
