"""Labels that average a payoff which depends on one normal draw."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import Annotated

import numpy as np
from pydantic import Field

from asymcli.core.box import Column, Points
from asymcli.core.settings import Count
from asymcli.maths.dual import Value, linear
from asymcli.pricers.base import Pricer, Prices
from asymcli.pricers.formula import as_column, prices_of

MOST_PATHS = 1_000_000
_BLOCK_PATHS = 16_384


class OneStep(Pricer):
    """A label's paths fall one in each of `paths` equally likely strata, where its noise puts them."""

    paths: Annotated[Count, Field(le=MOST_PATHS)] = 1
    antithetic: bool = False  # adds each path's mirror image

    @abstractmethod
    def discounted_payoff(self, point: dict[str, Value], normal: Column) -> Value:
        """One row for each point and one column for each path. Its derivatives must be unbiased too."""

    def noise_dimensions(self) -> int:
        return 1

    def seconds_per_label(self) -> float:
        return 1e-6 + 1e-7 * self.paths * (1 + self.antithetic)

    def label(self, points: Points, noise: Column, derivatives: Sequence[str] = ()) -> Prices:
        from scipy.special import ndtri

        def mean_payoff(point: dict[str, Value]) -> Value:
            point = {name: as_column(values) for name, values in point.items()}
            uniform = (np.arange(self.paths) + point["noise"]) / self.paths
            normal = ndtri(np.minimum(uniform, np.nextafter(1.0, 0.0)))
            if self.antithetic:
                normal = np.hstack([normal, -normal])
            return linear(lambda payoffs: payoffs.mean(axis=1), self.discounted_payoff(point, normal))

        block = max(1, _BLOCK_PATHS // self.paths)
        return prices_of(mean_payoff, {**points, "noise": noise[:, 0]}, derivatives, block=block)
