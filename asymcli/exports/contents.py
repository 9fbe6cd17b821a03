"""What an exported file holds, whatever its language: a model's price, Greeks and guard as a graph."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial, reduce
from operator import or_
from typing import Any, NamedTuple

from asymcli.compiler.graph import Graph
from asymcli.compiler.reverse import gradient
from asymcli.compiler.tracing import Traced, condition, number, variable
from asymcli.core.names import Quantity, column_name
from asymcli.maths import ops
from asymcli.maths.dual import Dual, Point, Value, split
from asymcli.models.model import Model

IN_DOMAIN = "in_domain"


def _slope_along(model: Model, direction: Point, point: Point) -> Value:
    moving = {name: Dual(point[name], {"along": step}, 2) for name, step in direction.items()}
    return split(model.price({**point, **moving}), 2)[1].get("along", 0.0)


def traced_point(model: Model, inputs: Sequence[str]) -> dict[str, Value]:
    """A point with a graph variable for each of `inputs`, and any other input at its fixed value."""
    return model.domain.fixed | {name: variable(name) for name in inputs}


def quantities(model: Model, point: Point, wanted: Sequence[Quantity]) -> dict[str, Value]:
    """The wanted prices and Greeks by name, then `in_domain`, at a traced point.

    One reverse pass gives all first derivatives, and one more gives each row of the Hessian.
    """
    rows: dict[tuple[str, ...], list[str]] = {}
    for quantity in wanted:
        if quantity.order:
            rows.setdefault(quantity.inputs[:-1], []).append(quantity.inputs[-1])
    results = {} if () in rows else {"price": model.price(point)}
    for first, last in rows.items():
        if first:
            _, slopes = gradient(partial(_slope_along, model, {first[0]: 1.0}), point, last)
        else:
            results["price"], slopes = gradient(model.price, point, last)
        results |= {Quantity(*first, name).name: slope for name, slope in slopes.items()}
    if rows:
        results = model.grounded(point, results)
    inside = Traced(condition(model.in_domain(point)))
    return {quantity.name: results[quantity.name] for quantity in wanted} | {IN_DOMAIN: inside}


def graph_of(inputs: Sequence[str], results: Mapping[str, Value]) -> Graph:
    """The graph of these traced results. A condition among them gives 1 or 0."""
    return Graph(tuple(inputs), {name: number(value) for name, value in results.items()}).merged()


def hessian_times(model: Model, inputs: Sequence[str], names: Sequence[str]) -> Graph:
    """The Hessian in `names` times a direction, which follows `inputs`: one small graph for all its rows."""
    direction = {name: variable(f"\0{name}") for name in names}  # no input has such a name
    _, row = gradient(partial(_slope_along, model, direction), traced_point(model, inputs), names)
    return graph_of([*inputs, *(step.node.data for step in direction.values())], row)


class Output(NamedTuple):
    """A quantity of one of a run's `outputs`, or of its lone price, whose name is ""."""

    of: str
    quantity: Quantity

    @property
    def name(self) -> str:
        return column_name(self.of, self.quantity.name) if self.of else self.quantity.name


@dataclass(frozen=True)
class Contents:
    """What to export: the models, which inputs and outputs, and what a point outside the domain gives."""

    models: Mapping[str, Model]  # those that the outputs are of; they have the same inputs
    inputs: tuple[str, ...]
    outputs: tuple[Output, ...]
    blank_outside: bool
    description: dict[str, Any]  # JSON data on the run

    @property
    def price(self) -> Output:
        """That of the first model."""
        return Output(next(iter(self.models)), Quantity())

    @property
    def categories(self) -> Mapping[str, Sequence[str]]:
        return self.models[self.price.of].domain.categories

    def graph(self, outputs: Sequence[Output] | None = None) -> Graph:
        """The outputs, then `in_domain` for all the models. A category is its place in the list."""
        outputs, inside = outputs or self.outputs, True
        results: dict[tuple[str, str], Value] = {}
        for of, model in self.models.items():
            point = traced_point(model, self.inputs)
            own = quantities(model, point, [each.quantity for each in outputs if each.of == of])
            inside = own.pop(IN_DOMAIN) & inside
            results |= {(of, name): value for name, value in own.items()}
        for name, levels in self.categories.items():
            # A caller in another language may pass a fraction.
            inside = inside & reduce(or_, (point[name] == code for code in range(len(levels))))
        values = {each.name: results[each.of, each.quantity.name] for each in outputs}
        if self.blank_outside:
            values = {name: ops.where(inside, value, float("nan")) for name, value in values.items()}
        return graph_of(self.inputs, values | {IN_DOMAIN: inside})
