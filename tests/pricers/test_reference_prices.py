"""Published and cross-checked prices. Each row names its source and its tolerance."""

import csv
from pathlib import Path

import numpy as np
import pytest

from asymcli.pricers.black_scholes import BlackScholes
from asymcli.pricers.catalog import PRICERS

PRICER_OF_FILE = {
    "digital": {"type": "black-scholes", "payoff": "digital"},
    "barrier": {"type": "heston-barrier", "paths": 16_384},
    "heston-barrier": {"type": "heston-barrier", "paths": 16_384},
}


def reference_rows():
    for path in sorted((Path(__file__).parent / "reference").glob("*.csv")):
        for line, row in enumerate(csv.DictReader(path.read_text().splitlines()), start=2):
            yield pytest.param(path.stem, row, id=f"{path.stem}:{line}")


@pytest.mark.parametrize(("file", "row"), list(reference_rows()))
def test_reference_price(file, row):
    settings = PRICER_OF_FILE.get(file, {"type": file})
    kind = PRICERS[settings["type"]]
    pricer = kind(**settings, **{key: row[key] for key in kind.model_fields if key in row})
    if file == "barrier":
        variance = float(row["vol"]) ** 2
        row = row | {"v0": variance, "long_var": variance, "kappa": 1, "vol_of_vol": 0, "rho": 0}

    point = {name: np.array([float(row.get(name, valid.default))]) for name, valid in pricer.inputs().items()}

    prices = pricer.price(point)

    noise = 0.0 if prices.std is None else prices.std[0]
    if "implied_vol" in row:
        vol, tolerance = float(row["implied_vol"]), float(row["vol_tolerance"])
        low, high = (
            BlackScholes().price(point | {"vol": np.array([vol + by])}).price[0]
            for by in (-tolerance, tolerance)
        )
        row = {**row, "value": (low + high) / 2, "tolerance": (high - low) / 2}
    assert abs(prices.price[0] - float(row["value"])) <= float(row["tolerance"]) + 4 * noise
    assert noise <= 2e-4 * float(row["spot"])  # or any price would pass
