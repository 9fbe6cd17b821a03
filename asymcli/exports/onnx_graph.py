"""A graph in ONNX. Each tensor inside it has a row for each of its node's, and a column for each point."""

import itertools
import json
from typing import Any

import numpy as np
from onnx import TensorProto, helper, numpy_helper

from asymcli.compiler.graph import Graph, Node
from asymcli.compiler.tracing import Traced, variable
from asymcli.exports.contents import IN_DOMAIN, Contents, graph_of
from asymcli.maths import ops

_OPSET, _IR_VERSION = 17, 8


def _needing_float64(graph: Graph) -> Graph:
    """With NaN, and no point in the domain, on a runtime that quietly computes in float32.

    There, neighbours closer than 1e-7 are one number. These depend on an input, so no optimiser folds them.
    """
    x = ops.where(variable(graph.inputs[0]) > 0.0, 1.25, 1.5)
    neighbour = x + 2.0**-40
    precise = np.array([[-1.0, 1.0]]) @ ops.stack([x, neighbour]) > 0.0
    for function in (ops.exp, ops.log, ops.sqrt, ops.tanh):
        precise = precise & (function(neighbour) > function(x))
    results = {
        name: ops.where(precise, Traced(node), 0.0 if name == IN_DOMAIN else np.nan)
        for name, node in graph.outputs.items()
    }
    return graph_of(graph.inputs, results)


class _Builder:
    def __init__(self) -> None:
        self.nodes: list[Any] = []
        self.constants: list[Any] = []
        self._names = (f"asymcli/{count}" for count in itertools.count())

    def constant(self, value: Any) -> str:
        self.constants.append(numpy_helper.from_array(np.ascontiguousarray(value), next(self._names)))
        return self.constants[-1].name

    def call(self, operator: str, *args: str, output: str | None = None, **attributes: int) -> str:
        output = output or next(self._names)
        # ONNX Runtime before 1.22 names the nodes that it fuses after ours, and needs them to differ.
        name = f"{operator}_{len(self.nodes)}"
        self.nodes.append(helper.make_node(operator, args, [output], name, **attributes))
        return output

    def tensor(self, node: Node, args: list[str], row_shape: str) -> str:
        if node.op == "input":
            column = self.call("Cast", node.data, to=TensorProto.DOUBLE)
            return self.call("Unsqueeze", column, self.constant([0]))
        if node.op == "constant":
            return self.constant(node.data[:, None])
        if node.op == "matmul":
            return self.call("MatMul", self.constant(node.data), *args)
        if node.op == "stack":
            return self.call("Concat", *(self.call("Expand", arg, row_shape) for arg in args), axis=0)
        if node.op == "row":
            return self.call("Gather", *args, self.constant([node.data]), axis=0)
        return self.call("LessOrEqual" if node.op == "less_equal" else node.op.title(), *args)


def onnx_file(contents: Contents) -> bytes:
    """The content of an ONNX file. Each entry of the description is JSON in its metadata."""
    graph, builder = _needing_float64(contents.graph()), _Builder()
    row_shape = builder.call("Shape", builder.call("Unsqueeze", graph.inputs[0], builder.constant([0])))
    tensors: dict[Node, str] = {}
    for node in graph.nodes:
        tensors[node] = builder.tensor(node, [tensors[arg] for arg in node.args], row_shape)
    types = dict.fromkeys([*graph.inputs, *graph.outputs], TensorProto.DOUBLE)
    types |= dict.fromkeys(contents.categories, TensorProto.INT64) | {IN_DOMAIN: TensorProto.BOOL}
    for name, node in graph.outputs.items():
        column = builder.call("Squeeze", tensors[node], builder.constant([0]))
        builder.call("Cast", column, output=name, to=types[name])
    inputs, outputs = (
        [helper.make_tensor_value_info(name, types[name], ["n"]) for name in side]
        for side in (graph.inputs, graph.outputs)
    )
    model = helper.make_model(
        helper.make_graph(builder.nodes, "surrogate", inputs, outputs, builder.constants),
        producer_name="asymcli",
        opset_imports=[helper.make_opsetid("", _OPSET)],
        ir_version=_IR_VERSION,
    )
    helper.set_model_props(model, {key: json.dumps(value) for key, value in contents.description.items()})
    return model.SerializeToString()
