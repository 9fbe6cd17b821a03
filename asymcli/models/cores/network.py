"""A fully connected network with one output. Arrays hold a row for each unit and a column for each point."""

from dataclasses import dataclass
from typing import Any

from asymcli.maths import ops
from asymcli.maths.dual import Value
from asymcli.models.cores.activations import Activation, Pull, units
from asymcli.models.cores.base import Core


@dataclass(frozen=True)
class Network(Core):
    """`hₗ = unit(Wₗ hₗ₋₁ + bₗ)` for each hidden layer, and then one affine output."""

    weights: tuple[Value, ...]  # for each layer, outputs × inputs
    biases: tuple[Value, ...]  # for each layer, a column
    activation: Activation

    @property
    def width(self) -> int:
        return max(max(weight.shape) for weight in self.weights)

    @property
    def hidden(self) -> tuple[int, ...]:
        return tuple(weight.shape[0] for weight in self.weights[:-1])

    def forward(self, features: Value) -> tuple[Value, list[Value], list[Pull]]:
        """The output, each layer's input, and the way back through each hidden layer."""
        inputs, pulls = [features], []
        z = ops.matmul(self.weights[0], features)
        z += self.biases[0]
        later = zip(
            units(self.activation, len(self.weights) - 1), self.weights[1:], self.biases[1:], strict=True
        )
        for unit, weight, bias in later:
            outputs, pull = unit.apply(z)
            inputs.append(outputs)
            pulls.append(pull)
            z = ops.matmul(weight, outputs)
            z += bias
        return z[0, :], inputs, pulls

    def backward(self, pulls: list[Pull]) -> list[Value]:
        """The output's derivative in each hidden layer's sums, first layer first."""
        deltas: list[Value] = []
        for weight, pull in zip(self.weights[:0:-1], pulls[::-1], strict=True):
            deltas.append(pull(ops.matmul(weight.T, deltas[-1]) if deltas else weight.T))
        return deltas[::-1]

    def value(self, features: Value) -> Value:
        return self.forward(features)[0]

    def value_and_gradient(self, features: Value) -> tuple[Value, Value]:
        value, _, pulls = self.forward(features)
        return value, ops.matmul(self.weights[0].T, self.backward(pulls)[0])


class Mean(Core):
    """The mean of `members`, which are networks of one size that see the same features."""

    members: tuple[Any, ...]

    @property
    def width(self) -> int:
        return int(self.members[0].width)

    @property
    def hidden(self) -> tuple[int, ...]:
        return tuple(self.members[0].hidden)

    def value(self, features: Value) -> Value:
        return sum(member.value(features) for member in self.members) * (1.0 / len(self.members))

    def value_and_gradient(self, features: Value) -> tuple[Value, Value]:
        values, gradients = zip(*(each.value_and_gradient(features) for each in self.members), strict=True)
        return sum(values) * (1.0 / len(values)), sum(gradients) * (1.0 / len(values))


@dataclass(frozen=True)
class Ensemble(Mean):
    """The mean of several small networks."""

    members: tuple[Network, ...]
