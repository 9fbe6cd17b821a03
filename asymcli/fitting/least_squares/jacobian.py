"""A network's Jacobian as outer products, and the axes in which float32 is enough for `JᵀJ`.

Plain `JᵀJ` spans twelve orders of magnitude, of which float32 holds seven. Most of that range comes from
the likeness of one layer's units to each other. On the principal axes of each layer's two factors it
moves to the diagonal, where it costs a Cholesky factor no accuracy.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from asymcli.fitting.least_squares.backend import Backend
from asymcli.maths import ops
from asymcli.maths.dual import Value


@dataclass(frozen=True)
class Axes:
    """An orthogonal change of parameters: a layer's matrix W becomes `left @ W @ right.T`."""

    layers: list[tuple[np.ndarray, np.ndarray]]

    @classmethod
    def of(cls, jacobians: Sequence["Jacobian"], backend: Backend) -> "Axes":
        def principal(factors: Sequence[Value]) -> np.ndarray:
            moments = backend.get(sum(factor @ factor.T for factor in factors))
            return np.linalg.eigh(np.nan_to_num(moments))[1].T

        layers = []
        for blocks in zip(*(jacobian.layers for jacobian in jacobians), strict=True):
            lefts, rights = zip(*(pair for pairs in blocks for pair in pairs), strict=True)
            layers.append((principal(lefts), principal(rights)))
        return cls(layers)

    def spans(self) -> Iterator[tuple[slice, np.ndarray, np.ndarray]]:
        start = 0
        for left, right in self.layers:
            yield slice(start, start := start + len(left) * len(right)), left, right

    def inverse(self) -> "Axes":
        return Axes([(left.T, right.T) for left, right in self.layers])

    def turn(self, vector: np.ndarray) -> np.ndarray:
        turned = vector.copy()
        for span, left, right in self.spans():
            turned[span] = (left @ vector[span].reshape(len(left), -1) @ right.T).ravel()
        return turned

    def add_ridge(self, matrix: np.ndarray, ridge: np.ndarray) -> None:
        """Add `diag(ridge)`, turned. The ridge must be the same for every unit of a layer."""
        for span, _, right in self.spans():
            block = (right * ridge[span][: len(right)]) @ right.T
            for start in range(span.start, span.stop, len(right)):
                matrix[start : start + len(right), start : start + len(right)] += block
        rest = np.arange(span.stop, len(ridge))
        matrix[rest, rest] += ridge[rest]


@dataclass(frozen=True)
class Jacobian:
    """For each layer, pairs (left, right) whose outer products sum to its part. A column is a residual."""

    layers: list[list[tuple[Value, Value]]]
    of_form: list[Value]

    def __add__(self, other: "Jacobian") -> "Jacobian":
        layers = [ours + theirs for ours, theirs in zip(self.layers, other.layers, strict=True)]
        return Jacobian(
            layers, [ours + theirs for ours, theirs in zip(self.of_form, other.of_form, strict=True)]
        )

    def dense(self, turns: list[tuple[Value, Value]], precision: str) -> Value:
        """A row for each parameter on the axes of `turns`."""
        like = self.layers[0][0][0]
        xp = ops.namespace(like)
        size, dtype = sum(len(left) * len(right) for left, right in turns), getattr(xp, precision)
        matrix, start = (
            xp.empty((size + len(self.of_form), like.shape[1]), dtype=dtype, device=like.device),
            0,
        )
        for pairs, (of_left, of_right) in zip(self.layers, turns, strict=True):
            (left, right), *others = (
                (xp.astype(of_left @ left, dtype)[:, None], xp.astype(of_right @ right, dtype))
                for left, right in pairs
            )
            part = matrix[start : (start := start + len(left) * len(right))].reshape(len(left), *right.shape)
            xp.multiply(left, right, out=part)
            for left, right in others:
                part += left * right
        for place, row in enumerate(self.of_form, start):
            matrix[place] = row
        return matrix

    def times(self, vector: Value) -> Value:
        """`Jᵀ vector`, with no dense matrix."""
        xp = ops.namespace(vector)
        parts = [sum((left * vector) @ right.T for left, right in pairs) for pairs in self.layers]
        parts += [row @ vector for row in self.of_form]
        return xp.concat([xp.reshape(part, (-1,)) for part in parts])
