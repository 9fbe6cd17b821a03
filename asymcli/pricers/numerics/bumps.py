"""The steps of finite differences in the inputs of stochastic volatility."""

from collections.abc import Collection

import numpy as np

from asymcli.core.box import Column, Points


def bumps(points: Points, names: Collection[str], share: float = 1e-2) -> dict[str, Column]:
    """Up to `share` of the distance over which the price bends. 1% is well above float32's rounding."""
    maturity = np.maximum(points["maturity"], 1e-4)
    variance = np.maximum(0.5 * (points["v0"] + points.get("long_var", points["v0"])), 1e-4)
    width = 0.3 * np.clip(np.sqrt(variance * maturity), 1e-2, 1.0)
    least = 1e-3 * np.where(points["spot"] + points["strike"] > 0.0, points["spot"] + points["strike"], 1.0)
    distances = {
        **{n: width * np.maximum(points[n], least) for n in ("spot", "strike", "barrier") if n in points},
        "rate": width / maturity,
        "dividend": width / maturity,
        # Those above come first because they share the point's own paths.
        "maturity": 0.5 * maturity,
        "v0": variance,
        "long_var": variance,
        "kappa": points.get("kappa", 0.0) + 1.0 / maturity,
        "vol_of_vol": points["vol_of_vol"] + np.minimum(np.sqrt(variance / maturity), 10.0),
        "rho": np.full_like(maturity, 0.5),
        "hurst": np.full_like(maturity, 0.1),
    }
    return {name: share * distance for name, distance in distances.items() if name in names}
