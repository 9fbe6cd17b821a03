"""Each block of a config checked on its own, keeping what is sound so that later checks can go on."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from pydantic import ValidationError

from asymcli.config.messages import Keys, dotted, explain
from asymcli.config.schema import TYPED_BLOCKS, Config, known_keys
from asymcli.core.errors import suggestion
from asymcli.core.settings import Settings

# Any other key with no value is a slip, and its default may not be what was meant.
_MAY_BE_EMPTY = ("pricer", "inputs", "structure", "test", "sweep")


@dataclass
class Draft:
    """What was written, and the config that remains without the faulty keys."""

    content: dict[Any, Any]
    blocks: dict[str, Any] = field(default_factory=dict)
    faults: dict[Keys, str] = field(default_factory=dict)

    @property
    def config(self) -> Config:
        return Config.model_construct(**self.blocks)

    @property
    def problems(self) -> list[str]:
        return [f"{dotted(keys)}: {cause}" for keys, cause in self.faults.items()]

    @property
    def unread(self) -> set[str]:
        """The blocks of which nothing could be kept."""
        return {keys[0] for keys in self.faults} - self.blocks.keys()

    def given(self, key: str) -> bool:
        return self.content.get(key) is not None

    def sound(self, *keys: str) -> bool:
        """Whether these blocks are as the user wrote them."""
        return not any(fault[0] in keys for fault in self.faults)


def read_blocks(content: dict[Any, Any]) -> Draft:
    """Check each top-level key on its own, and keep what is sound."""
    draft = Draft(content)
    for key, value in content.items():
        if value is None and key in _MAY_BE_EMPTY:
            continue
        if key in TYPED_BLOCKS:
            block = _read_typed(key, value, draft)
        else:
            read = _read(Config, {key: value}, (), draft)
            block = getattr(read, key) if read and read.model_fields_set else None
        if block is not None:
            draft.blocks[key] = block
    return draft


def _read_typed(key: str, value: Any, draft: Draft) -> Settings | None:
    types = TYPED_BLOCKS[key]
    block = dict(value) if isinstance(value, dict) else {"type": value}
    name = block.setdefault("type", "auto" if "auto" in types else None)
    if not isinstance(name, str) or name not in types:
        cause = "missing" if name is None else f"unknown type {name!r:.60}"
        keys = (key, "type") if isinstance(value, dict) else (key,)
        draft.faults[keys] = f"{cause}; {suggestion(str(name or ''), types)}"
        return None
    known = known_keys(key)
    takers = [other for other in types if block.keys() & known <= types[other].model_fields.keys()]
    if name == "auto" and len(takers) == 1:
        name = block["type"] = takers[0]
    for setting in [each for each in block if each in known and each not in types[name].model_fields]:
        owners = ", ".join(each for each in types if setting in types[each].model_fields and each != "auto")
        draft.faults[key, setting] = f"not a setting of {name}, only of {owners}"
        del block[setting]
    return _read(types[name], block, (key,), draft, hints=[*types.values()] if name == "auto" else [])


def _read(
    settings: type[Settings],
    content: dict[Any, Any],
    at: Keys,
    draft: Draft,
    hints: Sequence[type[Settings]] = (),
) -> Settings | None:
    """The settings, less their faulty keys if the rest can stand without them."""
    try:
        return settings.model_validate(content)
    except ValidationError as error:
        faults = explain(error, [settings, *hints], content)
    draft.faults |= {at + keys: cause for keys, cause in faults.items()}
    for keys in faults:
        content = _without(content, keys)
    try:
        return settings.model_validate(content)
    except ValidationError:
        return None


def _without(content: dict[Any, Any], keys: Keys) -> dict[Any, Any]:
    if len(keys) > 1 and isinstance(content.get(keys[0]), dict):
        return content | {keys[0]: _without(content[keys[0]], keys[1:])}
    return {key: value for key, value in content.items() if (key,) != keys[:1]}
