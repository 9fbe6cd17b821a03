"""A model as machine code. Each kind of call is compiled when it is first made."""

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from asymcli import threads
from asymcli.core.box import Column
from asymcli.core.quantity import Quantity
from asymcli.exports.graph import Graph
from asymcli.exports.machine_code import BatchKernel, PointKernel
from asymcli.exports.quantities import IN_DOMAIN, graph_of, hessian_times, quantities, traced_point
from asymcli.maths.dual import Point
from asymcli.models.model import Model

Columns = Mapping[str, Column]


class Job(NamedTuple):
    """What to compute on a block of points. `fill` sets a column for each output, and one for `in_domain`."""

    outputs: Sequence[str]
    fill: Callable[[Columns, Columns], None]


class Compiled:
    def __init__(self, model: Model, inputs: Sequence[str], greek_inputs: Sequence[str]) -> None:
        self._model, self._inputs, self._greek_inputs = model, inputs, greek_inputs
        self._first_order = [Quantity(), *map(Quantity, greek_inputs)]

    def __reduce__(self) -> tuple[Any, ...]:
        """The code is for this process alone."""
        return Compiled, (self._model, self._inputs, self._greek_inputs)

    def _graph(self, wanted: Sequence[Quantity]) -> Graph:
        return graph_of(
            self._inputs, quantities(self._model, traced_point(self._model, self._inputs), wanted)
        )

    def _job(self, graph: Graph) -> Job:
        kernel = BatchKernel(graph)

        def fill(point: Columns, results: Columns) -> None:
            kernel.fill([point[name] for name in graph.inputs], [results[name] for name in kernel.outputs])

        return Job(kernel.outputs[:-1], fill)

    @cached_property
    def one_price(self) -> PointKernel:
        return PointKernel(self._graph([Quantity()]))

    @cached_property
    def one_with_slopes(self) -> PointKernel:
        return PointKernel(self._graph(self._first_order))

    @cached_property
    def guard(self) -> Job:
        return self._job(self._graph([]))

    @cached_property
    def prices(self) -> Job:
        return self._job(self._graph([Quantity()]))

    @cached_property
    def slopes(self) -> Job:
        return self._job(self._graph(self._first_order))

    @cached_property
    def _hessian_times(self) -> BatchKernel:
        return BatchKernel(hessian_times(self._model, self._inputs, self._greek_inputs))

    def second_order(self, *, cross: bool) -> Job:
        names, slopes, kernel = self._greek_inputs, self.slopes, self._hessian_times
        rows = [
            {other: Quantity(name, other).name for other in (names[place:] if cross else [name])}
            for place, name in enumerate(names)
        ]
        outputs = [output for row in rows for output in row.values()]

        def fill(point: Columns, results: Columns) -> None:
            slopes.fill(point, results)
            zeros, ones, unwanted = np.repeat([[0.0], [1.0], [0.0]], len(results[IN_DOMAIN]), axis=1)
            for name, row in zip(names, rows, strict=True):
                kernel.fill(
                    [point[each] for each in self._inputs]
                    + [ones if each == name else zeros for each in names],
                    [results[row[other]] if other in row else unwanted for other in names],
                )
            for name, values in self._model.grounded(
                point, {name: results[name] for name in outputs}
            ).items():
                results[name][:] = values

        return Job([*slopes.outputs, *outputs], fill)

    def uncompiled(self, outputs: Sequence[str], compute: Callable[[Point], Sequence[Any]]) -> Job:
        """NumPy's work behind the same guard."""
        guard = self.guard

        def fill(point: Columns, results: Columns) -> None:
            guard.fill(point, results)
            with np.errstate(all="ignore"), threads.serial_blas:  # only points outside can overflow
                for name, values in zip(outputs, compute(point), strict=True):
                    results[name][:] = values

        return Job(outputs, fill)
