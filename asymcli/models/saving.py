"""The model file: arrays and a JSON description. Reading builds only the parts listed here, and runs no code.

The names of the parts and their keys, and what the parts compute, stay as they were released. The classes
and their fields are free: after renaming a field, write its key here as `key=field`.
"""

import dataclasses
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from asymcli.core.box import Band
from asymcli.core.errors import InputError
from asymcli.models.cores.catalog import CORES
from asymcli.models.cores.gaussian_process import Observations
from asymcli.models.domain import Balls, Cloud, Domain, HalfPlane, Hole, InBand, outside_of
from asymcli.models.features import Features
from asymcli.models.forms.catalog import FORMS
from asymcli.models.market import Market
from asymcli.models.model import Model, Shape
from asymcli.models.pieces import Diffusion, Pieces
from asymcli.models.tails import ExponentialTails
from asymcli.structure import Level, Rounding, Schedule, Structure
from asymcli.system.tensors import Arrays, read_tensors, write_tensors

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

FORMAT = 3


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


def describe(value: Any, arrays: Arrays, path: str = "model") -> Any:
    """`value` as JSON data; its arrays are put in `arrays` under their paths."""
    if isinstance(value, np.ndarray):
        arrays[path] = value
        return {"array": path}
    if dataclasses.is_dataclass(value):
        name, saved = taken_apart(value)
        return {name: describe(saved, arrays, path)["mapping"]}
    if isinstance(value, dict):
        return {"mapping": {key: describe(item, arrays, f"{path}/{key}") for key, item in value.items()}}
    if isinstance(value, tuple | list):
        return [describe(item, arrays, f"{path}/{place}") for place, item in enumerate(value)]
    return value


def build(description: Any, array_at: Callable[[str], Any]) -> Any:
    """The inverse of `describe`. `array_at` may hand back another library's arrays."""
    if isinstance(description, list):
        return tuple(build(item, array_at) for item in description)
    if not isinstance(description, dict):
        return description
    ((kind, content),) = description.items()
    if kind == "array":
        return array_at(content)
    fields = {key: build(item, array_at) for key, item in content.items()}
    if kind == "domain" and "constraints" not in fields:
        fields = _with_constraints(fields)
    return fields if kind == "mapping" else put_together(kind, fields)


def _with_constraints(domain: dict[str, Any]) -> dict[str, Any]:
    """Formats 1 and 2 had a field for each kind of constraint."""
    narrower = (
        outside_of(category, code, name, low, high, domain["trained"][name])
        for category, code, name, low, high in domain.pop("narrower", ())
    )
    constraints = (
        *(hole for holes in narrower for hole in holes),
        *filter(None, [domain.pop("cloud", None)]),
        *map(InBand, domain.pop("bands", ())),
        *map(Hole, domain.pop("holes", ())),
    )
    return domain | {"constraints": constraints}


def write_model(path: Path, model: Model) -> None:
    """Save the model of a run with one output."""
    write_models(path, {"": model})


def write_models(path: Path, models: Mapping[str, Model]) -> None:
    """A model for each output, by name. The only output of a config without `outputs` has the name ""."""
    arrays: Arrays = {}
    first, *others = (
        describe(model, arrays, f"model{place or ''}") for place, model in enumerate(models.values())
    )
    more = {"outputs": list(models), "others": others} if list(models) != [""] else {}
    write_tensors(path, arrays, {"format": FORMAT, "content": first} | more)


def read_model(path: Path) -> Model:
    """The model of the first output."""
    return next(iter(read_models(path).values()))


def read_models(path: Path) -> dict[str, Model]:
    """The model of each output, by name, from a file of this format or an earlier one."""
    arrays, saved = read_tensors(path)
    try:
        if saved["format"] <= FORMAT:
            contents = zip(
                saved.get("outputs", [""]), [saved["content"], *saved.get("others", ())], strict=True
            )
            return {
                str(name): build({"model": content["model"]}, arrays.__getitem__)
                for name, content in contents
            }
    except (KeyError, TypeError, ValueError, AttributeError) as error:
        raise InputError(f"{path}: not a model that asymcli saved") from error
    raise InputError(
        f"{path}: saved in format {saved['format']} by a newer asymcli; this one reads format {FORMAT}"
    )
