"""A model as an ONNX graph, traced from the same code that predicts."""

import json
import warnings
from typing import Any

import ndonnx
import numpy as np
import onnx

from asymcli.maths import ops
from asymcli.maths.dual import Value
from asymcli.models.saving import build, describe
from asymcli.serving.surrogate import Surrogate
from asymcli.system.tensors import Arrays


def input_names(surrogate: Surrogate) -> list[str]:
    return list(dict.fromkeys([*surrogate.inputs, *surrogate.greek_inputs]))


def gamma_inputs(surrogate: Surrogate) -> list[str]:
    return [
        name
        for name in surrogate.greek_inputs
        if name in (surrogate.function.domain.roles.spot, surrogate.function.anchor)
    ]


def _outputs(surrogate: Surrogate, arguments: dict[str, Value], *, blank_outside: bool) -> dict[str, Value]:
    arrays: Arrays = {}
    model = build(describe(surrogate.function, arrays), lambda path: ndonnx.asarray(arrays[path]))
    point = surrogate.fixed | {
        name: ndonnx.astype(array, ndonnx.float64) for name, array in arguments.items()
    }
    inside = model.in_domain(point)
    zeros = ndonnx.zeros_like(inside, dtype=ndonnx.float64)
    results = model.greeks(point, surrogate.greek_inputs, gamma_inputs(surrogate))
    results = {name: zeros + value for name, value in results.items()}
    if blank_outside:
        results = {name: ops.where(inside, value, np.nan) for name, value in results.items()}
    return results | {"in_domain": inside}


def onnx_model(surrogate: Surrogate, description: dict[str, Any], *, blank_outside: bool) -> onnx.ModelProto:
    """The graph, with each entry of `description` as JSON in its metadata."""
    arguments = {
        name: ndonnx.argument(
            shape=("n",), dtype=ndonnx.int64 if name in surrogate.categories else ndonnx.float64
        )
        for name in input_names(surrogate)
    }
    with warnings.catch_warnings():
        # ndonnx only warns when it computes a function in float32.
        warnings.simplefilter("error", UserWarning)
        graph = ndonnx.build(arguments, _outputs(surrogate, arguments, blank_outside=blank_outside))
    for output in graph.graph.output:
        output.type.tensor_type.shape.dim[0].dim_param = "n"
    graph.producer_name = "asymcli"
    onnx.helper.set_model_props(graph, {key: json.dumps(value) for key, value in description.items()})
    return graph
