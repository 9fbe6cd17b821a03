"""`key=value` on the command line. The value is YAML, and `null` removes the key."""

from pathlib import Path
from typing import Any

from asymcli.config.inputs import VECTOR_KEYS
from asymcli.config.schema import TYPED_BLOCKS, Config, known_keys
from asymcli.config.sources import anchored
from asymcli.config.yaml_text import parse_yaml
from asymcli.core.errors import InputError
from asymcli.system.progress import log

# The keys of these blocks are names that may themselves hold dots.
_NAMED_BY_USERS = ("inputs.", "test.inputs.", "sweep.")
_NULL_IS_A_VALUE = ("data.derivatives.", "pricer.args.")


def apply_override(content: dict[Any, Any], override: str) -> None:
    """Apply one `key=value` to a config's content, in place."""
    key, equals, text = (part.strip() for part in override.partition("="))
    if not (key and equals):
        raise InputError(f"'{override}': an override is written key=value, as in samples=4096")
    if not text:
        raise InputError(f"{key}: the override has no value; to remove the key, write {key}=null")
    if text.count("[") > text.count("]") and text.endswith(","):
        raise InputError(f"{key}: the shell split the list at its space; quote it, as in '{key}=[1, 2]'")
    *parents, last = keys = _split(key)
    # A path typed in a shell is relative to where it is typed.
    value = anchored(parse_yaml(text, key), Path.cwd(), tuple(keys))
    block, removing = content, value is None and not key.startswith(_NULL_IS_A_VALUE)
    for depth, name in enumerate(parents):
        if depth == 0 and name in TYPED_BLOCKS and isinstance(block.get(name), str):
            block[name] = {"type": block[name]}
        if block.get(name) is None and removing:
            return
        if block.get(name) in (None, "auto"):
            block[name] = {}
        block = block[name]
        if not isinstance(block, dict):
            raise InputError(f"{key}: {'.'.join(keys[: depth + 1])} is a single value, with no keys to set")
    if last == "type" and len(parents) == 1 and parents[0] in TYPED_BLOCKS:
        _drop_what_no_longer_applies(parents[0], block, str(value))
    # An unknown key set to null stays, to be reported as the typo that it is.
    known = known_keys(parents[0]) if parents else Config.model_fields
    if removing and (last in block or last in known or key.startswith(_NAMED_BY_USERS)):
        block.pop(last, None)
    else:
        block[last] = value


def _split(key: str) -> list[str]:
    for prefix in _NAMED_BY_USERS:
        if key.startswith(prefix):
            *blocks, name = key.split(".", prefix.count("."))
            vector, _, last = name.rpartition(".")
            is_of_vector = blocks[-1] == "inputs" and vector and last in VECTOR_KEYS
            return [*blocks, vector, last] if is_of_vector else [*blocks, name]
    return key.split(".")


def _drop_what_no_longer_applies(name: str, block: dict[Any, Any], new_type: str) -> None:
    types = TYPED_BLOCKS[name]
    if new_type not in types:
        return
    known = known_keys(name)
    dropped = [key for key in block if key in known and key not in types[new_type].model_fields]
    for key in dropped:
        del block[key]
    if dropped:
        log.warning(
            "%s.type=%s dropped settings that do not apply to it: %s", name, new_type, ", ".join(dropped)
        )
