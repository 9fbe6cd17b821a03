"""European options under the rough Bergomi model of Bayer, Friz and Gatheral (2016), by simulation."""

import math
from collections.abc import Sequence
from functools import partial
from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from asymcli.core.box import Box, Column, Points, take
from asymcli.core.settings import Count
from asymcli.maths.black import log_ratio
from asymcli.maths.differences import Stencil
from asymcli.pricers import options
from asymcli.pricers.base import Input, Pricer, Prices
from asymcli.pricers.formula import failure
from asymcli.pricers.options import bumps
from asymcli.pricers.rough.rows import alike
from asymcli.structure import Option, Structure

MOST_PATHS = 2**24
MOST_STEPS = 4096
LEAST_COPIES = 8  # independently shifted copies of the sequence, whose spread gives the standard error
TRUTH_PATHS = 4  # `price` takes this many times the paths of a label; derivatives always take a label's
SMILES = 64  # from one simulation, so that memory is flat

_DYNAMICS = {"v0": Input(0.0), "vol_of_vol": Input(0.0), "rho": Input(-1.0, 1.0), "hurst": Input(0.0, 0.5)}


class RoughBergomi(Pricer):
    """The variance is `v0 · exp(ηY − η² t^(2H) / 2)`, with η for `vol_of_vol` and Y as in `paths.py`."""

    type: Literal["rough-bergomi"] = "rough-bergomi"
    option: Option = "call"
    paths: Annotated[Count, Field(le=MOST_PATHS)] = 8192
    steps: Annotated[Count, Field(le=MOST_STEPS)] = 256

    def inputs(self) -> dict[str, Input]:
        return options.MARKET_INPUTS | _DYNAMICS

    def price(self, points: Points, derivatives: Sequence[str] = ()) -> Prices:
        # Seeded by the dynamics, a surface is repeatable and smooth, and independent of other surfaces.
        seeds = np.column_stack([points[name] for name in _DYNAMICS])
        return self._estimate(points, seeds, TRUTH_PATHS * self.paths, derivatives)

    def label(self, points: Points, noise: Column, derivatives: Sequence[str] = ()) -> Prices:
        return self._estimate(points, noise, self.paths, derivatives)

    def noise_dimensions(self) -> int:
        return 1

    def structure(self, box: Box) -> Structure:
        return options.european_structure(self.option, box, "flat-variance")

    def cheap_derivatives(self) -> bool:
        return False

    def seconds_per_label(self) -> float:
        return 2e-11 * self.paths * self.steps * (100 + self.steps) + 5e-4

    @np.errstate(all="ignore")  # an overflow is reported below, with its inputs
    def _estimate(self, points: Points, seeds: Column, paths: int, derivatives: Sequence[str]) -> Prices:
        table = np.empty((2 + len(derivatives), len(seeds)))
        for rows in alike(*seeds.T):
            shared, seed = take(points, rows), (seeds[rows[0]] + 0.0).view(np.uint64)
            copies = self._copies(shared, paths, seed)
            table[:2, rows] = self._mean(shared, copies), copies.std(axis=0, ddof=1) / math.sqrt(len(copies))
            if derivatives:
                stencil = Stencil(shared, bumps(shared, derivatives), self.inputs())
                found = stencil.slopes_of(partial(self._on_paths_of, seed))
                table[2:, rows] = [found[name] for name in derivatives]
        if not (finite := np.isfinite(table).all(axis=0)).all():
            raise failure("the simulation overflows", points, int(finite.argmin()))
        return Prices(table[0], dict(zip(derivatives, table[2:], strict=True)), table[1])

    def _on_paths_of(self, seed: np.ndarray, points: Points) -> Column:
        return self._mean(points, self._copies(points, self.paths, seed))

    def _mean(self, points: Points, puts: Column) -> Column:
        asset, cash = options.present_values(points)
        put = np.clip(puts.mean(axis=0), np.maximum(cash - asset, 0.0), cash)
        return put if self.option == "put" else np.clip(put - (cash - asset), 0.0, asset)

    def _copies(self, points: Points, paths: int, seed: np.ndarray) -> Column:
        """Independent estimates, a row each, of the points' puts on common random numbers."""
        from asymcli.pricers.numerics import sobol
        from asymcli.pricers.rough.paths import Driver, puts, simulate

        asset, cash = options.present_values(points)
        moneyness = log_ratio(asset, cash)
        maturity, hurst, rho = points["maturity"], points["hurst"], points["rho"]
        # The driver is self-similar, so every maturity is a life of 1 with its own η and variance.
        eta, variance = points["vol_of_vol"] * maturity**hurst, points["v0"] * maturity / self.steps
        copies, blocks = sobol.batches(paths, LEAST_COPIES)
        sequence = sobol.bisections(self.steps), sobol.sobol_points(self.steps), blocks
        rng = np.random.default_rng(seed)
        shifts = rng.integers(2**sobol.BITS, size=(copies, self.steps), dtype=np.int32)
        estimates = np.empty((copies, len(asset)))
        for rows in alike(hurst):
            driver = Driver.of(hurst[rows[0]], self.steps)
            smiles = [rows[smile] for smile in alike(eta[rows], variance[rows], rho[rows])]
            for start in range(0, len(smiles), SMILES):
                some = smiles[start : start + SMILES]
                etas, which = np.unique([eta[smile[0]] for smile in some], return_inverse=True)
                for copy, shift in enumerate(shifts):
                    sums = simulate(driver, etas, *sequence, shift)
                    for smile, index in zip(some, which, strict=True):
                        row = smile[0]
                        estimates[copy, smile] = puts(moneyness[smile], sums[index], variance[row], rho[row])
        return cash * estimates
