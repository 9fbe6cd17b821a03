"""What a run prices, and which of its inputs a calibration has to find."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from asymcli.calibration.chain import MARKET
from asymcli.calibration.settings import CalibrationSettings, Output
from asymcli.core.box import Column
from asymcli.core.errors import InputError, suggestion
from asymcli.core.names import Quantity
from asymcli.serving.surrogate import Surrogate
from asymcli.structure import SIGN

QUOTED_INPUTS = ("strike", "maturity", *MARKET)


@dataclass(frozen=True)
class Subject:
    """The run that is calibrated: its surrogate, what it prices, and its free and fixed parameters."""

    surrogate: Surrogate
    output: Output
    free: dict[str, tuple[float, float]]
    held: dict[str, Any]  # by `fix`: numbers, or a category's values
    config: Path | None = None  # from which it can be trained again, if it has a pricer
    limits: dict[str, tuple[float, float]] = field(default_factory=dict)  # of that pricer's inputs

    @property
    def sign(self) -> float:
        return SIGN["put" if self.output == "put" else "call"]

    @property
    def american(self) -> bool:
        return self.surrogate.structure.american is not None

    @property
    def any_option(self) -> bool:
        """Whether calls and puts share their vol, so that quotes of both can be used."""
        return self.output == "vol" or self.surrogate.structure.european is not None

    @property
    def ranges(self) -> dict[str, tuple[float, float]]:
        return self.surrogate.ranges | {name: (value, value) for name, value in self.surrogate.fixed.items()}

    @property
    def underlying(self) -> str | None:
        """The run's input for the underlying. With none, strikes and prices are shares of the forward."""
        return next((name for name in ("spot", "forward") if name in self.ranges), None)

    @property
    def scales(self) -> bool:
        return set(self.surrogate.structure.scales_with) == {self.underlying, "strike"}


def subject_of(surrogate: Surrogate, settings: CalibrationSettings, gives_vols: bool) -> Subject:
    """Check that the run can price quotes, and that the keys suit it."""
    structure = surrogate.structure
    if missing := [name for name in ("strike", "maturity") if name not in surrogate.accepted]:
        raise InputError(f"the run has no input named {' or '.join(missing)}, so it cannot price quotes")
    if structure.knock_out or (structure.degree != 1 and not gives_vols and settings.output != "vol"):
        raise InputError(
            "calibrate fits plain calls and puts, and the run prices a barrier or digital option"
        )
    parameters = {name: ends for name, ends in surrogate.ranges.items() if name not in QUOTED_INPUTS}
    _check_values("fix", settings.fix, parameters | surrogate.categories)
    free = {name: ends for name, ends in parameters.items() if name not in settings.fix}
    if not free:
        raise InputError("there is nothing to fit: each input of the run is fixed, or comes from the quotes")
    _check_values("start", settings.start, free)
    for name in surrogate.categories.keys() - settings.fix.keys():
        raise InputError(f"the run's {name} is {surrogate.domain_text()[name]}. Choose with fix.{name}=")

    # As arrays, so that this call compiles the code that the solver runs.
    middle = {name: [0.5 * (low + high)] for name, (low, high) in surrogate.ranges.items()}
    slopes = surrogate.greeks(middle | settings.fix, outside="extrapolate")
    declared = structure.european or structure.american
    if declared and settings.output not in (None, declared):
        raise InputError(f"output: the run is declared to price a {declared}")
    output = declared or settings.output or ("vol" if gives_vols else _option_shown(slopes))
    return Subject(surrogate, output, free, dict(settings.fix))


def _option_shown(slopes: dict[str, Column]) -> Output:
    for name, of_calls in (("strike", -1.0), ("spot", 1.0), ("forward", 1.0)):
        if slope := slopes.get(Quantity(name).name, [0.0])[0]:
            return "call" if slope * of_calls > 0 else "put"
    raise InputError("the run does not say what it prices. Add output=call, output=put or output=vol")


def _check_values(key: str, values: dict, allowed: dict) -> None:
    for name, value in values.items():
        if name not in allowed:
            hint = f"write {name}=" if name in ("spot", "rate", "dividend") else suggestion(name, allowed)
            raise InputError(f"{key}.{name}: is not a parameter that can be fitted; {hint}")
        if isinstance(ends := allowed[name], tuple) and (
            isinstance(value, str) or not ends[0] <= value <= ends[1]
        ):
            raise InputError(f"{key}.{name}: {value} is outside the run's range, [{ends[0]:g}, {ends[1]:g}]")
