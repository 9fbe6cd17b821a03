"""A book's config: its pricer, its two tables, and how scenarios move the trades' inputs."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any

from pydantic import BeforeValidator, Field, SerializeAsAny, ValidationError

from asymcli.book.revaluation import Goal
from asymcli.book.trades import Kind
from asymcli.config.blocks import read_blocks
from asymcli.config.load import mistakes, overridden
from asymcli.config.messages import explain
from asymcli.config.schema import Seed
from asymcli.config.sources import Source
from asymcli.core.settings import Count, Number, Positive, Settings
from asymcli.pricers.base import Pricer


def _single(value: Any) -> Any:
    if not isinstance(value, bool | int | float | str):
        raise ValueError(f"expected one number or word, not {value!r:.60}")
    return value


def _template(value: Any) -> Any:
    """YAML reads `{index}` without quotes as a mapping."""
    is_bare = isinstance(value, dict) and list(value.values()) == [None]
    return f"{{{next(iter(value))}}}" if is_bare else value


class ShockSettings(Settings):
    column: Annotated[str, Field(min_length=1, coerce_numbers_to_str=True), BeforeValidator(_template)]
    kind: Kind


class Book(Settings):
    pricer: SerializeAsAny[Pricer]
    trades: Path
    inputs: dict[str, Annotated[bool | float | str, BeforeValidator(_single)]] = Field(default_factory=dict)
    scenarios: Path
    shocks: Annotated[dict[str, ShockSettings], Field(min_length=1)]
    confidence: Annotated[Number, Field(ge=0.5, lt=1)] = 0.99
    tolerance: Annotated[Positive, Field(lt=1)] = 0.001
    max_calls: Count | None = None
    seed: Seed = 0

    def goal(self) -> Goal:
        return Goal(self.confidence, self.tolerance, self.max_calls, self.seed)


def load_book(source: Source, overrides: Sequence[str] = ()) -> Book:
    """Every mistake is reported at once."""
    content, problems = overridden(source, overrides)
    draft = read_blocks({"pricer": content.get("pricer")})
    content = {
        key: value for key, value in content.items() if key != "pricer" and (key, value) != ("inputs", None)
    }
    if getattr(draft.blocks.get("pricer"), "on_failure", None) == "skip":
        draft.faults["pricer", "on_failure"] = "no trade or scenario of a book may be skipped"
    try:
        book = Book.model_validate(content | draft.blocks)
    except ValidationError as error:
        found = explain(error, [Book], content)
        draft.faults |= {keys: cause for keys, cause in found.items() if keys[0] not in draft.unread}
    if problems := problems + draft.problems:
        raise mistakes("the book" if isinstance(source, Mapping) else source, problems)
    return book
