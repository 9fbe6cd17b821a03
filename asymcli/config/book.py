"""A book's config: its pricer, its trades, and the scenarios or paths that move their inputs."""

from collections.abc import Mapping, Sequence
from datetime import date
from functools import partial
from pathlib import Path
from typing import Annotated, Any, TypeVar

from pydantic import BeforeValidator, Field, SerializeAsAny, ValidationError

from asymcli.book.trades import Kind, Shock, Take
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


def _listed(value: Any) -> Any:
    return [value] if isinstance(value, str | Path) else value


Header = Annotated[str, Field(min_length=1, coerce_numbers_to_str=True)]
Template = Annotated[Header, BeforeValidator(_template)]
Confidence = Annotated[Number, Field(ge=0.5, lt=1)]


class Portfolio(Settings):
    """The keys that `risk` and `exposure` share."""

    pricer: SerializeAsAny[Pricer]
    trades: Path
    inputs: dict[str, Annotated[bool | float | str, BeforeValidator(_single)]] = Field(default_factory=dict)
    columns: dict[str, Header] = Field(default_factory=dict)
    ignore: Annotated[list[Header], BeforeValidator(_listed)] = Field(default_factory=list)
    confidence: Confidence
    tolerance: Annotated[Positive, Field(lt=1)] = 0.001
    seed: Seed = 0

    def problems(self) -> list[str]:
        """List the keys that contradict each other."""
        return []


class ShockSettings(Settings):
    """An entry of `shocks`: the column of the scenarios that moves an input, and how."""

    column: Template
    kind: Kind
    scale: Number | None = None

    def shock(self) -> Shock:
        return Shock(self.column, self.kind, self.scale)


class Book(Portfolio):
    """The config of `asymcli risk`."""

    scenarios: Path | None = None
    history: Annotated[list[Path] | dict[str, Path] | None, BeforeValidator(_listed)] = None
    horizon: Count = 1
    shocks: Annotated[dict[str, ShockSettings], Field(min_length=1)]
    confidence: Confidence = 0.99
    max_calls: Count | None = None

    def histories(self) -> list[tuple[str, Path]]:
        """Each file of levels, with the name that a shock may call it by."""
        history = self.history or []
        return list(history.items()) if isinstance(history, dict) else [(path.stem, path) for path in history]

    def problems(self) -> list[str]:
        found = [
            f"shocks.{name}.scale: must not be 0" for name, each in self.shocks.items() if each.scale == 0
        ]
        if bool(self.scenarios) == bool(self.history):
            found.append("give either `scenarios`, a table of moves, or `history`, a table of levels by date")
        elif self.scenarios and self.horizon != 1:
            found.append("horizon: counts rows of a `history`. Scenarios are moves over the horizon already")
        return found


def _factor(value: Any) -> Any:
    value = _template(value)
    return value if isinstance(value, dict) else {"column": value}


def _curve(value: Any) -> Any:
    """Pairs of a time and a rate are a curve too."""
    is_pairs = isinstance(value, list) and all(isinstance(pair, list) and len(pair) == 2 for pair in value)
    return dict(value) if is_pairs else value


class Factor(Settings):
    """An entry of `factors`: the column of the paths that gives an input."""

    column: Template
    take: Take = "value"
    scale: Positive | None = None

    def shock(self) -> Shock:
        return Shock(self.column, self.take, self.scale)


Hazard = Annotated[Number, Field(ge=0, le=1)]  # a year; 2 would be meant as 2%


class Credit(Settings):
    """An entry of `netting`: a counterparty's yearly default rate, or a curve of them, and its recovery."""

    hazard: Annotated[
        Hazard | Annotated[dict[Positive, Hazard], Field(min_length=1)], BeforeValidator(_curve)
    ]
    recovery: Annotated[Number, Field(ge=0, le=1)]


class ExposureBook(Portfolio):
    """The config of `asymcli exposure`."""

    paths: Path
    factors: Annotated[dict[str, Annotated[Factor, BeforeValidator(_factor)]], Field(min_length=1)]
    netting: dict[str, Credit] = Field(default_factory=dict)
    asof: date | None = None
    confidence: Confidence = 0.975

    def problems(self) -> list[str]:
        found = [f"inputs.{name}: is also a factor" for name in self.inputs if name in self.factors]
        return found + ["factors.maturity: it counts down by itself"] * ("maturity" in self.factors)


Job = TypeVar("Job", bound=Portfolio)


def _load(job: type[Job], source: Source, overrides: Sequence[str] = ()) -> Job:
    """Read and check a book from a file or a mapping. Every mistake is reported at once."""
    content, problems = overridden(source, overrides)
    draft = read_blocks({"pricer": content.get("pricer")})
    content = {key: value for key, value in content.items() if key != "pricer" and value is not None}
    if getattr(draft.blocks.get("pricer"), "type", None) == "external":
        draft.faults["pricer", "type"] = "a book takes many rounds of calls; use `command` or `python`"
    elif getattr(draft.blocks.get("pricer"), "on_failure", None) == "skip":
        draft.faults["pricer", "on_failure"] = "no trade or scenario of a book may be skipped"
    try:
        book = job.model_validate(content | draft.blocks)
        problems += book.problems()
    except ValidationError as error:
        found = explain(error, [job], content)
        draft.faults |= {keys: cause for keys, cause in found.items() if keys[0] not in draft.unread}
    if problems := problems + draft.problems:
        raise mistakes("the book" if isinstance(source, Mapping) else source, problems)
    return book


load_book, load_exposure_book = partial(_load, Book), partial(_load, ExposureBook)
