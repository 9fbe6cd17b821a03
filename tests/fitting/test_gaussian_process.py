import numpy as np
import pytest
from scipy.optimize import check_grad
from sklearn.gaussian_process import GaussianProcessRegressor, kernels

from asymcli.fitting.gaussian_process import _negative_log_likelihood
from tests.problems import CALL, fitted, labelled, random_points, true_prices

KERNELS = {"matern52": lambda lengths: kernels.Matern(lengths, nu=2.5), "squared-exponential": kernels.RBF}


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("scales", ["per-input", "shared"])
def test_mean_and_std_equal_scikit_learns_at_equal_hyperparameters(kernel, scales):
    model = "model={type: gpr, mean: zero, features: raw, clip: false}"
    surrogate = fitted(
        CALL, model, f"model.kernel={kernel}", f"model.length_scales={scales}", "samples=100"
    ).surrogate
    labels, core = labelled(CALL, "samples=100")[1], surrogate.function.core
    signal = (core.signal * surrogate.function.shape.form.scale) ** 2
    covariance = kernels.ConstantKernel(signal) * KERNELS[kernel](1 / np.diag(core.to_lengths))
    peer = GaussianProcessRegressor(covariance, alpha=signal * core.observations.noise, optimizer=None)
    peer.fit(np.column_stack(list(labels.inputs.values())), labels.price)
    points = random_points(surrogate)
    mean, std = peer.predict(np.column_stack(list(points.values())), return_std=True)
    assert surrogate.price(points) == pytest.approx(mean, abs=1e-6)
    assert surrogate.std(points) == pytest.approx(std, rel=1e-3)


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("logs", [[0.1, -0.3, -4.0], [0.2, -3.0]])
def test_the_likelihood_is_scikit_learns_and_its_gradient_is_right(kernel, logs):
    x = np.random.default_rng(0).uniform(-1, 1, (2, 40))
    y, logs = np.sin(3 * x[0]) * x[1], np.array(logs)

    def ours(logs):
        return _negative_log_likelihood(logs, x, y, kernel)

    shape = KERNELS[kernel](np.exp(logs[:-1])) + kernels.WhiteKernel(np.exp(logs[-1]))
    signal = y @ np.linalg.solve(shape(x.T), y) / 40
    peer = GaussianProcessRegressor(kernels.ConstantKernel(signal) * shape, optimizer=None).fit(x.T, y)
    assert ours(logs)[0] + 0.5 * np.log(2 * np.pi * np.e) == pytest.approx(
        -peer.log_marginal_likelihood() / 40
    )
    assert check_grad(lambda logs: ours(logs)[0], lambda logs: ours(logs)[1], logs) < 1e-5


def test_the_studys_method_gives_errors_of_its_published_order():
    surrogate = fitted("paper-heston", "samples=2000").surrogate
    points = random_points(surrogate, 1000)
    assert 2e-4 < np.abs(surrogate.price(points) - true_prices("heston", points).price).mean() < 1.5e-3


def test_derivative_observations_help_and_the_band_covers():
    values, both = (
        fitted(CALL, "model=gpr", f"loss={loss}", "samples=128").surrogate for loss in ("vml", "dml")
    )
    points = random_points(values, 1000)
    truth = true_prices(CALL, points).price
    errors = [np.abs(surrogate.price(points) - truth) for surrogate in (values, both)]
    assert errors[1].mean() < 0.7 * errors[0].mean()
    assert np.mean(errors[0] < 1.96 * values.std(points)) > 0.85
