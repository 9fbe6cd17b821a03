import numpy as np
import pytest

from asymcli.config.load import load_config
from asymcli.config.sources import bundled_configs
from asymcli.config.yaml_text import dump_yaml, parse_yaml
from asymcli.core.errors import InputError
from asymcli.workflows.init import descriptions

INPUTS = {"spot": [50, 150], "strike": 100, "maturity": 1, "vol": 0.2}
CALL = {"pricer": "black-scholes", "inputs": INPUTS}


def mistakes(source, *overrides):
    with pytest.raises(InputError) as raised:
        load_config(source, overrides)
    heading, *lines = str(raised.value).splitlines()
    return [line.removeprefix("  - ") for line in lines] or [heading.partition(": ")[2]]


@pytest.fixture
def table(tmp_path):
    path = tmp_path / "prices.csv"
    path.write_text("x,price\n" + "".join(f"{x},{x * x}\n" for x in range(50)))
    return path


def test_a_pricer_and_inputs_are_enough():
    config = load_config(CALL)
    assert config.box().sampled == {"spot": (50, 150)}
    assert config.box().fixed == {"strike": 100, "maturity": 1, "vol": 0.2, "rate": 0, "dividend": 0}
    assert (config.samples, config.model.type, config.test_seed()) == (10_000, "auto", 0)


@pytest.mark.parametrize("name", bundled_configs())
def test_a_bundled_config_is_described_and_survives_being_written_out(name):
    config = load_config(name)
    assert load_config(parse_yaml(dump_yaml(config.as_data()), name)) == config
    assert descriptions()[name]


def test_every_mistake_is_in_one_message_with_the_nearest_key():
    found = mistakes(
        {
            "pricer": {"type": "black-scholes", "option": "cal"},
            "inputs": {"spot": [150, 50], "strke": 100, "maturity": -1, "vol": [0.1, 0.2]},
            "smaples": 100,
            "model": {"type": "dnn", "hiden": [8]},
            "optimizer": "adm",
            "tolerance": {"max": -1, "greeks": {"d_vol": {"p90": 1}, "d_voll": {"max": 1}}},
            "test": {"inputs": {"spt": [1, 2]}},
        }
    )
    causes = dict(line.split(": ", 1) for line in found)
    expected = {
        "pricer.option": "did you mean 'call'?",
        "inputs.spot": "write [50, 150]",
        "inputs.strke": "did you mean 'strike'?",
        "inputs.strike": "missing",
        "inputs.maturity": "at least 0",
        "smaples": "did you mean 'samples'?",
        "model.hiden": "did you mean 'hidden'?",
        "optimizer": "did you mean 'adam'?",
        "tolerance.max": "more than 0",
        "tolerance.greeks.d_vol.p90": "did you mean 'p99'?",
        "tolerance.greeks.d_voll": "did you mean 'd_vol'?",
        "test.inputs.spt": "did you mean 'spot'?",
    }
    for key, words in expected.items():
        assert words in causes[key]
    assert all(key.startswith(tuple(expected)) or key == "tolerance.greeks.d_vol" for key in causes)


@pytest.mark.parametrize(
    ("override", "start"),
    [
        ("inputs.spot=[1,1]", "inputs.spot: the range has no width"),
        ("inputs.spot=[1,2,3]", "inputs.spot: expected a number or [low, high]"),
        ("inputs.vol=true", "inputs.vol: expected a number or [low, high]"),
        ("inputs.vol=.nan", "inputs.vol: expected finite"),
        ("inputs.spot=1", "inputs: none is sampled"),
        ("samples=1e12", "samples: expected at most"),
        ("samples=2.5", "samples: expected a whole number"),
        ("tolerance=1e-4", "tolerance: expected a mapping (its keys are mean, rmse"),
        ("pricer={type: black-scholes, option: }", "pricer.option: expected 'call' or 'put', not nothing"),
        ("seed=-1", "seed: expected at least 0"),
        ("device=gpu", "device: expected cpu, cuda"),
        ("model={type: gpr, hidden: [4]}", "model.hidden: not a setting of gpr, only of dnn"),
        ("model={type: dnn, hidden: [4, 0]}", "model.hidden[1]: expected more than 0"),
        ("model={type: asymptotic-fixed, limits: [3, 1]}", "model.limits: the range is reversed"),
        ("model={type: asymptotic-fixed, limits: wide}", "model.limits: expected 'auto' or a list"),
        ("pricer=hestn", "pricer: unknown type 'hestn'; did you mean 'heston'?"),
        ("pricer={option: put}", "pricer.type: missing"),
        ("test.inputs.spot=[-5, 500]", "test.inputs.spot: must be at least 0"),
        ("sweep.smples=[1, 2]", "sweep.smples: not a key of the config; did you mean 'samples'?"),
        ("structure.convex=[sopt]", "structure.convex: 'sopt' is not a numeric input; did you mean 'spot'?"),
        ("structure.decreasing=[spot]", "structure: the price is declared both"),
        ("structure.european=put", "structure.european: the pricer declares"),
        ("structure.bounds.upper=5", "structure.bounds.upper: 5.0 does not scale"),
        ("samples", "'samples': an override is written key=value"),
        ("tolerance=", "tolerance: the override has no value"),
        ("inputs.spot.low=1", "inputs.spot.low: not an input"),
        ("tolerence=null", "tolerence: unknown key; did you mean 'tolerance'?"),
    ],
)
def test_a_mistake_is_named_and_causes_no_others(override, start):
    first, *others = mistakes(CALL, override)
    assert first.startswith(start)
    assert all(line.startswith("structure") for line in others)


@pytest.mark.parametrize("name", ["price", "std", "in_domain", "d_x", "d2_x", "d2_x__x"])
def test_an_input_may_not_take_the_name_of_an_output(name):
    config = {"pricer": {"type": "python", "function": "math:sin"}, "inputs": {"x": [0, 1], name: [0, 1]}}
    assert mistakes(config) == [f"inputs.{name}: '{name}' is the name of an output; rename it"]


def test_a_bare_name_replaces_a_block_and_a_dotted_key_edits_it():
    base = CALL | {"model": {"type": "dnn", "hidden": [4], "activation": "softplus"}}
    edited = load_config(base, ["model.hidden=[32,32]"]).model
    assert (edited.hidden, edited.activation) == ((32, 32), "softplus")
    assert load_config(base, ["model=dnn"]).model.hidden is None
    assert load_config(base, ["model=gpr", "model.mean=zero"]).model.mean == "zero"
    assert base["model"]["hidden"] == [4]


def test_a_new_type_keeps_what_applies_and_says_what_it_dropped(caplog):
    base = CALL | {"model": {"type": "asymptotic-fixed", "hidden": [4], "limits": [60, 140]}}
    assert load_config(base, ["model.type=dnn"]).model.hidden == (4,)
    assert caplog.messages[0].endswith(": limits")


def test_a_setting_that_one_type_alone_has_selects_it():
    config = load_config(CALL, ["optimizer.epochs=3", "loss.weight=1e-1"])
    assert (config.optimizer.type, config.loss.type, config.loss.weight) == ("adam", "dml", 0.1)


def test_null_removes_a_key():
    config = load_config(
        CALL | {"tolerance": {"max": 1}},
        ["tolerance=null", "inputs.rate=null", "pricer.option=null", "seed=null"],
    )
    assert config.tolerance is None
    assert config.box().fixed["rate"] == 0


def test_paths_are_relative_to_the_file_and_in_overrides_to_the_shell(table, tmp_path, monkeypatch):
    (tmp_path / "config.yaml").write_text("data: {file: prices.csv, inputs: [x]}")
    elsewhere = tmp_path / "elsewhere"
    elsewhere.mkdir()
    (elsewhere / "test.csv").write_text(table.read_text())
    monkeypatch.chdir(elsewhere)
    data = load_config("../config.yaml", ["data.test=test.csv"]).data
    assert (str(data.file), str(data.test)) == (str(table), str(elsewhere / "test.csv"))


def test_a_file_and_a_pricer_exclude_each_other(table):
    found = mistakes({"data": {"file": table, "inputs": ["x"]}, "pricer": "toy", "test": {"samples": 9}})
    assert [line.partition(":")[0] for line in found] == ["pricer", "test.samples"]


def test_a_missing_file_is_not_replaced_by_the_bundled_config_of_its_name(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(InputError, match="did you mean 'heston'"):
        load_config("heston.yaml")


def test_a_mapping_may_hold_numpy_values_and_tuples():
    config = load_config({"pricer": "toy", "inputs": {"x": np.array([-1, 1])}, "samples": np.int64(64)})
    assert config == load_config({"pricer": "toy", "inputs": {"x": (-1.0, 1.0)}, "samples": 64})


def test_pricing_needs_no_range_and_no_input():
    assert load_config({"pricer": "heston"}, for_pricing=True).pricer.type == "heston"
    with pytest.raises(InputError, match="did you mean 'kappa'"):
        load_config({"pricer": "heston", "inputs": {"kapa": 1}}, for_pricing=True)


@pytest.mark.parametrize("name", ["latest", "''", "../up", "-j", '"a\\nb"', "n" * 101])
def test_a_name_that_could_not_be_typed_as_a_run_is_refused(name):
    with pytest.raises(InputError, match="name: "):
        load_config("toy", [f"name={name}"])


def test_a_book_and_a_list_split_by_the_shell_are_named_for_what_they_are():
    with pytest.raises(InputError, match="a book, which `asymcli risk` takes"):
        load_config({"pricer": "heston", "trades": "t.csv", "scenarios": "s.csv"})
    with pytest.raises(InputError, match=r"inputs\.strike: the shell split the list"):
        load_config("heston", ["inputs.strike=[0.5,", "1]"])


VECTORS = {
    "pricer": {"type": "python", "function": "math:sin"},
    "inputs": {"spot": {"size": 3, "range": [80, 120]}, "rate": 0.01},
}


def test_a_vector_is_its_elements_and_each_can_be_set_apart():
    config = load_config(VECTORS, ["inputs.spot.size=2", "inputs.spot_2=100"])
    assert config.inputs == {"spot_1": (80, 120), "spot_2": 100, "rate": 0.01}
    assert load_config(config.as_data()) == config


@pytest.mark.parametrize("override", ["size=0", "size=1e9", "size=true", "range=[2, 1]", "range=null"])
def test_a_faulty_vector_is_one_mistake(override):
    with pytest.raises(InputError, match=r"^the config: inputs\.spot: "):
        load_config(VECTORS, [f"inputs.spot.{override}"])
