import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from asymcli.core.box import Box
from asymcli.validation.probes import faces_and_corners


def at_ends(points, box):
    return np.array([np.isin(points[name], ends) for name, ends in box.sampled.items()])


@given(st.integers(1, 100), st.integers(8, 300), st.floats(-1e5, 1e5), st.floats(1e-4, 1e5))
def test_every_point_is_on_the_surface_of_the_box(size, count, low, width):
    box = Box({f"x{i}": (low, low + width) for i in range(size)}, {"spot": 2})
    points = faces_and_corners(box, count, seed=0)
    assert at_ends(points, box).any(axis=0).all()
    assert all(((low <= points[name]) & (points[name] <= low + width)).all() for name in box.sampled)
    assert (points["spot"] == 2).all()
    assert len(points["spot"]) == (2 if size == 1 else count)


def test_a_small_box_gets_every_corner_and_every_face():
    box = Box({"a": (0.1, 0.7), "b": (-3, 5), "c": (11 / 12, 1)})
    points = faces_and_corners(box, 40, seed=1)
    ends = at_ends(points, box).sum(axis=0)
    assert len({tuple(row) for row in np.array(list(points.values())).T[ends == 3]}) == 8
    for name, sides in box.sampled.items():
        assert all((points[name][ends == 1] == side).any() for side in sides)
