"""Every core, by its name in a model file. That is also the `model` of one that fits itself."""

from asymcli.models.cores.base import Core
from asymcli.models.cores.gaussian_process import GaussianProcess
from asymcli.models.cores.network import Network

CORES: dict[str, type[Core]] = {
    "network": Network,
    "gaussian-process": GaussianProcess,
}
SELF_FITTING = [name for name, core in CORES.items() if "fitted" in vars(core)]
