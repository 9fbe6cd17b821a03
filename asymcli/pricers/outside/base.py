"""What the two outside pricers share: their settings, and how points become a file's rows."""

from typing import Any

import numpy as np
from pydantic import field_validator

from asymcli.core.box import Box, Points
from asymcli.pricers.base import ANY_OTHER, Parameter
from asymcli.pricers.black_box import BlackBox
from asymcli.pricers.outside import files
from asymcli.pricers.user.calls import SEED, with_seeds
from asymcli.tables.names import name_key


class Outside(BlackBox):
    """Each of `args` is a column of the points file, and with `seed` so is a seed for each row."""

    seed: bool = False

    @field_validator("args")
    @classmethod
    def _fit_in_a_cell(cls, args: dict[str, Any]) -> dict[str, Any]:
        if names := [name for name, value in args.items() if isinstance(value, list | dict)]:
            raise ValueError(
                f"{names[0]} becomes a column of the points file, so it must be a number or text"
            )
        return args

    def parameters(self) -> dict[str, Parameter]:
        """Only the pricer knows which columns it reads."""
        return dict.fromkeys([*self.args, ANY_OTHER], Parameter(None, required=False))

    def problems(self, box: Box) -> list[str]:
        own = {files.ID, "price", "std", *map(name_key, self.outputs), *[files.SEED] * self.seed}
        return super().problems(box) + [
            f"{key}.{name}: the files have a column '{name_key(name)}' of their own; use another name"
            for key, names in (("inputs", box.ranges()), ("pricer.args", self.args))
            for name in names
            if name_key(name) in own
        ]

    def numbers(self, points: Points, box: Box) -> dict[str, np.ndarray]:
        """A file's columns in one order, whoever asks: the sampled inputs, the fixed ones and the seed."""
        names = [name for name in dict.fromkeys([*box.ranges(), *points]) if name in points and name != SEED]
        columns = {name: np.array(points[name], float) for name in names}
        if self.seed:
            columns[files.SEED] = with_seeds(points, self.per_call)[SEED].astype(np.int64)
        return columns
