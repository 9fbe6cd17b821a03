import numpy as np
import pytest

from asymcli.fitting.posterior import Posterior

X = np.random.default_rng(0).uniform(-1, 1, (2, 400))
SMOOTH = np.sin(3 * X[0]) * X[1]


def test_the_kernel_and_the_noise_follow_the_labels():
    x = X[:, :80]
    assert Posterior(x, SMOOTH[:80]).found.kernel == "squared-exponential"
    assert Posterior(x, np.abs(x[0]) ** 1.5 + x[1]).found.kernel == "matern52"
    assert Posterior(x, SMOOTH[:80]).noise < 1e-4
    noisy = Posterior(x, SMOOTH[:80] + np.random.default_rng(1).normal(0, 0.1, 80))
    assert noisy.noise == pytest.approx(0.1, rel=0.2)
    mean, std, _ = noisy.predict(X[:, 80:])
    assert np.sqrt(np.mean((mean - SMOOTH[80:]) ** 2)) < 0.07 and std.min() > noisy.noise


def test_leave_one_out_errors_are_those_of_fits_without_each_label():
    x, y = X[:, :30], np.abs(X[0, :30]) + X[1, :30]
    whole = Posterior(x, y)
    without = [
        y[i] - Posterior(np.delete(x, i, 1), np.delete(y, i), whole.found).predict(x[:, [i]])[0][0]
        for i in range(30)
    ]
    assert whole.leave_one_out()[0] == pytest.approx(without, abs=1e-3)  # but for the mean, which moves


def test_a_batch_is_what_labelling_one_point_at_a_time_would_choose():
    first = Posterior(X[:, :15], SMOOTH[:15])
    known = list(range(15))
    for _ in range(8):
        known.append(int(np.argmax(Posterior(X[:, known], SMOOTH[known], first.found).predict(X)[1])))
    assert first.most_uncertain(X, 8).tolist() == known[15:]
