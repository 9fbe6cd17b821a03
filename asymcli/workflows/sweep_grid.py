"""The cells of a sweep: every combination of the varied keys, for each seed, checked before any work."""

import itertools
import json
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from asymcli.config.load import load_config, mistakes
from asymcli.config.schema import Config
from asymcli.config.sources import Source, read_source
from asymcli.config.yaml_text import parse_yaml
from asymcli.core import capacity
from asymcli.core.errors import InputError
from asymcli.labels.file.read import read_labels

Grid = dict[str, list[Any]]
Vary = Sequence[str] | Mapping[str, Sequence[Any]]

_STUDY_SEEDS = 3
_STUDY_HALVINGS = 4
_STUDY_FEWEST_SAMPLES = 16


@dataclass(frozen=True)
class Plan:
    """A cell to be. It has a config, or else the reason why its values do not go together."""

    settings: dict[str, str]
    seed: int
    config: Config | None
    problem: str | None = None


def plan_cells(
    source: Source, overrides: Sequence[str] = (), vary: Vary = (), seeds: int | None = None
) -> tuple[Config, list[Plan]]:
    """The config that the cells vary, and the cells. A value that suits no cell is an error."""
    overrides = [overrides] if isinstance(overrides, str) else list(overrides)
    base = load_config(source, overrides)
    overridden = {override.partition("=")[0].strip() for override in overrides}
    grid = _grid(base, overridden | ({"seed"} if seeds else set()), vary)
    if not grid and not base.sweep:
        grid, seeds = {"samples": _study_sizes(base)}, seeds or _STUDY_SEEDS
    count = math.prod(map(len, grid.values())) * (seeds or 1)
    if count > capacity.SWEEP_CELLS:
        raise InputError(f"the sweep has {count:,} cells, and the most is {capacity.SWEEP_CELLS:,}")
    grid["seed"] = grid.pop("seed", []) or [base.seed + step for step in range(seeds or 1)]

    content = read_source(source)
    combinations = itertools.product(*grid.values())
    plans = [_plan(content, overrides, dict(zip(grid, values, strict=True))) for values in combinations]
    if problems := _hopeless_values(plans):
        raise mistakes("the sweep", problems)
    return base, plans


def _grid(base: Config, overridden: set[str], vary: Vary) -> Grid:
    if isinstance(vary, Mapping):
        pairs = [(key, list(values)) for key, values in read_source(vary).items()]
    else:
        pairs = [_parse(text) for text in ([vary] if isinstance(vary, str) else vary)]
    # An override pins a key that the config's own grid would vary.
    pairs = pairs or [(key, values) for key, values in base.sweep.items() if key not in overridden]
    grid: Grid = {}
    for key, values in pairs:
        if key in grid or key in overridden:
            raise InputError(f"--vary {key}: this key is already set, by an override, --seeds or --vary")
        if not values or len(set(map(_shown, values))) < len(values):
            raise InputError(f"{key}: a varied key needs one or more values, each given once")
        grid[key] = values
    return grid


def _parse(text: str) -> tuple[str, list[Any]]:
    key, equals, values = (part.strip() for part in text.partition("="))
    if not (key and equals):
        raise InputError(f"--vary '{text}': expected KEY=A,B, as in samples=1024,4096")
    return key, parse_yaml(f"[{values}]", f"--vary {key}")


def _study_sizes(base: Config) -> list[int]:
    """The config's own sample size, and its halvings."""
    largest = base.samples or capacity.SAMPLES
    if base.data:
        largest = min(largest, len(read_labels(base.data, base.test_seed()).train))
    smaller = [largest >> halvings for halvings in range(_STUDY_HALVINGS, 0, -1)]
    return [*(size for size in smaller if size >= _STUDY_FEWEST_SAMPLES), largest]


def _plan(content: Mapping[str, Any], overrides: Sequence[str], values: dict[str, Any]) -> Plan:
    settings = {key: _shown(value) for key, value in values.items() if key != "seed"}
    # A block is set before its keys, and a type last, so that it drops the settings that do not apply.
    keys = sorted(values, key=lambda key: (key.count("."), key.endswith(".type")))
    changes = [f"{key}={json.dumps(values[key], ensure_ascii=False)}" for key in keys]
    try:
        config = load_config(content, [*overrides, *changes])
    except InputError as error:
        return Plan(settings, values["seed"], None, str(error).removeprefix("the config").lstrip(": "))
    return Plan(settings, config.seed, config)


def _hopeless_values(plans: Sequence[Plan]) -> list[str]:
    def values(plan: Plan) -> set[tuple[str, str]]:
        return {*plan.settings.items(), ("seed", str(plan.seed))}

    workable = {value for plan in plans if plan.config for value in values(plan)}
    return list(dict.fromkeys(plan.problem for plan in plans if plan.problem and values(plan) - workable))


def _shown(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False).replace('"', "")
