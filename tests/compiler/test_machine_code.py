import math

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from asymcli.compiler import machine_code
from asymcli.compiler.llvm_source import Assembly
from asymcli.compiler.machine_code import BatchKernel, PointKernel
from asymcli.compiler.reverse import gradient
from asymcli.compiler.tracing import variable
from asymcli.exports.contents import graph_of
from asymcli.maths import ops
from asymcli.maths.dual import differentiate, plain

NAMES = ("x", "y")
RNG = np.random.default_rng(0)
POINTS = {name: RNG.uniform(-2, 2, 77) for name in NAMES}


def traced(function):
    """The graph of the function and its gradient."""
    value, slopes = gradient(function, {name: variable(name) for name in NAMES}, NAMES)
    return graph_of(NAMES, {"value": value} | slopes)


def run(graph, points):
    results = np.empty((len(graph.outputs), len(points["x"])))
    BatchKernel(graph).fill([points[name] for name in graph.inputs], list(results))
    return results


def layers(widths, seed=0, array=np.asarray):
    rng = np.random.default_rng(seed)
    shapes = zip([*widths, 1], [2, *widths], strict=True)
    matrices = [array(rng.normal(size=shape) / math.sqrt(shape[1])) for shape in shapes]

    def function(point):
        x = ops.stack([point["x"], point["y"]])
        for matrix in matrices:
            x = ops.tanh(ops.matmul(matrix, x) + matrix[:, :1] * point["y"])
            x = ops.where(plain(x) > 0.3, x * x, x) + 0.01 * ops.column_sums(x) * x[0, :]
        return x[0, :]

    return function


def by_autograd(function):
    point = {name: torch.tensor(column, requires_grad=True) for name, column in POINTS.items()}
    value = function(point)
    return torch.stack([value, *torch.autograd.grad(value.sum(), list(point.values()))]).detach().numpy()


@pytest.mark.parametrize(("name", "ulps"), [("exp", 2), ("log", 4), ("tanh", 4)])
def test_elementary_functions_are_right_over_all_floats(name, ulps):
    sizes = np.concatenate(
        [np.geomspace(5e-324, 1e308, 4001), RNG.uniform(0, 3, 4000), RNG.uniform(0, 720, 4000)]
    )
    x = np.concatenate([sizes, -sizes, [0.0, 1.0, np.finfo(float).max, np.inf, -np.inf, np.nan]])
    (actual,) = run(graph_of(["x"], {"y": getattr(ops, name)(variable("x"))}), {"x": x})
    with np.errstate(all="ignore"):
        np.testing.assert_allclose(actual, getattr(np, name)(x), rtol=ulps * 2.0**-52, atol=1e-307)


@settings(max_examples=15)
@given(st.lists(st.sampled_from([1, 2, 5, 17, 150]), max_size=3))
def test_values_and_gradients_equal_autograd_for_any_shape_of_matrix(widths):
    graph, expected = traced(layers(widths)), by_autograd(layers(widths, array=torch.tensor))
    assert run(graph, POINTS) == pytest.approx(expected, abs=2e-14)
    one = PointKernel(graph).at([POINTS[name][0] for name in NAMES])
    assert one[:3] == pytest.approx(expected[:, 0], abs=2e-14)


def test_many_logarithms_share_a_loop_and_keep_their_values():
    def function(count):
        def total(p):
            logs = [ops.log(p["x"] + 3.0 + k) for k in range(count)]
            return sum(ops.exp(0.1 * each * p["y"]) * logs[0] for each in logs)

        return total

    graph = traced(function(40))
    assert run(graph, POINTS) == pytest.approx(by_autograd(function(40)), rel=1e-13, abs=1e-13)
    assert Assembly(graph, lanes=8, tile=4).text.count("lshr") == 1  # each logarithm's code has one


def test_a_point_has_the_same_bits_in_a_batch_of_any_length():
    graph = traced(layers([5]))
    whole = run(graph, POINTS)
    for count in (0, 1, 31, 32, 33):
        assert np.array_equal(run(graph, {n: c[:count] for n, c in POINTS.items()}), whole[:, :count])


def test_a_nan_on_a_branch_not_taken_stays_out_of_the_gradient():
    left, right = layers([5, 5], seed=1), layers([40], seed=2)

    def pieces(p):
        return ops.where(plain(p["x"]) > 0.0, ops.sqrt(p["x"]) * right(p), ops.log(-p["x"]) + left(p))

    with np.errstate(invalid="ignore"):
        value, slopes = differentiate(pieces, POINTS, NAMES)
    assert run(traced(pieces), POINTS) == pytest.approx(
        np.array([value, slopes["x"], slopes["y"]]), abs=1e-13
    )


def test_a_point_on_a_level_is_exactly_on_it():
    graph = graph_of(NAMES, {"distance": variable("x") - 0.7 * variable("y")})
    assert not run(graph, POINTS | {"x": 0.7 * POINTS["y"]}).any()


def test_code_holds_no_weights_and_a_long_loop_takes_no_memory():
    def assembly(centres, seed):
        spread, gather = np.random.default_rng(seed).normal(size=(2, centres, 2))
        graph = traced(
            lambda p: ops.matmul(gather.T, ops.exp(ops.matmul(spread, ops.stack([*p.values()]))))[0, :]
        )
        return Assembly(graph, lanes=8, tile=4)

    first, second, longer = assembly(50, 1), assembly(50, 2), assembly(5000, 3)
    assert first.text == second.text and first.numbers != second.numbers
    assert (len(longer.lines), longer.work) == (len(first.lines), first.work)


@pytest.mark.parametrize("narrower", [("haswell", "+avx,+avx2,+fma"), ("x86-64", "")])
def test_narrower_processors_give_the_same_numbers(narrower, monkeypatch):
    if "+avx2" not in machine_code.processor()[1]:
        pytest.skip("this processor cannot run their code")
    graph = traced(lambda p: ops.log(ops.exp(layers([5, 5])(p)) + 1.0))
    expected = run(graph, POINTS)
    monkeypatch.setattr(machine_code, "processor", lambda: narrower)
    assert machine_code.vector_width() == (4 if narrower[1] else 2)
    assert run(graph, POINTS) == pytest.approx(expected, abs=2e-15)


def test_numpy_gives_the_same_numbers_where_nothing_may_be_compiled(monkeypatch):
    graph = traced(layers([5, 17]))
    expected = run(graph, POINTS)
    monkeypatch.setattr(machine_code, "may_compile", lambda: False)
    assert run(graph, POINTS) == pytest.approx(expected, abs=2e-14)


def test_a_branch_on_a_value_is_refused():
    with pytest.raises(TypeError, match=r"ops\.where"):
        traced(lambda p: p["x"] if plain(p["x"]) > 0.0 else p["y"])
