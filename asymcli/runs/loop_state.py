"""Where an adaptive run stands between two rounds: all that it takes to go on to the same model."""

import math
import shutil
from dataclasses import dataclass, field
from pathlib import Path

from asymcli.core.metrics import RoundRecord
from asymcli.models.model import Model
from asymcli.models.saving import read_model, write_model
from asymcli.runs.run import CHECKPOINT, LABELS, MODEL, read_record
from asymcli.runs.splits import Splits
from asymcli.runs.writing import whole_folder, write_record

ROUNDS = "rounds"  # a run's folder of states, until it finishes
_FACTS = ("rounds", "misses", "caution", "fit_seconds", "validate_seconds", "first_test")


@dataclass(frozen=True)
class LoopState:
    """The labels, models and record of an adaptive run after a round."""

    splits: Splits
    models: tuple[Model, ...] = ()  # the last round's, and then its rivals
    rounds: list[RoundRecord] = field(default_factory=list)
    misses: int = 0  # verdicts that failed, after which the run went on
    caution: float = 1.0  # how many times too low they showed the forecast to be
    fit_seconds: float = 0.0
    validate_seconds: float = 0.0
    first_test: int | None = None  # how many points the first verdict had, once it has missed

    @property
    def before(self) -> Model | None:
        return self.models[0] if self.models else None

    @property
    def seconds(self) -> dict[str, float]:
        return {
            "label": self.splits.label_seconds,
            "fit": self.fit_seconds,
            "validate": self.validate_seconds,
        }

    def expected_ratio(self) -> float:
        """Forecast error over limit if errors fall as 1/labels², from the better of the last two rounds."""
        size, last = len(self.splits.train), self.rounds[-2:]
        ratios = [x * (each["labels"] / size) ** 2 for each in last if (x := each["shortfall"]) is not None]
        return float(min(ratios, default=math.inf))

    def checkpoint(self, folder: Path) -> Path:
        """The checkpoint file of this round's fit."""
        return folder / str(len(self.rounds)) / CHECKPOINT

    def stored(self, folder: Path, *, anew: bool = False) -> "LoopState":
        """Save this state, then delete the earlier one, and return the state as read back.

        A resumed run keeps the state that it finds, with its checkpoint, unless it is to be saved `anew`.
        """
        own = folder / str(len(self.rounds))
        if anew:
            shutil.rmtree(own, ignore_errors=True)
        if not own.exists():
            with whole_folder(own) as scratch:
                self.splits.save(scratch / LABELS)
                for place, model in enumerate(self.models):
                    write_model(scratch / f"{place}-{MODEL}", model)
                write_record(scratch / "facts.json", {name: getattr(self, name) for name in _FACTS})
        for path in set(folder.iterdir()) - {own}:
            shutil.rmtree(path)
        return self._read(own)

    @classmethod
    def latest(cls, folder: Path) -> "LoopState | None":
        numbers = [int(path.name) for path in folder.glob("*") if path.name.isdecimal()]
        return cls._read(folder / str(max(numbers))) if numbers else None

    @classmethod
    def _read(cls, own: Path) -> "LoopState":
        facts = read_record(own / "facts.json", "rounds")
        models = tuple(map(read_model, sorted(own.glob(f"*-{MODEL}"))))
        return cls(Splits.load(own / LABELS), models, **{key: facts[key] for key in _FACTS if key in facts})
