"""What errors against a noisy reference show of the true ones."""

import numpy as np

from asymcli.core.accuracy import rms
from asymcli.core.box import Column
from asymcli.validation.scores import statistics


def at_most(errors: Column, std: Column) -> dict[str, float]:
    """What each statistic of the true errors is confidently under, given the noise in those seen."""
    squares = errors**2 - std**2
    rmse = np.sqrt(max(squares.mean() + 2.0 * squares.std() / np.sqrt(len(errors)), 0.0))
    # Noise only adds to a mean size, but may by chance hide the one largest error.
    return statistics(np.abs(errors) + std) | {"rmse": rmse, "mean": min(np.abs(errors).mean(), rmse)}


def at_least(errors: Column, std: Column | None) -> dict[str, float]:
    """A standard error from few paying paths can be far too small, so none counts as below the usual."""
    noise = 0.0 if std is None else 6.0 * np.maximum(std, rms(std))
    return statistics(np.maximum(np.abs(errors) - noise, 0.0))
