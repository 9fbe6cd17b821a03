import numpy as np
import pytest

from asymcli.core.accuracy import Tolerance, error_statistics
from asymcli.fitting.adaptive.forecast import ErrorEstimate
from asymcli.fitting.adaptive.schedule import is_stalled, next_size
from asymcli.labels.dataset import Dataset


@pytest.mark.parametrize("statistic", ["mean", "rmse", "p99"])
def test_a_few_even_labels_seldom_forecast_less_than_the_truth(statistic):
    errors = np.abs(np.random.default_rng(0).laplace(size=(400, 24)))
    truth = Tolerance(**{statistic: error_statistics(errors)[statistic]})
    shortfalls = np.array([ErrorEstimate(typical={"price": few}).ratio(truth) for few in errors])
    assert np.mean(shortfalls < 1.0) < 0.13 and np.median(shortfalls) < 2.3


def test_a_limit_with_no_evidence_is_never_taken_as_met():
    signs = ErrorEstimate(hardest={"price": np.zeros(16)})
    assert signs.ratio(Tolerance(max=1.0)) == 0.0
    assert signs.ratio(Tolerance(max=1.0, greeks={"d_spot": {"max": 1.0}})) == np.inf
    assert signs.ratio(Tolerance(violations=0)) == np.inf


def test_only_an_error_that_stays_far_over_its_limit_is_a_stall():
    sizes = np.array([40, 80, 160, 320, 640, 1280])
    assert is_stalled(sizes.tolist(), [90, 40, 30, 35, 31, 33])
    assert not is_stalled(sizes.tolist(), (1e5 / sizes).tolist())
    assert not is_stalled(sizes.tolist(), [9, 4, 3, 3, 3, 3])


def test_labels_after_an_earlier_run_grow_with_the_new_ones_and_not_with_all():
    labels = Dataset({"x": np.zeros(500)}, np.zeros(500))
    assert next_size(labels, "few", 100.0, 10_000) == 700
    assert next_size(labels, "few", 100.0, 10_000, reused=490) == 526
    assert next_size(labels, "few", 100.0, 10_000, reused=100) == 700
