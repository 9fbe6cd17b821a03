"""Which points each limit is judged on, and the limit itself."""

import pytest

from asymcli.core.accuracy import Tolerance
from asymcli.validation.probes import faces_and_corners
from asymcli.validation.validate import Evidence, validate


@pytest.mark.parametrize("statistic", ["mean", "rmse", "p99", "max"])
def test_only_max_is_judged_on_the_faces_and_corners(surrogate, echo, points, box, statistic):
    evidence = Evidence(echo(points), echo(faces_and_corners(box, 20, 0), 1.0))
    metrics = validate(surrogate, evidence, Tolerance(**{statistic: 0.5}), seed=0).metrics
    assert metrics["passed"] is (statistic != "max")


def test_an_error_equal_to_its_limit_passes(surrogate, echo, points):
    evidence = Evidence(echo(points, 0.01))
    error = validate(surrogate, evidence, None, seed=0).metrics["price"]["max"]
    for limit in (error, error * (1 - 1e-15)):
        assert validate(surrogate, evidence, Tolerance(max=limit), seed=0).metrics["passed"] is (
            limit == error
        )
