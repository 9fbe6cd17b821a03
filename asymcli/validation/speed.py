"""The surrogate's measured speed, and the number of prices after which training has paid for itself."""

import math
import timeit

import numpy as np

from asymcli.models.surrogate import Surrogate
from asymcli.validation.evidence import Evidence, points_at, taken_by

BATCH, GP_BATCH = 4_096, 256  # one block of work, so the surrogate has one core as the pricer did
REPEATS = 5


def speed(surrogate: Surrogate, evidence: Evidence) -> dict[str, float | None]:
    rows = np.arange(GP_BATCH if surrogate.has_std else BATCH) % len(evidence.test)
    batch = taken_by(surrogate, points_at(evidence.test, rows))
    single = {name: column[0].item() for name, column in batch.items()}

    def quickest(points: dict) -> float:
        return min(
            timeit.repeat(lambda: surrogate.price(points, outside="extrapolate"), number=1, repeat=REPEATS)
        )

    seconds = quickest(batch) / len(rows)
    pricer, training = evidence.pricer_seconds, evidence.training_seconds
    return {
        "surrogate_seconds": seconds,
        "single_call_seconds": quickest(single),
        "pricer_seconds": pricer,
        "speed_up": pricer / seconds if pricer else None,
        "training_seconds": training,
        "payback_prices": math.ceil(training / (pricer - seconds))
        if training and pricer and pricer > seconds
        else None,
    }
