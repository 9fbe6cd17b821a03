"""Every core, by its name in a model file."""

from asymcli.models.cores.base import Core
from asymcli.models.cores.corrected import Corrected
from asymcli.models.cores.gated import GatedEnsemble, GatedNetwork
from asymcli.models.cores.gaussian_process import GaussianProcess
from asymcli.models.cores.network import Ensemble, Network

CORES: dict[str, type[Core]] = {
    "network": Network,
    "ensemble": Ensemble,
    "gaussian-process": GaussianProcess,
    "gated-network": GatedNetwork,
    "gated-ensemble": GatedEnsemble,
    "corrected": Corrected,
}
