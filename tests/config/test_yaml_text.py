import contextlib
from pathlib import Path

import numpy as np
import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from asymcli.config.yaml_text import dump_yaml, parse_yaml, read_yaml
from asymcli.core import capacity
from asymcli.core.errors import InputError

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=200)


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("1e-3", 0.001),
        ("-.5", -0.5),
        ("1E5", 100000.0),
        ("010", 10),
        ("10_000", 10000),
        ("-.inf", -np.inf),
        ("no", "no"),
        ("True", True),
        ("1:30", "1:30"),
        ("2024-01-02", "2024-01-02"),
        ("'1e-3'", "1e-3"),
        ("0,2", "0,2"),
        ("", None),
        ("\t1\t# a note", 1),
    ],
)
def test_scalars(text, value):
    parsed = parse_yaml(f"key: {text}", "a.yaml")["key"]
    assert (parsed, type(parsed)) == (value, type(value))


def test_keys_are_text():
    assert parse_yaml("{1: a, null: b, true: c}", "a.yaml") == {"1": "a", "null": "b", "true": "c"}


def test_aliases_merge_and_are_copies():
    data = parse_yaml("a: &box {x: [0, 1], y: 2}\nb: {y: 3, <<: *box}\nc: *box", "a.yaml")
    data["c"]["x"][0] = 9
    assert data["a"] == {"x": [0, 1], "y": 2}
    assert data["b"] == {"x": [0, 1], "y": 3}


LAUGHS = "a0: &a0 [1, 1]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n}, ' * 9}]\n" for n in range(12))
MISTAKES = {
    "line 3: the key 'a' is given twice, first on line 1": "a: 1\nb: 2\n'a': 3",
    "line 2: a tab is used to indent": "a:\n\tb: 1",
    r"line 2: .*flow sequence, line 1": "a: [1, 2\nb: 3",
    "line 2: .*single document": "a: 1\n---\na: 2",
    "line 1: .*tag !!python/name": "a: !!python/name:len ''",
    "line 1: .*tag !!int": "a: !!int x",
    "line 1: a key must be a name": "[1]: 2",
    "line 1: it has a no-break space": "a:\u00a01\nb: 2",
    "contains itself": "a: &a [*a]",
    "levels deep": "[" * 40 + "]" * 40,
    "100,000 values once aliases": LAUGHS,
    "bytes once aliases": f"a: &a {'x' * 100_000}\nb: [{'*a, ' * 1000}]",
    "at most 256,000 bytes": "#" * (capacity.CONFIG_BYTES + 1),
    "100 characters": "9" * 5000,
    "line 2: not plain UTF-8": b"a: 1\nb: caf\xe9 noir",
}


@pytest.mark.parametrize("message", MISTAKES)
def test_mistakes_name_the_file_and_line(message):
    with pytest.raises(InputError, match=rf"^a\.yaml.*{message}"):
        parse_yaml(MISTAKES[message], "a.yaml")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_files_as_windows_saves_them(tmp_path, encoding):
    (tmp_path / "a.yaml").write_bytes("σ: 1\r\nb: 2\r\n".encode(encoding))
    assert read_yaml(tmp_path / "a.yaml") == {"σ": 1, "b": 2}


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(InputError, match=r"a\.yaml: cannot be read"):
        read_yaml(tmp_path / "a.yaml")


def test_tuples_paths_and_numpy_floats_are_dumped_plainly():
    assert dump_yaml({"a": (1, np.float64(2.5)), "b": Path("c.csv")}) == "a: [1, 2.5]\nb: c.csv\n"


words = st.text(max_size=8) | st.sampled_from(["1e-3", "no", "010", "<<", "~", "1_0", "-.5", "="])
documents = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | words,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(words, inner, max_size=3),
    max_leaves=8,
)


@seeded
@given(documents)
def test_what_is_dumped_reads_back_here_and_in_pyyaml(data):
    text = dump_yaml(data)
    assert parse_yaml(text, "a.yaml") == data
    assert yaml.safe_load(text) == data


PIECES = [*"[]{}:,-?|>'\"#%\t\n \0\ud800", ": ", "a", "1e3", "&a ", "*a", "<<: ", "!!float ", "!%ff ", "---"]


@seeded
@given(st.lists(st.sampled_from(PIECES), max_size=12))
def test_any_text_gives_plain_data_or_our_error(pieces):
    with contextlib.suppress(InputError):
        data = parse_yaml("".join(pieces), "a.yaml")
        assert yaml.safe_load(dump_yaml(data)) == data
