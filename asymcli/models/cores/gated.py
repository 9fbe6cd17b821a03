"""The large network: the mean of a few residual networks of gated blocks, each ending in soft options.

Arrays hold a row for each unit and a column for each point.
"""

from dataclasses import dataclass, replace

from asymcli.maths import ops
from asymcli.maths.dual import Value
from asymcli.models.cores.activations import Pull, sigmoid, softplus
from asymcli.models.cores.base import Core
from asymcli.models.cores.network import Mean

_LEAST_WIDTH = 1e-6  # of an option's kink, so that nothing is divided by zero


@dataclass(frozen=True)
class GatedNetwork(Core):
    """For features x of about unit variance, and with each capital letter an affine map:

        h = E(x + (x² − 1) · (square + cube · x))     each feature is bent on its own, as a logarithm would
        h = h + B(silu(G h) · V h)                    once for each block (Shazeer, 2020)
        n = L h + mean(A h · w · softplus(2 M h / w))    where w = 2 · sigmoid(W h)

    The gates make products, such as vol² · maturity. Each term of the mean is a smoothed call whose amount,
    moneyness and width all follow the inputs, so that a kink can sharpen towards expiry.
    """

    square: Value  # a column, with a row for each feature
    cube: Value
    weights: tuple[Value, ...]  # outputs × inputs, of E, then of G, V and B for each block, then L, A, M, W
    biases: tuple[Value, ...]  # a column for each

    @property
    def width(self) -> int:
        return max(self.weights[0].shape)

    @property
    def hidden(self) -> tuple[int, ...]:
        return tuple(weight.shape[0] for weight in self.weights[1:-4:3])

    def shifted(self, amount: float) -> "GatedNetwork":
        """With a constant added to its output."""
        return replace(self, biases=(*self.biases[:-4], self.biases[-4] + amount, *self.biases[-3:]))

    def _affine(self, place: int, x: Value) -> Value:
        return ops.matmul(self.weights[place], x) + self.biases[place]

    def _back(self, place: int, delta: Value) -> Value:
        return ops.matmul(self.weights[place].T, delta)

    def _entry(self, x: Value) -> tuple[Value, Pull]:
        bend, amount = x * x - 1.0, self.square + self.cube * x

        def pull(delta: Value) -> Value:
            return self._back(0, delta) * (1.0 + 2.0 * x * amount + self.cube * bend)

        return self._affine(0, x + bend * amount), pull

    def _block(self, place: int, h: Value) -> tuple[Value, Pull]:
        gate, passed = self._affine(place, h), self._affine(place + 1, h)
        share = sigmoid(gate)
        opened = gate * share

        def pull(delta: Value) -> Value:
            inner = self._back(place + 2, delta)
            of_gate = inner * passed * (share + opened - opened * share)
            return delta + self._back(place, of_gate) + self._back(place + 1, inner * opened)

        return h + self._affine(place + 2, opened * passed), pull

    def _options(self, h: Value) -> tuple[Value, Pull]:
        amount, share = self._affine(-3, h) * (1.0 / len(self.weights[-3])), sigmoid(self._affine(-1, h))
        width = 2.0 * share + _LEAST_WIDTH
        z = 2.0 * self._affine(-2, h) / width
        soft = softplus(z)
        call = width * soft

        def pull(_: Value) -> Value:
            held = amount * sigmoid(z)
            of_width = (amount * soft - held * z) * (2.0 * share * (1.0 - share))
            of_amount = self._back(-3, call * (1.0 / len(self.weights[-3])))
            return of_amount + self._back(-2, 2.0 * held) + self._back(-1, of_width) + self.weights[-4].T

        return self._affine(-4, h)[0, :] + ops.column_sums(amount * call), pull

    def _forward(self, features: Value) -> tuple[Value, list[Pull]]:
        h, pull = self._entry(features)
        pulls = [pull]
        for place in range(1, len(self.weights) - 4, 3):
            h, pull = self._block(place, h)
            pulls.append(pull)
        value, pull = self._options(h)
        return value, [*pulls, pull]

    def value(self, features: Value) -> Value:
        return self._forward(features)[0]

    def value_and_gradient(self, features: Value) -> tuple[Value, Value]:
        (value, pulls), delta = self._forward(features), None
        for pull in reversed(pulls):
            delta = pull(delta)
        return value, delta


@dataclass(frozen=True)
class GatedEnsemble(Mean):
    """`unit` times the mean of its members, each of which sees `(features − centre) · scale`."""

    centre: Value  # a column, with a row for each feature
    scale: Value
    unit: float
    members: tuple[GatedNetwork, ...]

    def value(self, features: Value) -> Value:
        return self.unit * super().value((features - self.centre) * self.scale)

    def value_and_gradient(self, features: Value) -> tuple[Value, Value]:
        value, gradient = super().value_and_gradient((features - self.centre) * self.scale)
        return self.unit * value, gradient * (self.scale * self.unit)
