"""Adam on minibatches through torch's autograd: the recipe of the papers that we reproduce."""

import math
from collections.abc import Iterator

import numpy as np
import torch

from asymcli import threads
from asymcli.core.streams import Stream, generator
from asymcli.fitting.least_squares.backend import serial_torch
from asymcli.fitting.least_squares.monitor import Monitor, Stop
from asymcli.fitting.least_squares.residuals import Problem, Rows
from asymcli.fitting.settings import Adam
from asymcli.labels.dataset import Dataset
from asymcli.maths.dual import Value
from asymcli.system import progress

_PREPARED_ROWS = 16384  # whose features are made at once, which bounds the memory
_MOMENTS = ("step", "exp_avg", "exp_avg_sq")


def _minibatches(
    problem: Problem, labels: Dataset, size: int, rng: np.random.Generator
) -> Iterator[list[Rows]]:
    """One epoch, each minibatch as a list of blocks. A derivative is seen along one random direction."""
    order = rng.permutation(len(labels)) if size < len(labels) else np.arange(len(labels))
    chunk = size * max(_PREPARED_ROWS // size, 1)
    for start in range(0, len(labels), chunk):
        part = labels.take(order[start : start + chunk])
        rows = problem.rows(
            part, rng.integers(problem.directions, size=len(part)) if problem.directions else None
        )
        for first in range(0, len(part), size):
            length = min(size, len(part) - first)
            blocks = threads.blocks(length, 4 * problem.backend.block_rows)
            yield [rows[first + block.start : first + block.stop] for block in blocks]


def _loss_and_gradient(
    problem: Problem, theta: Value, blocks: list[Rows], slope_weight: float
) -> tuple[Value, Value]:
    def of_block(rows: Rows) -> tuple[Value, Value]:
        of_price, of_slope = problem.errors(*problem.unpack(theta), rows)
        loss = of_price @ of_price
        if of_slope is not None:
            loss = loss + slope_weight * problem.directions * (of_slope @ of_slope)
        return loss.detach(), torch.autograd.grad(loss, theta)[0]

    count = sum(len(rows.price) for rows in blocks)
    losses, gradients = zip(*threads.in_order(of_block, blocks), strict=True)
    return sum(losses) / count, sum(gradients) / count


def minimise(
    problem: Problem,
    labels: Dataset,
    monitor: Monitor,
    start: np.ndarray,
    *,
    settings: Adam,
    slope_weight: float,
    seed: int,
) -> Stop:
    """Fit, leave the best parameters in `monitor`, and say why it stopped."""
    backend = problem.backend
    state = monitor.restore() or {"theta": start, "epoch": 0, "stopped": ""}
    theta = backend.put(state["theta"]).requires_grad_()
    optimizer = torch.optim.Adam([theta])
    if state["epoch"]:
        moments = {name: torch.from_numpy(state[name]) for name in _MOMENTS}
        optimizer.load_state_dict({**optimizer.state_dict(), "state": {0: moments}})
    size = len(labels) if settings.batch_size == "full" else settings.batch_size

    with progress.task("Fitting", settings.epochs) as advance, serial_torch(), threads.serial_blas:
        advance(state["epoch"], "")
        while not state["stopped"]:
            angle = math.pi * state["epoch"] / settings.epochs if settings.schedule == "cosine" else 0.0
            optimizer.param_groups[0]["lr"] = settings.learning_rate * 0.5 * (1.0 + math.cos(angle))
            losses = []
            for blocks in _minibatches(
                problem, labels, size, generator(Stream.MINIBATCHES, seed, state["epoch"])
            ):
                loss, theta.grad = _loss_and_gradient(problem, theta, blocks, slope_weight)
                optimizer.step()
                losses.append(loss)
            state["epoch"] += 1
            mean_loss, is_last = float(sum(losses) / len(losses)), state["epoch"] == settings.epochs
            with np.errstate(all="ignore"):
                state["stopped"] = monitor.observe(
                    state["epoch"], backend.get(theta), mean_loss, is_last=is_last
                )
            state |= {name: backend.get(optimizer.state[theta][name]) for name in _MOMENTS}
            monitor.save(state | {"theta": backend.get(theta)})
            advance(1, monitor.status())
    return Stop(state["stopped"])
