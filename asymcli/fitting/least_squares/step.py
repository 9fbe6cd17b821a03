"""One damped Gauss–Newton step, bent to follow the loss's curved valleys.

A straight step leaves a narrow valley long before the valley ends. So the factored matrix is used again,
on the residuals where the step lands, to pull it back; and those corrections are mixed as Anderson (1965)
does. Each costs a pass over the batch, which is little beside the matrix.
"""

from dataclasses import dataclass

import numpy as np

from asymcli.fitting.least_squares.batches import SelectedResiduals
from asymcli.fitting.least_squares.curvature import Curvature

_CORRECTIONS = 12
_SLIGHT = 0.2  # of the fall that a step promises: no correction is made for less
_NOTHING = 1e-9  # of the objective: a step that promises less is not tried
_MOMENTUM = 0.8  # damping pulls a step towards this share of the last one, and not towards zero
_FINEST = 1e-8  # the loss below which float32 is given up in any case
_TOO_COARSE = 0.3  # float32 is given up once its slack holds a step back by this share of what the ridge does


def _mixed(moves: list[np.ndarray], slopes: list[np.ndarray], corrections: list[np.ndarray]) -> np.ndarray:
    """The affine mix of the corrected moves whose own correction would be the smallest."""
    products = -np.array(corrections) @ np.array(slopes).T
    scales = 1.0 / np.sqrt(np.abs(products.diagonal()) + 1e-300)
    shares = scales * np.linalg.lstsq(scales[:, None] * products * scales, scales, rcond=1e-10)[0]
    return shares / shares.sum() @ (np.array(moves) + np.array(corrections))


@dataclass
class Descent:
    """Where a fit stands, and what its last steps have shown."""

    theta: np.ndarray
    last_move: np.ndarray
    last_fall: float = 0.0  # of the objective
    damping: float = 1e-2
    slack: float = 2e-6  # that a float32 matrix needs, as a share of its diagonal; zero for float64

    def step(self, batch: SelectedResiduals, decay: np.ndarray, stiffness: np.ndarray) -> Curvature | None:
        """Move downhill if any damping allows it. `stiffness` multiplies each parameter's damping."""
        axes, gram, gradient, loss = batch.normal_equations(
            self.theta, "float32" if self.slack else "float64"
        )
        gradient, objective = gradient + decay * self.theta, loss + decay @ self.theta**2
        drift, is_coarse, self.last_fall = _MOMENTUM * self.last_move, False, 0.0
        for _ in range(16):
            damping = self.damping * stiffness
            curvature = Curvature.of(axes, gram, decay + damping, self.slack)
            if curvature is None and self.slack:
                self.slack *= 4.0
                continue
            if curvature is not None:
                move = -curvature.solve(gradient - damping * drift)
                held_back = self.slack * gram.diagonal() @ axes.turn(move) ** 2
                is_coarse = held_back > _TOO_COARSE * curvature.ridge @ move**2
                promised = (damping * (move - drift) - gradient) @ move
                if abs(promised) < _NOTHING * objective:
                    break
                move, reached, passes = self._corrected(
                    batch, curvature, move, decay, damping * drift, objective, promised
                )
                if reached < objective:
                    self.theta, self.last_move, self.last_fall = self.theta + move, move, objective - reached
                    self._adapt(self.last_fall / promised, passes)
                    break
            self.damping, drift = min(2.0 * self.damping, 1e6), 0.5 * drift
        if is_coarse or curvature is None or loss < _FINEST:
            self.slack = 0.0
        return curvature

    def _corrected(
        self,
        batch: SelectedResiduals,
        curvature: Curvature,
        move: np.ndarray,
        decay: np.ndarray,
        push: np.ndarray,
        before: float,
        promised: float,
    ) -> tuple[np.ndarray, float, int]:
        """The best move found, the objective there, and the passes that it took."""
        best, lowest, setbacks = move, np.inf, 0
        moves, slopes, corrections = [], [], []
        for passes in range(1, _CORRECTIONS + 1):  # noqa: B007
            pull, loss = batch.pull(self.theta, self.theta + move)
            objective = loss + decay @ (self.theta + move) ** 2
            if objective < lowest:
                best, lowest = move, objective
            else:
                setbacks += 1
            slopes.append(pull + decay * self.theta + curvature.ridge * move - push)
            corrections.append(-curvature.solve(slopes[-1]))
            to_gain = min(-corrections[-1] @ slopes[-1], lowest - (before - promised))
            if setbacks > 1 or not _SLIGHT * promised < to_gain or not np.isfinite(objective):
                break
            moves.append(move)
            move = _mixed(moves, slopes, corrections)
        return best, lowest, passes

    def _adapt(self, kept_promise: float, passes: int) -> None:
        if kept_promise > 0.6:
            self.damping = max(self.damping / (3.0 if kept_promise > 0.9 and passes <= 3 else 2.0), 1e-20)
        elif kept_promise < 0.25:
            self.damping *= 1.5
