"""What a pricer can be given for each row of a table: its inputs, and its settings or other keywords."""

from typing import Literal, NamedTuple

ANY_OTHER = "**"
"""The name under which a function that takes any keyword says so."""


class Parameter(NamedTuple):
    """`kind` is what it is declared as, or what its default is. Only a `float` is passed as a column."""

    kind: Literal["float", "int", "str", "bool"] | None
    required: bool
    default: float | None = None  # where that is a number
    choices: tuple[str, ...] = ()
