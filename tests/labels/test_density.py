import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from asymcli.core.box import Box
from asymcli.labels.sampling import from_unit
from asymcli.structure import Level, Schedule, Structure

UNIT = np.random.default_rng(0).random((3, 20_000))
BOX = Box({"spot": (50.0, 130.0), "maturity": (0.0, 1.0), "vol": (0.1, 0.4)})
NOTE = Structure(levels=(Level("spot", 100.0),), schedule=Schedule("maturity", (0.5,)))


def test_a_smooth_box_is_sampled_as_with_no_structure():
    box = Box({"strike": (0.5, 2.0), "maturity": (0.05, 5.0), "rate": (0.0, 0.06)}, {"spot": 1.0})
    plain, guided = from_unit(UNIT, box), from_unit(UNIT, box, Structure(european="call"))
    assert all(np.array_equal(plain[name], guided[name]) for name in box.sampled)


def test_half_of_a_wide_range_is_even_in_its_logarithm():
    x = from_unit(UNIT[:1], Box({"x": (1.0, 1000.0)}), Structure())["x"]
    assert np.histogram(x, [1, 10, 100, 1000])[0] / len(x) == pytest.approx(
        0.5 / 3 + 0.5 * np.array([9, 90, 900]) / 999, abs=0.01
    )


def test_points_crowd_at_a_level_only_while_a_date_is_close():
    points = from_unit(UNIT, BOX, NOTE)
    wait, near = NOTE.schedule.wait(points), np.abs(points["spot"] - 100) < 1
    assert near[wait < 1e-3].mean() > 0.15 and near[wait > 0.4].mean() < 0.04
    assert np.mean((points["maturity"] > 0.5) & (wait < 1e-3)) > 0.03
    assert np.mean(points["maturity"] == 0.5) > 0.03


def test_short_options_crowd_near_the_money_when_the_spot_is_fixed():
    box = Box({"strike": (30.0, 300.0), "maturity": (0.003, 10.0)}, {"spot": 100.0})
    points = from_unit(UNIT[:2], box, Structure(european="call"))
    assert np.mean((points["maturity"] < 0.03) & (np.abs(points["strike"] - 100) < 3)) > 0.015


@given(
    st.floats(40, 140),
    st.lists(st.floats(0, 1.2, allow_subnormal=False), max_size=4, unique=True),
    st.booleans(),
)
def test_the_map_is_increasing_and_takes_faces_to_faces(level, dates, counts_up):
    schedule = Schedule("maturity", tuple(sorted(dates, reverse=counts_up)), 1.2 * counts_up)
    structure = Structure(levels=(Level("spot", level),), schedule=schedule)
    for row, (name, ends) in enumerate(BOX.sampled.items()):
        unit = np.full((3, 50), 0.3)
        unit[row] = np.linspace(0, 1, 50)
        column = from_unit(unit, BOX, structure)[name]
        assert (column[0], column[-1]) == ends and np.all(np.diff(column) >= 0)
