"""The model file's format: the parts that it may hold, and the keys of each.

These names, and what the parts compute, stay as they were released. The classes and their fields are free:
after renaming a field, write its key here as `key=field`.
"""

import dataclasses
from collections.abc import Mapping
from typing import Any

from asymcli.core.band import Band
from asymcli.models.cores.catalog import CORES
from asymcli.models.cores.gaussian_process import Observations
from asymcli.models.domain import Balls, Cloud, Domain, HalfPlane, Hole, InBand
from asymcli.models.features import Features
from asymcli.models.forms.catalog import FORMS
from asymcli.models.market import Market
from asymcli.models.model import Model, Shape
from asymcli.models.pieces import Diffusion, Pieces
from asymcli.models.tails import ExponentialTails
from asymcli.structure import Level, Rounding, Schedule, Structure

_PARTS: dict[str, type] = {
    "model": Model,
    "shape": Shape,
    "features": Features,
    "market": Market,
    "exponential-tails": ExponentialTails,
    "observations": Observations,
    "structure": Structure,
    "level": Level,
    "schedule": Schedule,
    "rounding": Rounding,
    "diffusion": Diffusion,
    "pieces": Pieces,
    "domain": Domain,
    "cloud": Cloud,
    "hole": Hole,
    "balls": Balls,
    "half-plane": HalfPlane,
    "in-band": InBand,
    "band": Band,
    **FORMS,
    **CORES,
}
_NAMES = {part: name for name, part in _PARTS.items()}

# A new form or core is saved under its fields' own names until it is listed.
_KEYS = {
    "model": "type shape core structure domain tails floors caps payoff passed",
    "shape": "features form market",
    "features": (
        "numeric log_shifts categories moneyness barrier pieces groups exchangeable moments rounding unused"
    ),
    "market": "dynamics level",
    "exponential-tails": "axis limits lower upper negligible",
    "observations": "kernel centres slope_centres directions noise",
    "structure": (
        "scales_with degree lower upper increasing decreasing convex asymptotes limits "
        "knock_out european american dynamics levels schedule exchangeable rounding unused"
    ),
    "level": "axis weight input barrier kind members side",
    "schedule": "input dates expiry before",
    "rounding": "input per_unit to ties slack",
    "diffusion": (
        "lognormal scale input power rate dividend member_inputs proportional correlation correlation_inputs"
    ),
    "pieces": "levels schedule diffusions ties mirrors life",
    "domain": "trained allowed fixed categories constraints axis anchor_range ungrounded",
    "cloud": "names centre whitening radius",
    "hole": "sides",
    "balls": "names origins scales weights",
    "half-plane": "input sign slope other offset",
    "in-band": "band",
    "band": "input weights offset reach",
    "plain": "shift scale supports",
    "implied-volatility": "sign",
    "early-exercise": "sign scale",
    "exercise-premium": "sign",
    "blend": "own others weights",
    "above-floor": "floor scale",
    "straight-tails": "axis limits scale parameters",
    "payoff": "pieces scale holdings inputs knock_outs compound supports",
    "blended-lines": "axis limits logarithmic odds scale lower upper free parameters",
    "network": "weights biases activation",
    "ensemble": "members",
    "gaussian-process": "centre to_lengths trend observations weights signal trend_terms",
    "gated-network": "square cube weights biases",
    "gated-ensemble": "centre scale unit members",
    "corrected": "logged trend correction share",
}


def _fields_by_key(name: str) -> dict[str, str]:
    keys = (
        _KEYS[name].split() if name in _KEYS else [field.name for field in dataclasses.fields(_PARTS[name])]
    )
    return {key.partition("=")[0]: key.rpartition("=")[2] for key in keys}


def taken_apart(part: Any) -> tuple[str, dict[str, Any]]:
    """A part's name in the file, and its values by key."""
    name = _NAMES[type(part)]
    return name, {key: getattr(part, field) for key, field in _fields_by_key(name).items()}


def put_together(name: str, saved: Mapping[str, Any]) -> Any:
    """The inverse of `taken_apart`. A key that an earlier format lacks takes its field's default."""
    field_of = _fields_by_key(name)
    fields = {field_of[key]: value for key, value in saved.items()}
    return Structure.from_json(fields) if name == "structure" else _PARTS[name](**fields)
