"""A fully connected network with one output. Arrays hold a row for each unit and a column for each point."""

from dataclasses import dataclass
from typing import Literal

from asymcli.maths import ops
from asymcli.maths.dual import Dual, Value, chain
from asymcli.models.cores.base import Core


def _softplus_slope(h: Value) -> Value:
    return 1.0 - ops.exp(-h)


def _softplus(z: Value) -> Value:
    if isinstance(z, Dual):
        return chain(lambda v: ((h := _softplus(v)), (_softplus_slope(h),)), z)
    if hasattr(z, "requires_grad"):  # autograd is several times quicker through torch's own
        return ops.namespace(z).nn.functional.softplus(z, threshold=40.0)
    size = ops.sign(z) * z
    return 0.5 * (z + size) + ops.log(1.0 + ops.exp(-size))


# Each activation, and its slope in terms of its own output.
_ACTIVATIONS = {
    "tanh": (ops.tanh, lambda h: 1.0 - h * h),
    "softplus": (_softplus, _softplus_slope),
}


@dataclass(frozen=True)
class Network(Core):
    weights: tuple[Value, ...]  # for each layer, outputs × inputs
    biases: tuple[Value, ...]  # for each layer, a column
    activation: Literal["tanh", "softplus"]

    @property
    def width(self) -> int:
        return max(max(weight.shape) for weight in self.weights)

    @property
    def hidden(self) -> tuple[int, ...]:
        return tuple(weight.shape[0] for weight in self.weights[:-1])

    def forward(self, features: Value) -> tuple[Value, list[Value]]:
        """The output, and each layer's input."""
        activate = _ACTIVATIONS[self.activation][0]
        inputs: list[Value] = []
        z = features
        for weight, bias in zip(self.weights, self.biases, strict=True):
            inputs.append(activate(z) if inputs else z)
            z = ops.matmul(weight, inputs[-1])
            z += bias
        return z[0, :], inputs

    def backward(self, inputs: list[Value]) -> list[Value]:
        """The output's derivative in each hidden layer's values before activation, first layer first."""
        slope = _ACTIVATIONS[self.activation][1]
        deltas: list[Value] = []
        for weight, hidden in zip(self.weights[:0:-1], inputs[:0:-1], strict=True):
            delta = slope(hidden)
            delta *= ops.matmul(weight.T, deltas[-1]) if deltas else weight.T
            deltas.append(delta)
        return deltas[::-1]

    def value(self, features: Value) -> Value:
        return self.forward(features)[0]

    def value_and_gradient(self, features: Value) -> tuple[Value, Value]:
        value, inputs = self.forward(features)
        return value, ops.matmul(self.weights[0].T, self.backward(inputs)[0])
