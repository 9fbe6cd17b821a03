"""pydantic's errors as one line for each mistake: the key, the cause and the nearest valid word."""

import re
from collections.abc import Sequence
from typing import Any, get_args

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from asymcli.core.errors import suggestion

Keys = tuple[Any, ...]

_EXPECTED = {
    **dict.fromkeys(["float_type", "float_parsing"], "a number"),
    **dict.fromkeys(["int_type", "int_parsing", "int_from_float"], "a whole number"),
    "int_parsing_size": "a whole number of at most 18 digits",
    **dict.fromkeys(["bool_type", "bool_parsing"], "true or false"),
    **dict.fromkeys(["dict_type", "model_type"], "a mapping"),
    **dict.fromkeys(["list_type", "tuple_type"], "a list"),
    **dict.fromkeys(["string_type", "path_type"], "text"),
}


def explain(error: ValidationError, settings: Sequence[type[BaseModel]], content: Any) -> dict[Keys, str]:
    """The cause of each mistake in `content`, by the keys that lead to it. `settings` has the valid keys."""
    found: dict[Keys, list[ErrorDetails]] = {}
    for detail in error.errors():
        found.setdefault(_keys(detail, content), []).append(detail)
    # A union reports on every branch; the one that went deepest is the one that the user meant.
    outer = {keys[:depth] for keys in found for depth in range(len(keys))}
    return {keys: _cause(keys, details, settings) for keys, details in found.items() if keys not in outer}


def dotted(keys: Sequence[Any]) -> str:
    """Keys as a user writes them, such as `model.hidden[1]`."""
    return "".join(f"[{key}]" if type(key) is int else f".{key}" for key in keys).removeprefix(".")


def _keys(detail: ErrorDetails, content: Any) -> Keys:
    """The error's location without the names that pydantic gives to a union's branches."""
    keys = []
    for part in detail["loc"]:
        if (isinstance(content, dict) and part in content) or (
            isinstance(content, list) and isinstance(part, int) and part < len(content)
        ):
            keys.append(part)
            content = content[part]  # type: ignore[index]
    return (*keys, detail["loc"][-1]) if detail["type"] == "missing" else tuple(keys)


def _cause(keys: Keys, details: list[ErrorDetails], settings: Sequence[type[BaseModel]]) -> str:
    kinds = {detail["type"]: detail for detail in details}
    given = details[0]["input"]
    if "extra_forbidden" in kinds:
        return f"unknown key; {suggestion(str(keys[-1]), _valid_keys(settings, keys[:-1]))}"
    if "missing" in kinds:
        return "missing"
    if "value_error" in kinds:
        return str(kinds["value_error"]["ctx"]["error"])
    for kind, word, bound in (("too_long", "most", "max_length"), ("too_short", "least", "min_length")):
        if kind in kinds:
            return f"has {len(given)} items; expected at {word} {kinds[kind]['ctx'][bound]}"
    expected = " or ".join(dict.fromkeys(map(_expectation, details)))
    if kinds.keys() == {"model_type"}:
        expected += f" (its keys are {', '.join(_valid_keys(settings, keys))})"
    hint = suggestion(str(given), re.findall("'(.+?)'", expected)) if "literal_error" in kinds else ""
    shown = "nothing" if given is None else f"{given!r:.60}"
    return f"expected {expected}, not {shown}" + (f"; {hint}" if hint.endswith("?") else "")


def _expectation(detail: ErrorDetails) -> str:
    wanted = re.fullmatch(r"\w+ should (?:be|have) (.+)", detail["msg"])
    text = _EXPECTED.get(detail["type"]) or (wanted[1] if wanted else f"a valid value ({detail['msg']})")
    text = text.replace("greater than or equal to", "at least").replace("less than or equal to", "at most")
    return text.replace("greater than", "more than")


def _valid_keys(settings: Sequence[type[BaseModel]], parents: Keys) -> list[str]:
    blocks = settings
    for key in parents:
        fields = [block.model_fields[key] for block in blocks if key in block.model_fields]
        # A key that is no field is a name in a mapping, whose values have the blocks already found.
        blocks = [block for field in fields for block in _blocks_in(field.annotation)] or blocks
    return list(dict.fromkeys(name for block in blocks for name in block.model_fields))


def _blocks_in(annotation: Any) -> list[type[BaseModel]]:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        return [annotation]
    return [block for part in get_args(annotation) for block in _blocks_in(part)]
