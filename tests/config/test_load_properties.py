"""Whatever is written, the reader gives a config that means what was written, or our own error."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from asymcli.config.load import load_config
from asymcli.config.schema import TYPED_BLOCKS, Config
from asymcli.config.yaml_text import dump_yaml, parse_yaml
from asymcli.core.errors import InputError

BASES = [
    {"pricer": "black-scholes", "inputs": {"spot": [50, 150], "strike": 100, "maturity": 1, "vol": 0.2}},
    {"pricer": {"type": "python", "function": "math:sin"}, "inputs": {"x": [0, 1]}},
    {"pricer": "basket", "inputs": {"spot_1": [0, 2], "strike": 1, "maturity": 1}},
    {"data": {"file": "absent.csv", "inputs": ["x"]}},
]
KEYS = [
    *Config.model_fields,
    *sorted(
        {
            f"{block}.{key}"
            for block, types in TYPED_BLOCKS.items()
            for cls in types.values()
            for key in cls.model_fields
        }
    ),
    *(f"inputs.{name}" for name in ("spot", "vol", "x", "price", "")),
    *(f"data.{key}" for key in ("file", "inputs", "categories", "derivatives", "derivatives.x", "test")),
    *(
        f"structure.{key}"
        for key in ("scales_with", "degree", "bounds", "bounds.lower", "european", "convex")
    ),
    *("tolerance.max", "tolerance.greeks", "tolerance.greeks.d_spot.max", "tolerance.violations"),
    *("test.inputs", "test.inputs.spot", "test.samples", "sweep.samples", "sweep.data.file"),
]
WORDS = st.sampled_from(
    [*(name for types in TYPED_BLOCKS.values() for name in types), "type", "spot", "x", "put", "max"]
)
SCALARS = st.none() | st.booleans() | st.integers() | st.floats() | st.text("a1é:-_ \0", max_size=4) | WORDS
VALUES = st.recursive(
    SCALARS,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(WORDS, inner, max_size=2),
    max_leaves=4,
)


@pytest.fixture(autouse=True)
def empty_folder(tmp_path, monkeypatch):
    """A made-up word may be a path, which would be read."""
    monkeypatch.chdir(tmp_path)


def loads_and_repeats_or_is_refused(source, overrides=()):
    try:
        config = load_config(source, overrides)
    except InputError as error:
        assert "pydantic" not in str(error)
    else:
        assert load_config(parse_yaml(dump_yaml(config.as_data()), "saved")) == config


@settings(max_examples=250)
@given(st.sampled_from(BASES), st.lists(st.tuples(st.sampled_from(KEYS), VALUES), min_size=1, max_size=3))
def test_any_value_at_any_key(base, changes):
    loads_and_repeats_or_is_refused(base, [f"{key}={dump_yaml(value)}" for key, value in changes])


@given(st.dictionaries(st.sampled_from(list(Config.model_fields)) | st.integers(), VALUES, max_size=4))
def test_any_mapping(content):
    loads_and_repeats_or_is_refused(content)


@given(st.text(alphabet="modeltyp.=[]{}:,'&*! 1\n", max_size=16))
def test_any_override_text(text):
    loads_and_repeats_or_is_refused(BASES[0], [text])


@given(st.floats(1e-9, 1e9), st.floats(1.001, 1e3), st.sampled_from(["{!r}", "{:.16e}", "{:.16E}"]))
def test_a_range_is_read_exactly_in_any_notation(low, ratio, style):
    text = f"inputs.spot=[{style.format(low)}, {style.format(low * ratio)}]"
    assert load_config(BASES[0], [text]).box().sampled["spot"] == (low, low * ratio)
