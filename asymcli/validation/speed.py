"""The surrogate's measured speed, and the number of prices after which training has paid for itself."""

import math
import timeit
from collections.abc import Callable
from typing import Any

import numpy as np

from asymcli.serving.surrogate import Surrogate
from asymcli.validation.evidence import Evidence, points_at, taken_by

BATCH_CELLS = 2**16  # rows × the core's width: one block of work, so it has one core as the pricer did
REPEATS = 7


def _quickest(call: Callable[[], Any]) -> float:
    return min(timeit.repeat(call, number=1, repeat=REPEATS))


def speed(surrogate: Surrogate, evidence: Evidence) -> dict[str, float | None]:
    """Times are of one core, with the domain guard on."""
    count = int(np.clip(BATCH_CELLS // surrogate.function.core.width, 512, 4_096))
    labels = evidence.train or evidence.test
    points = taken_by(surrogate, points_at(labels, np.arange(count) % len(labels)))
    batch = {name: points[name] for name in surrogate.inputs}
    seconds = _quickest(lambda: surrogate.price(batch, outside="blank")) / count
    single = {name: column[0].item() for name, column in batch.items()}
    by_keyword = "outside" not in single and surrogate.in_domain(single)
    pricer, training = evidence.pricer_seconds, evidence.training_seconds
    saved = max((pricer or 0.0) - seconds, 0.0)
    return {
        "surrogate_seconds": seconds,
        "single_call_seconds": _quickest(lambda: surrogate.price(**single)) if by_keyword else None,
        "pricer_seconds": pricer,
        "speed_up": pricer / seconds if pricer else None,
        "training_seconds": training,
        "payback_prices": math.ceil(training / saved) if training and saved else None,
    }
