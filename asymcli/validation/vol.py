"""A European option's prices as Black's implied volatility."""

import numpy as np

from asymcli.core.box import Column
from asymcli.maths.dual import Point
from asymcli.maths.implied import has_vol, implied_deviation
from asymcli.models.market import Market
from asymcli.serving.surrogate import Surrogate
from asymcli.serving.volatility import option_sign


def with_vol(
    surrogate: Surrogate, points: Point, columns: dict[str, Column], *, as_reference: bool = False
) -> dict[str, Column]:
    """The columns and, for a European option, `vol`. A reference has one only from 1% to 99% delta."""
    if not (sign := option_sign(surrogate.function)):
        return columns
    guide = Market(None).guide({**surrogate.fixed, **points})
    asset, cash, root_time = guide["asset"], guide["cash"], guide["deviation"]
    deviation = implied_deviation(
        np.maximum(columns["price"], np.maximum(sign * (asset - cash), 0.0)), asset, cash, sign
    )
    known = has_vol(asset, cash, deviation) & (deviation > 0.0) if as_reference else True
    return columns | {"vol": np.where(known, deviation / root_time, np.nan)}
