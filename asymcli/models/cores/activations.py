"""What a hidden layer does to its sums. Some units take several rows, which lie next to each other."""

from collections.abc import Callable, Sequence
from typing import Literal, NamedTuple

from asymcli.maths import ops
from asymcli.maths.black import normal_cdf, normal_pdf
from asymcli.maths.dual import Dual, Value, chain

Activation = Literal["tanh", "softplus", "softplus-black", "product-black"]

Pull = Callable[[Value], Value]
"""From the derivatives in a layer's outputs to those in its sums."""

# With these, sums near one give an option on a forward some 30% from its strike, and outputs near one.
_MONEYNESS, _DEVIATION, _NOTIONAL = 0.3, 0.25, 4.0
_LEAST_DEVIATION = 1e-12  # or one that underflows would make a Greek NaN


class Unit(NamedTuple):
    """A kind of hidden unit. `apply` gives a layer's outputs, and the way back through it."""

    rows: int  # of sums that it takes, and of outputs that it gives
    apply: Callable[[Value], tuple[Value, Pull]]


def _tanh(z: Value) -> tuple[Value, Pull]:
    h = ops.tanh(z)
    return h, lambda delta: (1.0 - h * h) * delta


def _softplus_slope(h: Value) -> Value:
    return 1.0 - ops.exp(-h)


def sigmoid(z: Value) -> Value:
    """`1 / (1 + exp(−z))`, with no overflow."""
    if hasattr(z, "requires_grad"):  # torch's own is eight times quicker than its tanh
        return z.sigmoid()
    return 0.5 + 0.5 * ops.tanh(0.5 * z)


def softplus(z: Value) -> Value:
    """`log(1 + exp(z))`, with no overflow."""
    if isinstance(z, Dual):
        return chain(lambda v: ((h := softplus(v)), (_softplus_slope(h),)), z)
    if hasattr(z, "requires_grad"):  # autograd is several times quicker through torch's own
        return ops.namespace(z).nn.functional.softplus(z, threshold=40.0)
    size = ops.sign(z) * z
    return 0.5 * (z + size) + ops.log(1.0 + ops.exp(-size))


def _softplus(z: Value) -> tuple[Value, Pull]:
    h = softplus(z)
    return h, lambda delta: _softplus_slope(h) * delta


def _parted(x: Value, rows: int) -> list[Value]:
    return [x[row::rows, :] for row in range(rows)]


def _product(z: Value) -> tuple[Value, Pull]:
    """`m · exp(u / 2)` and `m`. Of logarithms it makes terms such as `rate · maturity / vol²`."""
    m, u = _parted(z, 2)
    factor = ops.exp(0.5 * u)
    product = m * factor

    def pull(delta: Value) -> Value:
        of_product, of_m = _parted(delta, 2)
        return ops.interleaved([of_product * factor + of_m, 0.5 * of_product * product])

    return ops.interleaved([product, m]), pull


def _black(z: Value) -> tuple[Value, Pull]:
    """A call, a digital and a forward, from the logarithms of the asset, the cash and the deviation."""
    of_asset, of_cash, of_deviation = _parted(z, 3)
    asset, cash = ops.exp(_MONEYNESS * of_asset), ops.exp(_MONEYNESS * of_cash)
    deviation = _DEVIATION * ops.exp(of_deviation) + _LEAST_DEVIATION
    d1 = _MONEYNESS * (of_asset - of_cash) / deviation + 0.5 * deviation
    held, owed = asset * normal_cdf(d1), cash * normal_cdf(d1 - deviation)

    def pull(delta: Value) -> Value:
        call, digital, forward = _parted(delta, 3)
        call, forward, vega = _NOTIONAL * call, _NOTIONAL * forward, asset * normal_pdf(d1)
        peak = digital * vega / deviation
        parts: Sequence[Value] = (
            _MONEYNESS * (call * held + forward * asset + peak),
            _MONEYNESS * ((digital - call) * owed - forward * cash - peak),
            vega * (call * deviation - digital * d1),
        )
        return ops.interleaved(parts)

    return ops.interleaved([_NOTIONAL * (held - owed), owed, _NOTIONAL * (asset - cash)]), pull


BLACK = Unit(3, _black)
_UNITS = {
    "tanh": Unit(1, _tanh),
    "softplus": Unit(1, _softplus),
    "product": Unit(2, _product),
    "black": BLACK,
}


def units(activation: str, layers: int) -> list[Unit]:
    """The unit of each hidden layer. In a name of two parts the second is the last layer's."""
    names = activation.split("-")
    return [_UNITS[names[0]]] * (layers - 1) + [_UNITS[names[-1]]]
