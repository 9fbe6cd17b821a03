"""What a sweep found: its cells, grouped over seeds and along sample size."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from asymcli.core.accuracy import STATISTICS
from asymcli.runs import Run


def _describe(settings: Mapping[str, Any]) -> str:
    return ", ".join(f"{key}={value}" for key, value in settings.items())


@dataclass(frozen=True)
class Cell:
    """One setting and seed: a finished run, or why there is none."""

    settings: dict[str, str]  # the varied keys' values, as they would be typed
    seed: int
    run: Run | None
    error: str | None = None

    @property
    def label(self) -> str:
        return _describe(self.settings | {"seed": self.seed})

    @property
    def status(self) -> str:
        return {None: "done", True: "passed", False: "missed"}[self.run.passed] if self.run else "failed"

    def row(self) -> dict[str, Any]:
        """Its line of `results.csv`."""
        row: dict[str, Any] = self.settings | {"seed": self.seed, "status": self.status}
        if not self.run:
            return row | {"error": self.error}
        metrics = self.run.metrics
        row |= {"run": self.run.id, "labels": metrics["samples"]}
        for name, errors in ({"price": metrics["price"]} | metrics["greeks"]).items():
            row |= {f"{name}_{statistic}": errors[statistic] for statistic in STATISTICS}
        return row | {f"{stage}_seconds": seconds for stage, seconds in metrics["seconds"].items()}


@dataclass(frozen=True)
class Group:
    """The cells that differ only in their seed."""

    settings: dict[str, str]
    cells: list[Cell]

    @property
    def label(self) -> str:
        return _describe(self.settings)

    @property
    def runs(self) -> list[Run]:
        return [cell.run for cell in self.cells if cell.run]

    @property
    def samples(self) -> int:
        return self.runs[0].metrics["samples"]

    def _figures(self, section: str, name: str) -> list[float]:
        every: list[Mapping[str, Any]] = [run.metrics for run in self.runs]
        return [metrics[section][name] for metrics in every]

    def median(self, section: str, name: str) -> float:
        return float(np.median(self._figures(section, name)))

    def spread(self, section: str, name: str) -> tuple[float, float]:
        values = self._figures(section, name)
        return min(values), max(values)

    def typical_run(self) -> Run:
        """The one with the median RMSE."""
        return sorted(self.runs, key=lambda run: run.metrics["price"]["rmse"])[len(self.runs) // 2]

    def tally(self) -> str:
        statuses = [cell.status for cell in self.cells]
        return ", ".join(f"{statuses.count(status)} {status}" for status in dict.fromkeys(statuses))


@dataclass(frozen=True)
class Series:
    """The groups with a run that differ only in their sample size, smallest first."""

    label: str
    groups: list[Group]

    def power_law(self) -> tuple[float, float] | None:
        """`(rate, factor)` of the least-squares line in logs through the median RMSEs."""
        sizes = [group.samples for group in self.groups]
        errors = [group.median("price", "rmse") for group in self.groups]
        if len(set(sizes)) < 2 or min(errors) <= 0:
            return None
        rate, level = np.polyfit(np.log(sizes), np.log(errors), 1)
        return float(rate), float(np.exp(level))

    def rate(self) -> float | None:
        return law[0] if (law := self.power_law()) else None


@dataclass(frozen=True)
class Sweep:
    """A grid of runs, and the folder that holds their comparison."""

    path: Path
    subject: str
    cells: list[Cell]

    @property
    def keys(self) -> list[str]:
        return list(self.cells[0].settings)

    @property
    def results_path(self) -> Path:
        return self.path / "results.csv"

    @property
    def report_path(self) -> Path:
        return self.path / "report.html"

    @property
    def failed(self) -> list[Cell]:
        return [cell for cell in self.cells if not cell.run]

    @property
    def passed(self) -> bool | None:
        """False if a cell failed or missed its tolerance; else None if there was no tolerance."""
        statuses = {cell.status for cell in self.cells}
        return False if statuses & {"failed", "missed"} else "passed" in statuses or None

    def groups(self) -> list[Group]:
        groups: dict[tuple[str, ...], Group] = {}
        for cell in self.cells:
            groups.setdefault(tuple(cell.settings.values()), Group(cell.settings, [])).cells.append(cell)
        return list(groups.values())

    def series(self) -> list[Series]:
        by_label: dict[str, list[Group]] = {}
        for group in self.groups():
            if group.runs:
                others = {key: value for key, value in group.settings.items() if key != "samples"}
                by_label.setdefault(_describe(others), []).append(group)
        return [Series(label, sorted(groups, key=lambda g: g.samples)) for label, groups in by_label.items()]

    def as_json(self) -> dict[str, Any]:
        return {
            "path": str(self.path),
            "passed": self.passed,
            "cells": [cell.row() for cell in self.cells],
            "rates": [{"series": s.label, "rate": s.rate()} for s in self.series() if s.power_law()],
        }
