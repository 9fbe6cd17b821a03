"""VML and DML as least squares: the residuals of a form around a network, and their Jacobian.

A residual is one label's error in value, or in its derivative along one direction. With `n` the
network's output and `ṅ` its derivative along that direction, dual numbers give the form's seeds
`a = ∂r/∂n` and `b = ∂r/∂ṅ`, and one backward pass gives `a·∂n/∂θ + b·∂ṅ/∂θ` for any form.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import Any

import numpy as np

from asymcli.core.streams import Stream, generator
from asymcli.fitting.coordinates import Coordinates, input_steps
from asymcli.fitting.least_squares.backend import Backend
from asymcli.fitting.least_squares.jacobian import Jacobian
from asymcli.labels.dataset import Dataset
from asymcli.maths import ops
from asymcli.maths.dual import Dual, Point, Value, linear, plain, split
from asymcli.models.cores.network import Network
from asymcli.models.domain import Domain
from asymcli.models.forms.base import Form
from asymcli.models.model import Model, Shape
from asymcli.structure import Structure

_SEEDS, _ALONG = 1, 2  # the levels of the two kinds of dual number


def _along(value: Value, tangent: Value) -> Dual:
    return Dual(value, {"along": tangent}, _ALONG)


def _parts(x: Value) -> tuple[Value, Value]:
    """The value, and the derivative along the direction, or None."""
    value, partials = split(x, _ALONG)
    return value, partials.get("along")


def _with_row(inputs: Value, of_bias: float) -> Value:
    xp = ops.namespace(inputs)
    return xp.concat([inputs, xp.full_like(inputs[:1], of_bias)])


@dataclass(frozen=True)
class Rows:
    """Labels ready for the network. Where they have directions, features and terms are dual numbers."""

    features: Value
    terms: Point
    price: Value
    slope: Value  # None for value residuals

    def __getitem__(self, index: Any) -> "Rows":
        def take(x: Value) -> Value:
            return linear(lambda array: array if isinstance(array, float) else array[..., index], x)

        terms = {name: take(term) for name, term in self.terms.items()}
        return Rows(
            take(self.features), terms, self.price[index], None if self.slope is None else self.slope[index]
        )


@dataclass(frozen=True)
class Problem:
    """What is fitted. θ holds each unit's weights and bias, then the form's parameters if they train."""

    shape: Shape
    coordinates: Coordinates
    hidden: Sequence[int]
    activation: Any
    trains_form: bool
    backend: Backend
    structure: Structure = field(default_factory=Structure)
    is_in_vol: bool = False  # whether residuals are weighed so as to be errors in Black vol

    @property
    def directions(self) -> int:
        return len(self.coordinates.directions)

    @property
    def size(self) -> int:
        return sum(outputs * (inputs + 1) for inputs, outputs in self.layers()) + len(self._form_parameters)

    @property
    def _form_parameters(self) -> Sequence[float]:
        return self.shape.form.parameters if self.trains_form else ()

    def layers(self) -> Iterator[tuple[int, int]]:
        return pairwise([len(self.coordinates.matrix), *self.hidden, 1])

    def start(self, seed: int) -> np.ndarray:
        rng = generator(Stream.WEIGHTS, seed)
        parts = []
        for inputs, outputs in self.layers():
            gain = 0.1 if outputs == 1 else 1.0
            weights = rng.normal(0.0, gain / np.sqrt(inputs), (outputs, inputs))
            parts.append(np.hstack([weights, rng.normal(0.0, 0.3 * gain, (outputs, 1))]).ravel())
        return np.concatenate([*parts, self._form_parameters])

    def holding(self, weights: Sequence[np.ndarray], biases: Sequence[np.ndarray], seed: int) -> np.ndarray:
        """Those of a network that may be narrower. New units start at random, and nothing reads them yet."""
        theta = self.start(seed)
        views = self.unpack(theta)[0]
        for new, old in zip(views.weights + views.biases, [*weights, *biases], strict=True):
            new[: len(old)] = np.pad(old, [(0, 0), (0, new.shape[1] - old.shape[1])])
        return theta

    def stiffness(self) -> np.ndarray:
        """What multiplies each parameter's damping: more for the last layer, whose weights are small."""
        stiffness, end = np.ones(self.size), self.size - len(self._form_parameters)
        stiffness[end - self.hidden[-1] - 1 : end] = 10.0
        return stiffness

    def unpack(self, theta: Value) -> tuple[Network, Form]:
        weights, biases, start = [], [], 0
        for inputs, outputs in self.layers():
            layer = theta[start : (start := start + outputs * (inputs + 1))].reshape(outputs, -1)
            weights.append(layer[:, :-1])
            biases.append(layer[:, -1:])
        form: Any = self.shape.form
        if self.trains_form:
            form = replace(form, parameters=tuple(theta[start:]))
        return Network(tuple(weights), tuple(biases), self.activation), form

    def finished(self, theta: np.ndarray) -> tuple[Shape, Network]:
        """The fitted parts, with the normalisation folded into the first layer."""
        network, form = self.unpack(theta)
        if self.trains_form:
            form = replace(form, parameters=tuple(map(float, form.parameters)))  # type: ignore[type-var]
        first = network.weights[0] @ self.coordinates.matrix
        biases = (network.biases[0] - first @ self.coordinates.centre, *network.biases[1:])
        return replace(self.shape, form=form), replace(
            network, weights=(first, *network.weights[1:]), biases=biases
        )

    def model(self, theta: np.ndarray) -> Model:
        return Model("", *self.finished(theta), self.structure, Domain({}, {}))

    def rows(self, labels: Dataset, direction: np.ndarray | None = None) -> Rows:
        """The labels' value residuals, or their derivative residuals, each along its own direction."""
        put, coordinates = self.backend.put, self.coordinates
        point: dict[str, Value] = labels.fixed | labels.inputs
        slope = None
        if direction is not None:
            moves = dict(zip(self.shape.features.numeric, coordinates.directions[direction].T, strict=True))
            steps = {name: moves[name] * step for name, step in input_steps(self.shape, labels).items()}
            if (
                pieces := self.shape.features.pieces
            ):  # or the vast slopes beside a date would be all of the loss
                steps = {name: step * pieces.reach(point, name) for name, step in steps.items()}
            point |= {name: _along(point[name], step) for name, step in steps.items()}
            slope = put(np.sum([labels.derivatives[name] * step for name, step in steps.items()], axis=0))
        features, terms = self.shape.prepare(point)
        features = ops.matmul(coordinates.matrix, ops.stack(features, labels.price) - coordinates.centre)
        terms = {
            name: linear(lambda x: x if isinstance(x, float) else put(x), term)
            for name, term in terms.items()
        }
        return Rows(linear(put, features), terms, put(labels.price), slope)

    def errors(self, network: Network, form: Form, rows: Rows) -> tuple[Value, Value | None]:
        """The errors in value and, where the rows have directions, in slope, over the prices' spread."""
        price, slope = _parts(form.price(rows.terms, network.value(rows.features)))
        per_unit = 1.0 / self.coordinates.price_scale
        return (price - rows.price) * per_unit, None if rows.slope is None else (
            slope - rows.slope
        ) * per_unit

    def residuals(self, theta: Value, rows: Rows) -> Value:
        of_price, of_slope = self.errors(*self.unpack(theta), rows)
        return of_price if of_slope is None else of_slope

    def linearise(self, theta: Value, rows: Rows, weight: Value) -> tuple[Value, Jacobian]:
        """The residuals times `weight`, and their Jacobian."""
        network, form = self.unpack(theta)
        output, inputs, pulls = network.forward(rows.features)
        n, n_slope = _parts(output)
        seeded = Dual(n, {"n": 1.0}, _SEEDS)
        places = range(len(self._form_parameters))
        if self.trains_form:
            seeds = tuple(Dual(form.parameters[place], {place: 1.0}, _SEEDS) for place in places)
            form = replace(form, parameters=seeds)  # type: ignore[type-var]
        price, slope = _parts(form.price(rows.terms, seeded if n_slope is None else _along(seeded, n_slope)))
        weight = weight / self.coordinates.price_scale
        fitted, target = (price, rows.price) if rows.slope is None else (slope, rows.slope)
        partials = split(fitted, _SEEDS)[1]
        a = weight * partials.get("n", 0.0)
        b = None if rows.slope is None else weight * price.partials["n"]

        layers = []
        for delta, layer_input in zip([*network.backward(pulls), None], inputs, strict=True):
            (h, h_slope), (delta, delta_slope) = _parts(layer_input), _parts(delta)
            left, h = a[None, :] if delta is None else a * delta, _with_row(h, 1.0)
            if b is None:
                layers.append([(left, h)])
            elif delta is None:
                layers.append([(left, h), (b[None, :], _with_row(h_slope, 0.0))])
            else:
                layers.append([(left + b * delta_slope, h), (b * delta, _with_row(h_slope, 0.0))])
        of_form = [weight * partials.get(place, 0.0) for place in places]
        return (plain(fitted) - target) * weight, Jacobian(layers, of_form)
