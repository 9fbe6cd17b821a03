import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import ndtr

from asymcli.maths import ops
from asymcli.maths.black import black, normal_cdf
from asymcli.maths.dual import differentiate
from asymcli.maths.pasting import joined_lines, window

positive = st.floats(0.2, 3.0)


def formula(p):
    x, y = p["x"], p["y"]
    smooth = ops.tanh(x / y) - 2.0 / ops.sqrt(x) + ops.log(y) * ops.exp(-x) + (1.0 - x) * normal_cdf(x - y)
    return smooth + black(x, y, 0.3 * x, -1.0) + ops.maximum(x * x, y + 0.123) * ops.minimum(y, 1.234)


@given(positive, positive)
def test_first_and_second_derivatives_equal_autograd(x, y):
    at = torch.tensor([x, y], dtype=torch.float64)

    def in_torch(v):
        return formula({"x": v[:1], "y": v[1:]})[0]

    gradient = torch.autograd.functional.jacobian(in_torch, at)
    hessian = torch.autograd.functional.hessian(in_torch, at)
    for point in ({"x": x, "y": y}, {"x": np.array([x]), "y": np.array([y])}):
        slope, second = differentiate(lambda p: differentiate(formula, p, ["x"])[1]["x"], point, ["x", "y"])
        assert slope == pytest.approx(gradient[0].item(), abs=1e-10)
        assert np.ravel([second["x"], second["y"]]) == pytest.approx(hessian[0].numpy(), abs=1e-8)


def test_normal_cdf_is_accurate_far_into_the_tail():
    x = np.linspace(-8, 8, 4001)
    assert normal_cdf(x) == pytest.approx(ndtr(x), rel=3e-14, abs=0)
    assert normal_cdf(np.array([-30.0, -1e9, 1e9])) == pytest.approx([ndtr(-30.0), 0, 1], rel=1e-12, abs=0)


def test_autograd_through_the_cdf_is_right_at_zero():
    x = torch.zeros(1, dtype=torch.float64, requires_grad=True)
    normal_cdf(x).backward()
    assert x.grad.item() == pytest.approx(1 / np.sqrt(2 * np.pi), rel=1e-12)


@pytest.mark.parametrize(("x", "line"), [(2.0, (3.0, -1.0)), (7.0, (-0.5, 4.0))])
def test_the_lines_are_joined_with_continuous_value_and_slope(x, line):
    def pasted(p):
        return joined_lines(p["x"], (2.0, 7.0), (3.0, -1.0), (-0.5, 4.0)) + 5.0 * window(p["x"], (2.0, 7.0))

    value, slopes = differentiate(pasted, {"x": x + np.array([-1e-9, 0.0, 1e-9])}, ["x"])
    assert value == pytest.approx(line[1], abs=1e-7)
    assert slopes["x"] == pytest.approx(line[0], abs=1e-7)
