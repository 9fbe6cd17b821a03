"""A model as machine code. Each kind of call is compiled when it is first made."""

from collections.abc import Callable, Mapping, Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from asymcli import threads
from asymcli.compiler.graph import Graph
from asymcli.compiler.machine_code import BatchKernel, PointKernel
from asymcli.core.box import Column
from asymcli.core.errors import InputError
from asymcli.core.names import Quantity
from asymcli.exports.contents import IN_DOMAIN, graph_of, hessian_times, quantities, traced_point
from asymcli.maths.dual import Point
from asymcli.models.model import Model
from asymcli.serving.volatility import IMPLIED_VOL, inverted_vol, learned_vol, option_sign

Columns = Mapping[str, Column]


class Job(NamedTuple):
    """What to compute on a block of points. `fill` sets a column for each output, and one for `in_domain`."""

    outputs: Sequence[str]
    fill: Callable[[Columns, Columns], None]


def _job(graph: Graph) -> Job:
    kernel = BatchKernel(graph)

    def fill(point: Columns, results: Columns) -> None:
        kernel.fill([point[name] for name in graph.inputs], [results[name] for name in kernel.outputs])

    return Job(kernel.outputs[:-1], fill)


class Compiled:
    """A model's kernels and jobs. Each attribute is a function that compiles one at its first call."""

    def __init__(self, model: Model, inputs: Sequence[str], greek_inputs: Sequence[str]) -> None:
        self._model, self._inputs, self._greek_inputs = model, inputs, greek_inputs
        price, first_order = [Quantity()], [Quantity(), *map(Quantity, greek_inputs)]
        # Not `cached_property`, whose lock in Python 3.11 a forked child may inherit held.
        self.one_price = cache(lambda: PointKernel(self._graph(price)))
        self.one_with_slopes = cache(lambda: PointKernel(self._graph(first_order)))
        self.guard = cache(lambda: _job(self._graph([])))
        self.prices = cache(lambda: _job(self._graph(price)))
        self.slopes = cache(lambda: _job(self._graph(first_order)))
        self.vols = cache(self._vols)
        self._hessian_times = cache(lambda: BatchKernel(hessian_times(model, inputs, greek_inputs)))

    def __reduce__(self) -> tuple[Any, ...]:
        """The code is for this process alone."""
        return Compiled, (self._model, self._inputs, self._greek_inputs)

    def _graph(self, wanted: Sequence[Quantity]) -> Graph:
        point = traced_point(self._model, self._inputs)
        return graph_of(self._inputs, quantities(self._model, point, wanted))

    def _vols(self) -> Job:
        model, point = self._model, traced_point(self._model, self._inputs)
        if (sign := option_sign(model)) is None:
            raise InputError(
                "only a European call or put has an implied vol; if this is one, train with"
                " `structure: {european: call}` or `put`"
            )
        if (vol := learned_vol(model, point)) is not None:
            return _job(graph_of(self._inputs, {IMPLIED_VOL: vol} | quantities(model, point, [])))
        prices = self.prices()

        def fill(point: Columns, results: Columns) -> None:
            prices.fill(point, {**results, "price": results[IMPLIED_VOL]})
            results[IMPLIED_VOL][:] = inverted_vol(results[IMPLIED_VOL], point, sign)

        return Job([IMPLIED_VOL], fill)

    def second_order(self, *, cross: bool) -> Job:
        """Prices with first and second derivatives, from one Hessian–vector product for each input."""
        names, slopes, kernel = self._greek_inputs, self.slopes(), self._hessian_times()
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
            second = {name: results[name] for name in outputs}
            for name, values in self._model.grounded(point, second).items():
                results[name][:] = values

        return Job([*slopes.outputs, *outputs], fill)

    def uncompiled(self, outputs: Sequence[str], compute: Callable[[Point], Sequence[Any]]) -> Job:
        """A job that NumPy computes, behind the same domain guard."""
        guard = self.guard()

        def fill(point: Columns, results: Columns) -> None:
            guard.fill(point, results)
            with np.errstate(all="ignore"), threads.serial_blas:  # only points outside can overflow
                for name, values in zip(outputs, compute(point), strict=True):
                    results[name][:] = values

        return Job(outputs, fill)
