"""Every pricer, by the `type` that a config gives."""

from asymcli.pricers.american.pricer import American
from asymcli.pricers.barrier.pricer import HestonBarrier
from asymcli.pricers.base import Pricer
from asymcli.pricers.black_scholes import BlackScholes
from asymcli.pricers.fourier.heston import Heston
from asymcli.pricers.fourier.variance_gamma import VarianceGamma
from asymcli.pricers.one_step import Basket, McRegression
from asymcli.pricers.outside.command import Command
from asymcli.pricers.outside.external import External
from asymcli.pricers.paths.pricer import PathsPricer
from asymcli.pricers.rough.bergomi import RoughBergomi
from asymcli.pricers.rough.heston import RoughHeston
from asymcli.pricers.toy import Toy
from asymcli.pricers.user.pricer import PythonPricer

PRICERS: dict[str, type[Pricer]] = {
    "toy": Toy,
    "black-scholes": BlackScholes,
    "mc-regression": McRegression,
    "heston": Heston,
    "variance-gamma": VarianceGamma,
    "rough-heston": RoughHeston,
    "rough-bergomi": RoughBergomi,
    "american": American,
    "heston-barrier": HestonBarrier,
    "basket": Basket,
    "paths": PathsPricer,
    "python": PythonPricer,
    "command": Command,
    "external": External,
}
