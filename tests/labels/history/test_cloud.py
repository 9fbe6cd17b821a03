"""From a history to its cloud, through the config that names it."""

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

from asymcli.config.load import load_config
from asymcli.core import capacity
from asymcli.core.box import Box
from asymcli.core.errors import InputError
from asymcli.labels.history.cloud import bands_of, range_of
from asymcli.labels.history.read import History, usable_rows
from asymcli.labels.sampling import from_unit
from asymcli.models.domain import Domain
from asymcli.validation.probes import faces_and_corners

HESTON = {"spot": 1, "strike": [0.8, 1.2], "maturity": 1, "kappa": 2}
NAMES = ("v0", "long_var", "vol_of_vol", "rho")


def domain_of(box):
    return Domain.of(Box(box.sampled, bands=box.bands))


def cloud_of(columns):
    return Box({n: range_of(n, c, None) for n, c in columns.items()}, bands=tuple(bands_of(columns)))


def walk(seed, rows, inputs, noise):
    random = np.random.default_rng(seed)
    factors, place = random.normal(size=(3, rows)).cumsum(axis=1), np.linspace(-1, 1, inputs)[:, None]
    curves = factors[0] + 0.5 * place * factors[1] + 0.1 * place**2 * factors[2]
    curves = 200 + curves + noise * random.standard_t(5, curves.shape)
    return {f"y{index}": column for index, column in enumerate(curves)}


@given(st.integers(0, 99), st.integers(8, 300), st.integers(1, 30), st.sampled_from([0, 0.01, 1, 30]))
def test_the_domain_holds_the_rows_and_is_what_the_unit_cube_fills(seed, rows, inputs, noise):
    history = walk(seed, rows, inputs, noise)
    box = cloud_of(history)
    domain, unit = domain_of(box), np.random.default_rng(seed).random((inputs, 64))
    assert domain.contains(history).all() and domain.contains(box.middle())
    assert domain.contains(from_unit(unit, box)).all()
    assert domain.contains(faces_and_corners(box, 64, seed)).all()
    for place, name in enumerate(box.sampled):
        for end, outwards in ((0.0, -1.0), (1.0, 1.0)):
            face = from_unit(np.where(np.arange(inputs)[:, None] == place, end, unit), box)
            assert not domain.contains(face | {name: face[name] + 1e-4 * outwards}).any()


@pytest.mark.parametrize("rows", [30, 250, 2500])
def test_the_next_day_is_inside_and_a_shuffled_curve_is_not(rows):
    inside, shuffled = [], []
    for seed in range(40):
        days = walk(seed, rows + 1, 10, 0.02)
        domain = domain_of(cloud_of({name: column[:-1] for name, column in days.items()}))
        inside.append(domain.contains(days)[-1])
        random = np.random.default_rng(seed)
        shuffled.append(domain.contains({name: random.permutation(c) for name, c in days.items()}).mean())
    assert all(inside) and np.mean(shuffled) < 0.02


def test_a_margin_stops_short_of_values_that_may_be_invalid():
    assert range_of("vol", np.linspace(0.02, 0.9, 50), None)[0] == 0.01
    assert range_of("rho", np.linspace(-0.98, 0.9, 50), None) == (-0.99, 0.95)
    assert range_of("rate", np.linspace(0.0, 0.05, 625), (-1, 1)) == (-0.005, 0.055)


@pytest.fixture
def rows():
    level, other = np.random.default_rng(0).random((2, 60))
    columns = [0.02 + 0.1 * level, 0.04 + 0.05 * level + 0.004 * other, 0.3 + 0.4 * level, -0.8 + 0.2 * other]
    return [[f"{value:.4f}" for value in row] for row in np.transpose(columns)]


@pytest.fixture
def loaded(tmp_path):
    def load(rows, *overrides, header=NAMES, separator=",", encoding="utf-8"):
        path = tmp_path / "history.csv"
        path.write_text("\n".join(map(separator.join, [header, *rows])), encoding)
        config = {"pricer": "heston", "inputs": HESTON, "sampling": {"type": "like", "file": path}}
        return load_config(config, overrides)

    return load


def test_the_cloud_is_the_same_however_the_history_is_saved(loaded, rows, tmp_path):
    clean = loaded(rows).box()
    assert list(clean.sampled) == ["strike", "v0", "long_var", "vol_of_vol", "rho"] and clean.bands
    dated = [[f"1/{day % 28 + 1}/24", *row[::-1]] for day, row in enumerate(rows)]
    commas = [[cell.replace(".", ",") for cell in row] for row in rows]
    percent = [[f"{100 * float(cell):.2f}" for cell in row] for row in rows]
    pq.write_table(pa.table(dict(zip(NAMES, np.array(rows, float).T, strict=True))), tmp_path / "h.parquet")
    for config in (
        loaded(rows[::-1] + rows[:5]),
        loaded([*rows, [f"{total:.4f}" for total in np.array(rows, float).sum(axis=0)]]),
        loaded(dated, header=["Date", "Rho", "Vol of vol", "LONG_VAR", " v0"], encoding="utf-8-sig"),
        loaded(commas, separator=";", encoding="utf-16"),
        loaded([[f"{cell}%" for cell in row] for row in percent]),
        loaded(rows, "sampling.columns={v0: Var 0}", header=["Var 0", *NAMES[1:]]),
        loaded(rows, f"sampling.file={tmp_path / 'h.parquet'}"),
    ):
        assert repr(config.box()) == repr(clean)
    scaled = loaded(percent, "sampling.scale=0.01").box()
    assert np.allclose([*scaled.sampled.values()], [*clean.sampled.values()], 1e-3, 0)


def test_rows_with_gaps_shape_the_cloud_and_are_noted(loaded, rows):
    whole = dict(zip(NAMES, np.array(rows, float).T, strict=True)) | {"strike": 1.0}
    high = np.flatnonzero(whole["v0"] > 0.07)
    for row, gap in zip(high, ["", "N/A", ".", "NaN"] * 15, strict=False):
        rows[row][2] = gap
    config = loaded([*rows, ["n/a"] * 4])
    assert domain_of(config.box()).contains(whole).all()
    assert config.history().notes[1:] == (
        "history.csv: row 62 is empty and left out",
        f"history.csv: {len(high)} rows, from row {high[0] + 2}, are kept, with gaps in vol_of_vol filled"
        " from the other columns",
    )


def test_a_number_fixes_an_input_and_a_range_limits_it(loaded, rows):
    config = loaded(rows, "inputs.rho=-0.5", "inputs.v0=[0, 0.1]", "inputs.long_var=[0, 1]")
    box = config.box()
    assert (box.fixed["rho"], box.sampled["v0"]) == (-0.5, (0.0, 0.1)) and box.sampled["long_var"][1] < 0.1
    assert "are outside [0, 0.1] and left out" in config.history().notes[1]
    assert loaded([[*row, "0.03"] for row in rows], header=[*NAMES, "rate"]).box().fixed["rate"] == 0.03


def test_a_stored_config_gives_the_same_cloud(loaded, rows):
    config = loaded(rows)
    assert load_config(config.as_data()).box() == config.box()


def test_a_value_far_from_all_others_is_pointed_out(loaded, rows):
    rows[7][0] = "4.2"
    assert "row 9 has v0 = 4.2, far from all others" in loaded(rows).history().notes[1]


@pytest.mark.parametrize(
    ("overrides", "inputs"),
    [
        ([], ["strike", "long_var", "rho", "v0", "vol_of_vol"]),
        (["inputs.rho=[-1, 1]", "inputs.v0=[0, 1]"], ["strike", "rho", "v0"]),
        (["sampling.columns={a: v0, b: rho}"], ["strike", "a", "b"]),
    ],
)
def test_a_function_of_any_keywords_gets_the_columns_of_numbers(loaded, rows, tmp_path, overrides, inputs):
    (tmp_path / "own.py").write_text("def price(strike, **market): return strike")
    rows = [[str(20240101 + day), "SPX", *row] for day, row in enumerate(rows)]
    pricer = f"pricer={{type: python, function: '{tmp_path / 'own.py'}:price'}}"
    assert list(loaded(rows, pricer, *overrides, header=["Date", "ticker", *NAMES]).box().sampled) == inputs


@pytest.mark.parametrize(
    ("change", "overrides", "words"),
    [
        (lambda rows: rows[:7], [], "needs 8 complete rows, and this has 7"),
        (lambda rows: [], [], "no rows below its header"),
        (lambda rows: [[*row[:3], ""] for row in rows], [], "column for rho is empty"),
        (lambda rows: [*rows, ["0.o4", *rows[0][1:]]], [], "row 62, column 'v0': '0.o4' is not a number"),
        (lambda rows: rows[:1] * 9, [], "none of its inputs ever moves"),
        (list, ["inputs.kappa=null"], "no column 'kappa'"),
        (list, ["sampling.columns={v0: var}"], "no column 'var'"),
        (list, ["sampling.columns={vo: v0}"], "sampling.columns.vo: not an input"),
        (list, ["sampling.scale={rh: 2}"], "sampling.scale.rh: .* did you mean 'rho'"),
        (list, ["sampling.scale=100"], "rho runs from -7.*the pricer takes"),
        (list, ["inputs.v0=[2, 12]"], r"next to no row is within \[2, 12\]"),
        (list, ["sampling.file=absent.csv"], "absent.csv: cannot be read"),
        (list, ["sampling.fil=x"], "sampling.fil: unknown key; did you mean 'file'"),
        (list, ["test.inputs.v0=[0.1, 0.2]"], "test.inputs.v0: its test points follow the history"),
        (list, ["model=asymptotic-fixed"], "reaches past the history"),
    ],
)
def test_a_mistake_is_named(loaded, rows, change, overrides, words):
    with pytest.raises(InputError, match=words):
        loaded(change(rows), *overrides)


def test_a_history_past_the_limit_is_refused(loaded, rows, monkeypatch):
    monkeypatch.setattr(capacity, "HISTORY_CELLS", 4 * 59)
    with pytest.raises(InputError, match="pass the limit of 236"):
        loaded(rows)


def test_a_margin_serves_a_move_of_any_one_input_or_of_all():
    level = np.cumsum(np.random.default_rng(0).normal(0, 3e-4, (3, 500)), axis=1)
    columns = {f"z{k}": 0.02 + level[0] + 0.1 * k * level[1] + 0.01 * k * k * level[2] for k in range(5)}
    box = Box(
        {name: range_of(name, column, None, 0.005) for name, column in columns.items()},
        bands=tuple(bands_of(columns, dict.fromkeys(columns, 0.005))),
    )
    for moved in [*([name] for name in columns), list(columns)]:
        for move in (-0.005, 0.005):
            assert Domain.of(box).contains({n: c + move * (n in moved) for n, c in columns.items()}).all()
    assert not Domain.of(box).contains(columns | {"z4": columns["z4"] + 0.02}).any()


def test_one_bad_day_in_a_whole_curve_gets_a_few_notes():
    columns = {f"y{tenor}": np.append(np.linspace(1, 2, 20), 150.0) for tenor in range(30)}
    _, notes = usable_rows(History(columns, np.arange(2, 23)), {})
    assert len(notes) == 3 and "row 22" in notes[0] and notes[-1].startswith("28 more inputs")
