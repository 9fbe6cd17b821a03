"""What a file's numbers are, where its header does not say: calls or puts, and prices or vols."""

import numpy as np

from asymcli.calibration.chain import Chain
from asymcli.calibration.market import Market
from asymcli.core.box import Column
from asymcli.core.errors import InputError

_KINDS = {1.0: "calls", -1.0: "puts", 0.0: "calls above the forward and puts below it"}
_WIDEST_VOLS = 0.8  # the standard deviation of their logarithm


def sign_shown(chain: Chain, otherwise: float) -> float:
    """Calls fall with the strike and puts rise. Zero is for options out of the money, which do both."""
    rows = chain.in_order(chain.used)
    steps = np.sign(np.diff(chain.mid[rows]))[np.diff(chain.maturity[rows]) == 0]
    if not steps.any():
        return otherwise
    rising = steps.sum() / np.abs(steps).sum()
    return -float(np.sign(rising)) if abs(rising) > 0.75 else 0.0


def take_as(chain: Chain, sign: float) -> None:
    contracts, mid = chain.contracts()[chain.used], chain.mid[chain.used]
    if not sign and len(np.unique(contracts + 1j * mid)) > 1.25 * len(np.unique(contracts)):
        raise InputError(
            f"{chain.source}: strikes repeat with other prices, and no column says which are calls. "
            "Name it with --column option=HEADER"
        )
    chain.sign = np.full(len(chain.row), sign)
    chain.notes.append(f"No column says which options these are. They are taken as {_KINDS[sign]}.")


def are_vols(chain: Chain, market: Market, sign: Column) -> bool:
    """Prices vary far more than their vols do. Vols that are read as prices imply wilder ones, or none."""
    rows = chain.used
    values, market = chain.mid[rows], market.part(rows)
    typical, variation = np.median(values), np.log(values).std()
    if len(values) < 3 or variation > _WIDEST_VOLS or not 0.02 < typical < 200:
        return False
    implied = market.vols(values, np.where(sign[rows] == 0, market.out_of_the_money(), sign[rows]))
    implied = implied[implied > 0]
    if len(implied) > 0.75 * len(values) and np.log(implied).std() <= variation:
        return False
    if not chain.sign.any() and chain.two_sided and typical < min(1.5, 0.002 * np.median(market.forward)):
        return True
    raise InputError(
        f"{chain.source}: the quotes may be implied vols: they are around {typical:.3g}, and vary too little "
        "with the strike and maturity for prices. Add quote=vol, or else quote=price and check the spot"
    )
