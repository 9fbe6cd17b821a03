"""YAML text to plain data and back.

PyYAML follows YAML 1.1, where `1e-3` is text, `no` is false, `010` is 8 and the last of two equal keys
wins. So it only parses here, and values are read as in YAML 1.2. Keys are always text.
"""

import re
from collections.abc import Callable
from pathlib import Path, PurePath
from typing import Any

import yaml

from asymcli.core import capacity
from asymcli.core.errors import InputError

DEPTH = 32

_TAG = "tag:yaml.org,2002:"
_DIGITS = r"[0-9]+(?:_[0-9]+)*"
_DECIMAL = rf"(?:{_DIGITS}(?:\.(?:{_DIGITS})?)?|\.{_DIGITS})(?:[eE][-+]?[0-9]+)?"
_SCALARS: dict[str, tuple[re.Pattern[str], Callable[[str], Any]]] = {
    f"{_TAG}{name}": (re.compile(rf"(?:{pattern})\Z"), convert)
    for name, pattern, convert in (
        ("null", "~|null|Null|NULL|", lambda text: None),
        ("bool", "true|True|TRUE|false|False|FALSE", lambda text: text.lower() == "true"),
        ("int", rf"[-+]?{_DIGITS}", int),
        (
            "float",
            rf"[-+]?(?:{_DECIMAL}|\.(?:inf|Inf|INF|nan|NaN|NAN))",
            lambda text: float(text.replace(".", "") if text[-1] in "fFnN" else text),
        ),
        ("merge", "<<", str),
    )
}


# libyaml, unlike the pure parser, takes a tab wherever YAML allows one.
class _Loader(getattr(yaml, "CBaseLoader", yaml.BaseLoader)):  # type: ignore[misc]
    pass


class _Dumper(yaml.SafeDumper):
    """Quotes any text that either version of YAML would read as something else."""

    def ignore_aliases(self, data: Any) -> bool:
        return True

    def represent_list(self, data: Any) -> yaml.SequenceNode:
        flat = not any(isinstance(item, dict) for item in data)
        return self.represent_sequence(f"{_TAG}seq", data, flow_style=flat)


for _tag, (_pattern, _) in _SCALARS.items():
    _Loader.add_implicit_resolver(_tag, _pattern, None)
    _Dumper.add_implicit_resolver(_tag, _pattern, None)
_Dumper.add_representer(list, _Dumper.represent_list)
_Dumper.add_representer(tuple, _Dumper.represent_list)
_Dumper.add_multi_representer(PurePath, lambda dumper, path: dumper.represent_str(str(path)))
_Dumper.add_multi_representer(float, lambda dumper, number: dumper.represent_float(float(number)))


def read_yaml(path: str | Path) -> Any:
    """Read a YAML file as `parse_yaml` does."""
    try:
        with Path(path).open("rb") as file:
            content = file.read(capacity.CONFIG_BYTES + 1)
    except OSError as error:
        raise InputError(f"{path}: cannot be read: {error.strerror}") from error
    return parse_yaml(content, str(path))


def parse_yaml(text: str | bytes, source: str) -> Any:
    """One document as lists, mappings and scalars, none of them shared. `source` names it in errors.

    >>> parse_yaml("{max: 1e-3, seed: 010, name: no}", "example")
    {'max': 0.001, 'seed': 10, 'name': 'no'}
    """
    content = text.encode(errors="surrogatepass") if isinstance(text, str) else text
    if len(content) > capacity.CONFIG_BYTES:
        raise InputError(f"{source}: a config may hold at most {capacity.CONFIG_BYTES:,} bytes")
    try:
        _check_depth(content)
        root = yaml.compose(content, _Loader)
        return None if root is None else _Builder().value(root, 0)
    except yaml.MarkedYAMLError as error:
        raise InputError(f"{source}, {_explain(error, content)}") from error
    except yaml.reader.ReaderError as error:
        line = content.count(b"\n", 0, error.position) + 1
        raise InputError(f"{source}, line {line}: not plain UTF-8 text ({error.reason})") from error
    except UnicodeError as error:  # in a tag's %-escapes
        raise InputError(f"{source}: not plain UTF-8 text") from error


def dump_yaml(data: Any) -> str:
    """YAML text that reads back the same under YAML 1.1 and 1.2."""
    return yaml.dump(data, Dumper=_Dumper, sort_keys=False, width=110)


def _explain(error: yaml.MarkedYAMLError, content: bytes) -> str:
    line = error.problem_mark.line if error.problem_mark else 0
    if re.match(rb" *\t", b"".join(content.splitlines()[line : line + 1])):
        return f"line {line + 1}: a tab is used to indent; YAML allows only spaces there"
    for number, text in list(enumerate(content.splitlines(), 1))[max(line - 1, 0) : line + 1]:
        if "\u00a0".encode() in text.partition(b"#")[0]:
            return f"line {number}: it has a no-break space, as pasted text often does; type a plain one"
    context = f" ({error.context}, line {error.context_mark.line + 1})" if error.context_mark else ""
    return f"line {line + 1}: {error.problem}{context}"


def _mistake(place: yaml.Node | yaml.Event, problem: str) -> yaml.MarkedYAMLError:
    return yaml.MarkedYAMLError(problem=problem, problem_mark=place.start_mark)  # type: ignore[arg-type]


def _check_depth(content: bytes) -> None:
    """libyaml composes by recursion in C, where too deep a document would crash the process."""
    depth = 0
    for event in yaml.parse(content, _Loader):
        depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
        if depth > DEPTH:
            raise _mistake(event, f"nested more than {DEPTH} levels deep")


class _Builder:
    """Copies an alias at each use, so that an override changes one place, and counts what it makes."""

    def __init__(self) -> None:
        self.nodes = 0
        self.characters = 0

    def value(self, node: yaml.Node, depth: int) -> Any:
        self._count(node, depth)
        kind = (node.tag.removeprefix(_TAG), type(node))
        if kind == ("seq", yaml.SequenceNode):
            return [self.value(item, depth + 1) for item in node.value]
        if kind == ("map", yaml.MappingNode):
            return self._mapping(node, depth + 1)
        if kind == ("str", yaml.ScalarNode):
            return node.value
        if isinstance(node, yaml.ScalarNode) and node.tag in _SCALARS:
            pattern, convert = _SCALARS[node.tag]
            if len(node.value) > 100:
                raise _mistake(node, "a number of more than 100 characters")
            if pattern.match(node.value):
                return convert(node.value)
        raise _mistake(node, f"a config cannot use the tag {node.tag.replace(_TAG, '!!')} here")

    def _count(self, node: yaml.Node, depth: int) -> None:
        self.nodes += 1
        self.characters += len(node.value)
        if self.nodes > capacity.CONFIG_NODES:
            raise _mistake(node, f"more than {capacity.CONFIG_NODES:,} values once aliases are expanded")
        if self.characters > 10 * capacity.CONFIG_BYTES:
            raise _mistake(node, f"more than {10 * capacity.CONFIG_BYTES:,} bytes once aliases are expanded")
        if depth > DEPTH:
            raise _mistake(node, f"an alias contains itself, or nests more than {DEPTH} levels deep")

    def _mapping(self, node: yaml.Node, depth: int) -> dict[str, Any]:
        own: dict[str, Any] = {}
        merged: dict[str, Any] = {}
        lines: dict[str, int] = {}
        for key, child in node.value:
            if not isinstance(key, yaml.ScalarNode):
                raise _mistake(key, "a key must be a name, not a list or mapping")
            self._count(key, depth)
            if key.value in lines:
                raise _mistake(key, f"the key '{key.value}' is given twice, first on line {lines[key.value]}")
            lines[key.value] = key.start_mark.line + 1
            value = self.value(child, depth)
            if key.tag != f"{_TAG}merge":
                own[key.value] = value
                continue
            for part in value if isinstance(value, list) else [value]:
                if not isinstance(part, dict):
                    raise _mistake(key, "'<<' merges a mapping or a list of mappings")
                merged |= {name: item for name, item in part.items() if name not in merged}
        return merged | own
