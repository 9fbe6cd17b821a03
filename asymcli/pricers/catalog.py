"""Every pricer, by the `type` that a config gives."""

from asymcli.pricers.american import American
from asymcli.pricers.base import Pricer
from asymcli.pricers.basket import Basket
from asymcli.pricers.black_scholes import BlackScholes
from asymcli.pricers.heston import Heston
from asymcli.pricers.heston_barrier import HestonBarrier
from asymcli.pricers.mc_regression import McRegression
from asymcli.pricers.python import PythonPricer
from asymcli.pricers.toy import Toy
from asymcli.pricers.variance_gamma import VarianceGamma

PRICERS: dict[str, type[Pricer]] = {
    "toy": Toy,
    "black-scholes": BlackScholes,
    "mc-regression": McRegression,
    "heston": Heston,
    "variance-gamma": VarianceGamma,
    "american": American,
    "heston-barrier": HestonBarrier,
    "basket": Basket,
    "python": PythonPricer,
}
