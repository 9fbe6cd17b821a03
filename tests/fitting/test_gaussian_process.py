import numpy as np
import pytest
from scipy.optimize import check_grad
from sklearn.gaussian_process import GaussianProcessRegressor, kernels

from asymcli.fitting.fit import fit
from asymcli.fitting.likelihood import negative_log_likelihood
from asymcli.fitting.settings import Gpr, Recipe
from asymcli.labels.dataset import Dataset
from asymcli.structure import Structure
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
        return negative_log_likelihood(logs, x, y, kernel)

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


def gp_of(price, kernel="matern52", **inputs):
    labels = Dataset(
        {name: np.array(column, float) for name, column in inputs.items()}, np.array(price, float)
    )
    return fit(labels, None, Structure(), Recipe(Gpr(kernel=kernel))).surrogate


@pytest.mark.parametrize("kernel", KERNELS)
def test_repeated_rows_leave_the_standard_error_of_their_mean_and_far_more_between(kernel):
    surrogate = gp_of([740, 680, 1260, 1200], kernel, x=[20, 20, 140, 140])
    at, near, between = surrogate.std(x=np.array([20.0, 40.0, 80.0]), outside="extrapolate")
    assert at == pytest.approx(30, rel=0.25)  # each pair differs by 60
    assert at < near < between and between > 100


@pytest.mark.parametrize(
    ("x", "price"),
    [
        ([20, 140], [700, 1200]),
        ([20, 20, 140, 140], [700, 700, 1200, 1200]),
        ([20, 20, 140, 140], [700, 700, 700, 700]),
        ([20, 21, 139, 140], [700, 704, 1176, 1180]),
        ([20, 140] * 30, [700, 1200] * 30 + np.random.default_rng(0).normal(0, 30, 60)),
    ],
)
def test_few_places_give_a_std_that_grows_away_from_them(x, price):
    at, between, beyond = gp_of(price, x=x).std(x=np.array([20.0, 80.0, 400.0]), outside="extrapolate")
    assert at < between < beyond


def test_a_noisy_line_has_about_the_standard_error_of_a_regression():
    x, at = np.linspace(-1, 1, 60), np.array([0.0, 1.0, 5.0])
    surrogate = gp_of(10 * x + np.random.default_rng(1).normal(size=60), x=x)
    ratio = surrogate.std(x=at, outside="extrapolate") / np.sqrt(1 / 60 + at**2 / (x @ x))
    assert np.all((ratio > 0.7) & (ratio < 2))


def test_std_grows_off_the_line_that_the_rows_lie_on():
    a = np.linspace(0, 1, 40)
    on, off = gp_of(np.sin(4 * a), a=a, b=2 * a).std(
        a=np.array([0.5, 0.2]), b=np.array([1.0, 1.6]), outside="extrapolate"
    )
    assert on < 1e-4 and off > 0.01


@pytest.mark.parametrize(("kernel", "limit"), [("matern52", 5e-4), ("squared-exponential", 1e-5)])
def test_fine_structure_is_not_taken_for_noise(kernel, limit):
    x, at = np.linspace(0, 1, 100), np.linspace(0, 1, 777)
    errors = gp_of(np.sin(10 * np.pi * x), kernel, x=x).price(x=at, outside="extrapolate") - np.sin(
        10 * np.pi * at
    )
    assert np.sqrt(np.mean(errors**2)) < limit
