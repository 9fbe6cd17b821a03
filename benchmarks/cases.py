"""The problems of the peer benchmark, as configs that reach asymcli through `python` or `data`."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.csv

from benchmarks import problems
from benchmarks.harness import SCRATCH, SEED

LABELS = 4096

Inputs = dict[str, Any]


@dataclass(frozen=True)
class Case:
    name: str
    function: Callable[..., np.ndarray]
    inputs: Inputs
    as_file: bool = False
    simulation: Callable[..., np.ndarray] | None = None  # gives the training labels, if they are noisy

    @property
    def box(self) -> dict[str, tuple[float, float]]:
        return {name: tuple(ends) for name, ends in self.inputs.items() if isinstance(ends, list)}

    def price(self, rows: np.ndarray) -> np.ndarray:
        return self.function(**self.inputs | dict(zip(self.box, rows.T, strict=True)))

    def config(self) -> dict[str, Any]:
        if not self.as_file:
            function = f"{problems.__file__}:{self.function.__name__}"
            pricer = {"type": "python", "function": function, "vectorized": True}
            return {"pricer": pricer, "inputs": self.inputs, "samples": LABELS, "test": {"samples": 10_000}}
        rng, files = np.random.default_rng(SEED), {}
        for key, function in (("file", self.simulation or self.function), ("test", self.function)):
            points = {name: rng.uniform(*ends, LABELS) for name, ends in self.box.items()}
            files[key] = str(SCRATCH / f"{self.function.__name__}-{key}.csv")
            pyarrow.csv.write_csv(pa.table(points | {"price": function(**points)}), files[key])
        return {"data": {**files, "inputs": list(self.box)}}


_JUMPS = {"vol": [0.1, 0.4], "intensity": [0, 1.5], "jump_mean": [-0.2, 0.05], "jump_vol": [0.05, 0.25]}

CASES = [
    Case(
        "SABR call",
        problems.sabr,
        {
            "strike": [0.6, 1.5],
            "expiry": [0.25, 3],
            "alpha": [0.1, 0.4],
            "beta": [0.3, 1],
            "rho": [-0.7, 0.3],
            "nu": [0.1, 0.9],
        },
    ),
    Case(
        "Merton call",
        problems.merton,
        {"spot": 100, "strike": [60, 150], "maturity": [0.25, 2], "rate": [0, 0.06]} | _JUMPS,
    ),
    Case(
        "one-week call",
        problems.merton,
        {"spot": [92, 108], "strike": 100, "maturity": [1 / 365, 7 / 365], "rate": 0.03} | _JUMPS,
    ),
    Case(
        "Asian call",
        problems.asian,
        {"spot": [70, 130], "strike": 100, "maturity": [0.25, 2], "rate": [0, 0.08], "vol": [0.1, 0.5]},
    ),
    Case(
        "two-asset spread",
        problems.spread,
        {
            "spot_a": [80, 120],
            "spot_b": [80, 120],
            "vol_a": [0.15, 0.45],
            "vol_b": [0.15, 0.45],
            "correlation": [-0.3, 0.8],
            "maturity": [0.25, 2],
            "strike": [0, 15],
        },
    ),
    Case(
        "Bermudan swaption",
        problems.bermudan_swaption,
        {
            "strike": [0.02, 0.05],
            "level": [0.01, 0.05],
            "slope": [-0.01, 0.02],
            "reversion": [0.01, 0.15],
            "sigma": [0.005, 0.015],
        },
        as_file=True,
    ),
    Case(
        "simulated Asian (noisy)",
        problems.geometric_asian,
        {"s0": [70, 130], "term": [0.25, 2], "r": [0, 0.08], "sigma": [0.1, 0.5]},
        as_file=True,
        simulation=problems.simulated_geometric_asian,
    ),
]
