"""The networks that a search tries: newcomers of many kinds, and its leaders with a unit more."""

import math
from dataclasses import replace

import numpy as np

from asymcli.fitting.least_squares.residuals import Problem
from asymcli.fitting.search.entrant import Entrant
from asymcli.fitting.sizes import layers_of
from asymcli.models.cores.activations import Activation, units

# Activations and depths. Which suits a price cannot be told beforehand, and a mixed field does best.
OF_OPTIONS: tuple[tuple[Activation, int], ...] = (
    ("product-black", 2),
    ("product-black", 3),
    ("softplus-black", 2),
    ("softplus-black", 3),
)
PLAIN: tuple[tuple[Activation, int], ...] = (("softplus", 3), ("tanh", 3))

_OPTIONS = (1, 2, 2, 3)
_WEIGHTS_PER_OPTION = 240  # for each so many there may be one more
_MOST_WEIGHTS = 1100
_SMALLEST = 0.35  # of the most weights
_SHALLOW, _DEEPER = 220, 2  # each doubling of the residuals beyond these adds a layer, up to so many
_GROWTH = 0.25  # of a layer
_GAIN = 0.6  # of the usual first weights: exponentials of larger ones start far out


def most_weights(residuals: int) -> float:
    """Few enough that a network cannot fit its labels without finding their structure."""
    return float(min(0.7 * residuals, 4.0 * residuals**0.75, _MOST_WEIGHTS))


def newcomer(kind: Problem, residuals: int, rng: np.random.Generator) -> Entrant:
    """With the features, form, and activation of `kind`, and at least its depth."""
    depth = len(kind.hidden) + int(np.clip(np.log2(residuals / _SHALLOW) + rng.random(), 0, _DEEPER))
    weights = most_weights(residuals) * rng.uniform(_SMALLEST, 1.0)
    options = int(rng.choice(_OPTIONS) + rng.integers(1 + int(weights) // _WEIGHTS_PER_OPTION))
    hidden = layers_of(kind.activation, depth, len(kind.coordinates.matrix), weights, options)
    problem = replace(kind, hidden=hidden)
    return Entrant(problem, _GAIN * problem.start(int(rng.integers(2**31))))


def grown(entrant: Entrant, rng: np.random.Generator) -> Entrant:
    """The same prices, from a network with more units in one of its layers."""
    old = entrant.problem
    hidden, layer = list(old.hidden), int(rng.integers(len(old.hidden)))
    rows = units(old.activation, len(hidden))[layer].rows
    hidden[layer] += rows * math.ceil(max(_GROWTH * hidden[layer], 2) / rows)
    problem, network = replace(old, hidden=tuple(hidden)), old.unpack(entrant.theta)[0]
    return Entrant(problem, problem.holding(network.weights, network.biases, int(rng.integers(2**31))))
