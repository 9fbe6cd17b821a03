"""A variance that reverts to a long-run level, as Heston's does."""

from asymcli.maths import ops
from asymcli.maths.dual import Value, plain


def memory(decay: Value) -> Value:
    """`(1 − exp(−decay)) / decay`: the share of a life for which today's variance counts."""
    safe = ops.maximum(decay, 1e-5)
    return ops.where(plain(decay) < 1e-5, 1.0 - 0.5 * decay, (1.0 - ops.exp(-safe)) / safe)


def mean_variance(start: Value, level: Value, decay: Value) -> Value:
    """The expected variance averaged over a life, whose length times the speed of reversion is `decay`."""
    return level + (start - level) * memory(decay)
