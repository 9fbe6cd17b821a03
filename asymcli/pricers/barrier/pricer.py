"""Single-barrier options under Heston's model, by simulation."""

import math
from collections.abc import Sequence
from functools import partial
from itertools import pairwise
from typing import Annotated, Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from asymcli.core.box import Box, Column, Points
from asymcli.core.settings import Count, Whole
from asymcli.maths.black import TINY, log_ratio
from asymcli.maths.differences import Stencil
from asymcli.maths.reversion import mean_variance
from asymcli.pricers.base import Input, Pricer, Prices
from asymcli.pricers.engine import call_ends
from asymcli.pricers.formula import failure
from asymcli.pricers.options import HESTON_INPUTS, bumps, present_values, vanilla_structure
from asymcli.structure import Option, Structure

MOST_STEPS = 7_000  # a step takes up to three of the 21,201 dimensions of a Sobol sequence
MOST_SPEED = 1_000  # (kappa + vol_of_vol) · maturity that so many steps can follow
MOST_PATHS = 2**28
LEAST_COPIES = 16  # independently shifted copies of the sequence, whose spread gives the standard error
ROUNDING = 3e-6  # the relative error of float32 paths, which is the same in every copy
TRUTH_PATHS = 4  # `price` takes this many times the paths of a label; derivatives always take a label's
_ON_THE_SAME_WALK = ("spot", "strike", "barrier", "rate", "dividend")


class HestonBarrier(Pricer):
    """A knock-out or knock-in option with no rebate. A spot at or past the barrier has already hit it."""

    type: Literal["heston-barrier"] = "heston-barrier"
    option: Option = "call"
    barrier_type: Literal["down-out", "down-in", "up-out", "up-in"] = "down-out"
    monitoring: Annotated[Whole, Field(ge=0, le=MOST_STEPS)] = 250
    paths: Annotated[Count, Field(le=MOST_PATHS)] = 32_768

    def inputs(self) -> dict[str, Input]:
        return HESTON_INPUTS | {"barrier": Input(0.0)}

    def price(self, points: Points, derivatives: Sequence[str] = ()) -> Prices:
        # A row's own bits seed it: its price is repeatable, and its error independent of other calls'.
        own = [points[name] + 0.0 for name in self.inputs() if name not in self.per_call]
        seeds = np.column_stack(own or [0.0 * points["spot"]]).view(np.uint64)
        return self._estimate(points, seeds, TRUTH_PATHS * self.paths, derivatives)

    def label(self, points: Points, noise: Column, derivatives: Sequence[str] = ()) -> Prices:
        return self._estimate(points, np.ascontiguousarray(noise).view(np.uint64), self.paths, derivatives)

    def noise_dimensions(self) -> int:
        return 1

    def structure(self, box: Box) -> Structure:
        vanilla = vanilla_structure(self.option, box)
        call = self.option == "call"
        # Whether a higher path, or a lower barrier, makes the option likelier to pay.
        high_pays = self._down == self._out
        # Then the barrier and the payoff favour the same paths, and the vanilla's directions hold.
        aligned = high_pays == call
        increasing, decreasing = (
            tuple(name for name in names if name == "strike" or (aligned and name != "maturity"))
            for names in (vanilla.increasing, vanilla.decreasing)
        )
        in_spot = vanilla.asymptotes["spot"] if aligned else ((), ())
        return Structure(
            scales_with=("spot", "strike", "barrier"),
            lower=((),),
            upper=vanilla.upper,
            increasing=increasing if high_pays else (*increasing, "barrier"),
            decreasing=(*decreasing, "barrier") if high_pays else decreasing,
            convex=("strike",),
            asymptotes={"spot": in_spot} if box.ranges()["barrier"][0] > 0.0 else {},
            knock_out=("down" if self._down else "up") if self._out else None,
            dynamics="heston",
        )

    def problems(self, box: Box) -> list[str]:
        most = {name: high for name, (_, high) in box.ranges().items()}
        speed = (most["kappa"] + most["vol_of_vol"]) * most["maturity"]
        if speed <= MOST_SPEED:
            return []
        return [
            f"inputs.kappa: (kappa + vol_of_vol) × maturity reaches {speed:g}; "
            f"past {MOST_SPEED} the simulation's time steps are too coarse"
        ]

    def cheap_derivatives(self) -> bool:
        return False

    def seconds_per_label(self) -> float:
        one_row = 2.7e-9 * self.paths * max(self.monitoring, 250) + 1e-3
        return one_row / self.labels_per_call() * self._work()

    def seconds_per_price(self) -> float:
        """With its derivatives, which cost about seven labels."""
        return (TRUTH_PATHS + 7) * self.seconds_per_label()

    def _work(self) -> float:
        """Of one call, against that of one row. Another strike costs 1% more, and another barrier 5%."""
        rows = self.labels_per_call()
        walks = math.prod(n for name, n in self.per_call.items() if name not in _ON_THE_SAME_WALK)
        return 0.54 + 0.4 * walks + 0.05 * rows / self.per_call.get("strike", 1) + 0.01 * rows

    @property
    def _down(self) -> bool:
        return self.barrier_type.startswith("down")

    @property
    def _out(self) -> bool:
        return self.barrier_type.endswith("out")

    @np.errstate(all="ignore")  # an overflow is reported below, with its inputs
    def _estimate(
        self, points: Points, seeds: NDArray[np.uint64], paths: int, derivatives: Sequence[str]
    ) -> Prices:
        """The rows of one call share their paths: another strike or barrier costs a small part of a price."""
        table = np.empty((2 + len(derivatives), len(seeds)))
        for start, stop in pairwise([0, *call_ends(points, self.per_call)] if len(seeds) else []):
            rows, seed = slice(start, stop), seeds[start]
            call = {name: points[name][rows] for name in self.inputs()}
            steps = self._steps(call)
            means = self._copies(call, paths, steps, seed)
            price, error = means.mean(axis=0), means.std(axis=0, ddof=1) / math.sqrt(len(means))
            error = np.hypot(np.hypot(error, ROUNDING * price), self._typical_payoff(call) / paths)
            table[:2, rows] = price, error
            if derivatives:
                slopes = self._stencil(call, derivatives).slopes_of(partial(self._on_paths_of, steps, seed))
                table[2:, rows] = [slopes[name] for name in derivatives]
            if not (finite := np.isfinite(table[:, rows]).all(axis=0)).all():
                raise failure("the simulation overflows", points, start + int(finite.argmin()))
        return Prices(table[0], dict(zip(derivatives, table[2:], strict=True)), table[1])

    def _on_paths_of(self, steps: int, seed: NDArray[np.uint64], points: Points) -> Column:
        return self._copies(points, self.paths, steps, seed).mean(axis=0)

    def _typical_payoff(self, points: Points) -> Column:
        """What one more path might pay. An event too rare for any path to see leaves no spread among them."""
        puts, strike, barrier = self._as_puts(points), points["strike"], points["barrier"]
        is_past = strike <= barrier if self._down else strike >= barrier
        never_pays = (puts["gap"] <= 0.0) | (is_past & (self._down == (self.option == "put")))
        deviation = np.sqrt([_mean_variance(put) for put in _each(puts)])
        return np.where(self._out & never_pays, 0.0, puts["cash"] * np.minimum(deviation, 1.0))

    def _stencil(self, points: Points, derivatives: Sequence[str]) -> Stencil:
        """The points' neighbours, none of them across the barrier."""
        spot, barrier = points["spot"], points["barrier"]
        above = spot > barrier if self._down else spot >= barrier
        room = self.inputs() | {
            "spot": (np.where(above, barrier, 0.0), np.where(above, np.inf, barrier)),
            "barrier": (np.where(above, 0.0, spot), np.where(above, spot, np.inf)),
        }
        return Stencil(points, bumps(points, derivatives), room)

    def _as_puts(self, points: Points) -> dict[str, Column]:
        """The same options as puts of maturity 1, whose bounded payoff gives a standard error to trust.

        With the asset as numeraire a call is a put on 1 / spot, which again follows Heston's model.
        """
        asset, cash = present_values(points)
        carry, kappa, rho = points["rate"] - points["dividend"], points["kappa"], points["rho"]
        if self.option == "call":
            asset, cash, carry, kappa, rho = cash, asset, -carry, kappa - rho * points["vol_of_vol"], -rho
        gap, maturity = log_ratio(points["spot"], points["barrier"]), points["maturity"]
        return {
            "asset": asset,
            "cash": cash,
            "gap": gap if self._down else -gap,
            "carry": carry * maturity,
            "v0": points["v0"] * maturity,
            "kappa": kappa * maturity,
            "inflow": points["kappa"] * points["long_var"] * maturity**2,
            "vol_of_vol": points["vol_of_vol"] * maturity,
            "rho": rho,
        }

    def _copies(self, points: Points, paths: int, steps: int, seed: NDArray[np.uint64]) -> Column:
        """Independent estimates, a row each, of the points' prices on common random numbers."""
        from asymcli.pricers.barrier.paths import COLUMNS, simulate
        from asymcli.pricers.numerics import sobol

        puts = self._as_puts(points)
        contracts = np.column_stack([puts[name] for name in COLUMNS])
        in_turn = np.lexsort(contracts.T)  # so that each reuses what it can of the one before
        # Bridges are least exact while the spot is near the barrier for certain: at the start.
        times = np.linspace(0.0, 1.0, steps + 1) ** (1 if self.monitoring else 2)
        sequence = sobol.sobol_points(min(2 ** (3 * steps).bit_length(), 3 * MOST_STEPS))
        copies, blocks = sobol.batches(paths, LEAST_COPIES)
        side = 1.0 if self._down == (self.option == "put") else -1.0
        product = contracts[in_turn], side, not self._out, self.monitoring
        rng = np.random.default_rng(seed)
        shifts = (rng.integers(2**sobol.BITS, size=3 * steps, dtype=np.int32) for _ in range(copies))
        order = sobol.bisections(steps)
        means = np.array([simulate(*product, times, order, sequence, blocks, shift) for shift in shifts])
        return means[:, np.argsort(in_turn)]

    def _steps(self, points: Points) -> int:
        """Enough steps that the variance changes little in one, and a whole number between two dates."""
        wanted = 32.0
        for put in _each(self._as_puts(points)):
            roughness = min(put["vol_of_vol"] ** 2 / max(_mean_variance(put), TINY), 500.0)
            wanted = max(wanted, 8.0 * abs(put["kappa"]), 16.0 * put["vol_of_vol"], 2.0 * roughness)
        wanted *= 1 if self.monitoring else 2
        dates = self.monitoring or 1
        return dates * min(math.ceil(wanted / dates), MOST_STEPS // dates)


def _each(puts: Points) -> list[dict[str, float]]:
    return [dict(zip(puts, row, strict=True)) for row in np.column_stack(list(puts.values())).tolist()]


def _mean_variance(put: dict[str, float]) -> float:
    speed = max(abs(put["kappa"]), 1e-9)
    return mean_variance(put["v0"], put["inflow"] / speed, speed)
