"""A finished calibration, as users see it."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

RECORD, QUOTES, REPORT = "calibration.json", "quotes.csv", "report.html"


@dataclass(frozen=True)
class Fit:
    """The best parameters and their errors, in vol and unweighted: the slow pricer's own if `verified`."""

    parameters: dict[str, float | str]  # those that `fix` held too
    std: dict[str, float]
    at_bound: list[str]
    undetermined: list[str]
    rmse: float
    max: float
    surrogate_rmse: float  # what the surrogate alone claimed, at its own best fit
    within_spread: float | None
    quotes: dict[str, Any]
    verified: bool
    pricings: int  # of all the quotes, by the slow pricer
    wider: str | None  # the command that trains a run on a box that this market needs
    seconds: dict[str, float]


@dataclass(frozen=True)
class Calibration(Fit):
    """The result of `asymcli.calibrate`: a fit, how its quotes were read, and the folder that holds it."""

    run: str
    source: str
    notes: list[str]
    corrections: list[str]  # the notes in which the prices overrule a key or the file
    path: Path

    @property
    def report_path(self) -> Path:
        return self.path / REPORT

    @property
    def quotes_path(self) -> Path:
        return self.path / QUOTES

    def remark(self, name: str) -> str:
        """What to know about a parameter's value, if anything."""
        remarks = {
            "fixed": name not in self.std,
            "on a bound": name in self.at_bound,
            "not determined": name in self.undetermined,
        }
        return ", ".join(remark for remark, holds in remarks.items() if holds)

    def as_json(self) -> dict[str, Any]:
        return asdict(self) | {"path": str(self.path)}
