"""Whether the labels are heading for the lines that the user gave or declared, which a fixed model keeps."""

import numpy as np

from asymcli.core.errors import InputError
from asymcli.fitting.checks import default_axis
from asymcli.fitting.settings import Asymptotic, GivenLines, ModelBlock
from asymcli.fitting.tails.lines import stated_lines
from asymcli.labels.dataset import Dataset
from asymcli.models.tails import line_value
from asymcli.structure import Structure

_OUTERMOST = 0.08  # of the labels
_APART = 0.02  # of the prices' standard deviation


def check_lines(labels: Dataset, structure: Structure, proven: Structure, model: ModelBlock) -> None:
    """A gap to a line may be large where the labels end, but must then be closing."""
    if (
        not isinstance(model, Asymptotic)
        or model.type != "asymptotic-fixed"
        or model.asymptotes == "least-squares"
    ):
        return
    axis, given = model.axis or default_axis(labels.numeric), isinstance(model.asymptotes, GivenLines)
    count = int(_OUTERMOST * len(labels))
    if (
        axis not in labels.inputs
        or count < 8
        or not (given or (axis in structure.asymptotes and axis not in proven.asymptotes))
    ):
        return
    settings = model if given else model.model_copy(update={"asymptotes": "pricer"})
    lines = stated_lines(structure, settings, axis, (0.0, 0.0) if model.limits == "auto" else model.limits)
    order = np.argsort(labels.inputs[axis])
    for side, line, rows in zip(("lower", "upper"), lines, (order, order[::-1]), strict=True):
        gaps = labels.price - line_value(line, labels.fixed | labels.inputs)
        outer, inner = gaps[rows[:count]], gaps[rows[count : 2 * count]]
        doubt = np.hypot(outer.std(), inner.std()) / np.sqrt(count)
        least = abs(outer.mean()) - 3.0 * doubt
        if least > max(_APART * labels.price.std(), 0.8 * abs(inner.mean())) and abs(
            outer.mean()
        ) > 0.98 * abs(inner.mean()):
            key, price = "model.asymptotes" if given else "structure", labels.price[rows[0]]
            raise InputError(
                f"{key}: the {side} line is {price - gaps[rows[0]]:.6g} at {axis} ="
                f" {labels.inputs[axis][rows[0]]:.6g}, but the label there is {price:.6g}, and the gap is not"
                " closing; mend the line, or use asymptotic-trainable"
            )
