"""Turn a slow option pricer into a fast, validated surrogate.

Names are imported when first used, so that a process that only loads a model pays for nothing else.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from asymcli.core.errors import AsymcliError, FitError, InputError, OutOfDomain, PricerError, Waiting

if TYPE_CHECKING:
    from asymcli.book.exposure.result import Exposure
    from asymcli.calibration.result import Calibration
    from asymcli.comparison import Comparison
    from asymcli.runs import Evaluation, Run
    from asymcli.serving.surrogate import Surrogate
    from asymcli.workflows.calibrate import calibrate
    from asymcli.workflows.compare import compare
    from asymcli.workflows.evaluate import evaluate
    from asymcli.workflows.export import export
    from asymcli.workflows.exposure import exposure
    from asymcli.workflows.load import load
    from asymcli.workflows.predict import predict
    from asymcli.workflows.price import price
    from asymcli.workflows.risk import risk
    from asymcli.workflows.sweep import sweep
    from asymcli.workflows.train import train

__version__ = "0.3.0"

__all__ = [
    "AsymcliError",
    "Calibration",
    "Comparison",
    "Evaluation",
    "Exposure",
    "FitError",
    "InputError",
    "OutOfDomain",
    "PricerError",
    "Run",
    "Surrogate",
    "Waiting",
    "calibrate",
    "compare",
    "evaluate",
    "export",
    "exposure",
    "load",
    "predict",
    "price",
    "risk",
    "sweep",
    "train",
]

_CLASS_MODULES = {
    "Surrogate": "serving.surrogate",
    "Run": "runs",
    "Exposure": "book.exposure.result",
    "Evaluation": "runs",
    "Calibration": "calibration.result",
    "Comparison": "comparison",
}


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module 'asymcli' has no attribute '{name}'")
    return getattr(import_module("asymcli." + _CLASS_MODULES.get(name, f"workflows.{name}")), name)


def __dir__() -> list[str]:
    return __all__
