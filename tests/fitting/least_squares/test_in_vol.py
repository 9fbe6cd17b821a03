import numpy as np
import pytest

import asymcli
from asymcli.fitting.least_squares.weighting import vol_errors
from asymcli.labels.dataset import Dataset
from tests.problems import CALL, fitted, labelled, random_points, true_prices

SHORT = {
    "pricer": "heston",
    "inputs": {"spot": 1, "strike": [0.8, 1.25], "maturity": [0.01, 3], "v0": [0.01, 0.2]}
    | {"kappa": 2, "long_var": 0.04, "vol_of_vol": 1, "rho": -0.7},
    "samples": 2048,
}


def errors_in_vol(result):
    points = random_points(result.surrogate, 2000)
    labels = Dataset(points, true_prices(SHORT, points).price, fixed=result.surrogate.fixed)
    return np.abs(vol_errors(labels, result.surrogate.price(points), 1.0))


def test_an_error_in_vol_is_the_shift_that_moved_the_price():
    labels = labelled(CALL, "samples=256")[1]
    errors = vol_errors(
        labels, true_prices(CALL, labels.inputs | {"vol": labels.inputs["vol"] + 0.01}).price, 1.0
    )
    assert 200 < len(errors) < 256
    assert errors == pytest.approx(0.01, abs=1e-10)


def test_a_loss_in_vol_has_smaller_errors_in_vol():
    small = SHORT, "model={type: auto, hidden: [8,8], features: raw}", "optimizer.steps=48", "loss=vml"
    labels = labelled(*small)[1]
    in_price, in_vol = (
        np.abs(vol_errors(labels, fitted(*small, f"loss.measure={each}").surrogate.price(labels.inputs), 1.0))
        for each in ("price", "vol")
    )
    assert in_vol.max() < 0.7 * in_price.max()


def test_a_tolerance_in_vol_sets_the_loss_and_stops_the_fit():
    result = fitted(SHORT, "tolerance.vol={mean: 3e-4, max: 0.01}")
    assert result.recipe.loss.measure == "vol"
    assert "tolerance" in result.stopped
    assert errors_in_vol(result).mean() < 3e-4


@pytest.mark.parametrize(
    ("source", "change", "cause"), [("toy", "seed=0", "European"), (CALL, "model=gpr", "network")]
)
def test_a_loss_in_vol_that_cannot_be_had_is_refused(source, change, cause):
    with pytest.raises(asymcli.InputError, match=cause):
        fitted(source, change, "samples=64", "loss.measure=vol")
