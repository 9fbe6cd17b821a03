"""What every pricer declares and computes."""

import math
from abc import abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, Literal, NamedTuple, get_args, get_origin

from pydantic import Field, ValidationError

from asymcli.core.box import Box, Column, Points
from asymcli.core.errors import InputError
from asymcli.core.settings import Count, Positive, Settings
from asymcli.pricers.engine import Engine, Prices
from asymcli.structure import Structure

ANY_OTHER = "**"
"""The name under which a function that takes any keyword says so."""


class Parameter(NamedTuple):
    """Something that a trade may set. `kind` is its type, if known; only a `float` is passed as a column."""

    kind: Literal["float", "int", "str", "bool"] | None
    required: bool
    default: float | None = None  # where that is a number
    choices: tuple[str, ...] = ()


class Input(NamedTuple):
    """The valid values of one input, ends included, and its value when a config leaves it out."""

    low: float = -math.inf
    high: float = math.inf
    default: float | None = None


class Pricer(Settings):
    """A pricer is its settings. It is vectorised, single-threaded and free of state.

    `points` holds one float64 column for every input, all of one length and all valid. A row's
    result does not depend on the other rows.
    """

    type: str
    per_call: dict[str, Count] = Field(default_factory=dict)  # how many values of each one solve prices
    cost: Positive | None = None  # seconds a call
    outputs: tuple[str, ...] = Field(default=(), exclude=True)  # the config's, which sets them here
    names_outputs: ClassVar[bool] = False  # whether it can give more than a price
    opaque: ClassVar[bool] = False  # only calls can show its cost, its noise and its structure

    @abstractmethod
    def inputs(self) -> dict[str, Input] | None:
        """The inputs by name; None if it takes whatever the config names."""

    @abstractmethod
    def price(self, points: Points, derivatives: Sequence[str] = ()) -> Prices:
        """The best prices that it can give, with derivatives in the named inputs: the truth for tests."""

    def label(self, points: Points, noise: Column, derivatives: Sequence[str] = ()) -> Prices:
        """Training labels. `noise` has a row of `noise_dimensions()` uniforms in (0, 1) for each point."""
        return self.price(points, derivatives)

    def noise_dimensions(self) -> int:
        """How many uniforms a label consumes; 0 for a pricer whose labels are exact."""
        return 0

    def structure(self, box: Box) -> Structure:
        """What holds for every point of the box."""
        return Structure()

    def problems(self, box: Box) -> list[str]:
        """Why some points of the box are invalid though each input is within its own range."""
        return []

    def labels_per_call(self) -> int:
        """How many rows one call prices."""
        return math.prod(self.per_call.values())

    def cheap_derivatives(self) -> bool:
        """Whether derivatives come with the price, so that `loss: auto` should ask for them."""
        return True

    def seconds_per_label(self) -> float:
        """The rough cost of a label, from the settings alone. It sizes blocks of work and the test set."""
        return 1e-6

    def seconds_per_price(self) -> float:
        """The same for a reference price, which may take many more paths."""
        return self.seconds_per_label()

    def checked(self, points: Points, box: Box, *, derivatives: bool = True) -> "Pricer":
        """A copy that has been tried at these points, if it needs that, and its derivatives checked."""
        return self

    def planned(
        self, box: Box, samples: int | None, seconds: float | None, *, grows: bool = False
    ) -> tuple["Pricer", int | None]:
        """A copy with its open settings chosen, and how many labels it suggests, if `samples` does not say.

        `seconds` is the time on one core that labels may take. In a run that `grows`, the number is the most
        that it may reach. The choice depends on no clock.
        """
        return self, samples

    def with_std(self, limit: float) -> "Pricer":
        """A copy whose reference prices have a standard error under `limit`, if more paths can give that."""
        return self

    def parameters(self) -> dict[str, Parameter]:
        """What may differ from one trade to the next: the inputs, and the settings that are single values."""
        choices = {
            name: get_args(field.annotation) if get_origin(field.annotation) is Literal else ()
            for name, field in type(self).model_fields.items()
            if name not in ("type", "cost") and isinstance(getattr(self, name), str | int | float | None)
        }
        inputs = (self.inputs() or {}).items()
        return {name: Parameter(None, False, choices=words) for name, words in choices.items()} | {
            name: Parameter("float", valid.default is None, valid.default) for name, valid in inputs
        }

    def with_settings(self, settings: Mapping[str, Any]) -> "Pricer":
        """A copy with these settings changed. Words are taken in any letter case."""
        words = {name: value.lower() for name, value in settings.items() if isinstance(value, str)}
        try:
            return self.model_validate({**dict(self), **settings, **words}) if settings else self
        except ValidationError as error:
            first = error.errors()[0]
            raise InputError(
                f"{', '.join(map(str, first['loc'][:1]))} is {first['input']!r:.60}: {first['msg']}"
            ) from None

    def subject(self) -> str:
        """A short name for what is priced, from which a run is named."""
        return self.type

    def engine(self, box: Box | None, steps: Mapping[str, float] | None = None) -> Engine:
        """What labels blocks of rows with this pricer. `steps` are those of any finite differences."""
        return Engine(self)

    def given_steps(self) -> Mapping[str, float]:
        """The steps for finite differences that its settings fix."""
        return {}

    def source_hashes(self) -> dict[str, str]:
        """The SHA-256 of each of the user's files that its prices depend on."""
        return {}

    def portable(self) -> "Pricer":
        """A copy that holds those files as they are now, and so works on a machine that lacks them."""
        return self
