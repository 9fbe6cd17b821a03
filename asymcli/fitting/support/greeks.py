"""The inputs whose Greeks the prices cannot show, because the labels never move them alone."""

from itertools import combinations_with_replacement

import numpy as np

from asymcli.core import box
from asymcli.core.accuracy import rms
from asymcli.fitting.coordinates import sample_of
from asymcli.labels.dataset import Dataset
from asymcli.maths.dual import differentiate
from asymcli.models.model import Model

_TIED = 0.25  # the share of an input's spread that the others do not explain
_DOUBT = 0.1  # of a Greek's size
_CLOUD_DOUBT = 0.05  # of the largest Greek's
_CURVED_INPUTS = 8
_AVERAGED = 0.1  # the least share of the labels' noise that a fit keeps


def unspanned(model: Model, labels: Dataset, error: float, with_slopes: bool) -> list[str]:
    """A Greek's doubt is a typical price's `error`, over the little that its input moves alone."""
    labels = sample_of(labels, 2048)
    names = [name for name in labels.numeric if np.ptp(labels.inputs[name])]
    standard = {
        name: (labels.inputs[name] - labels.inputs[name].mean()) / labels.inputs[name].std() for name in names
    }

    def own_share(name: str, others: list[str]) -> float:
        terms = [np.ones(len(labels)), *(standard[other] for other in others)]
        if len(others) < _CURVED_INPUTS and len(labels) >= 4 * (len(others) + 2) ** 2:
            terms += [standard[a] * standard[b] for a, b in combinations_with_replacement(others, 2)]
            terms += [standard[other] ** 3 for other in others]
        basis = np.column_stack(terms)
        left = standard[name] - basis @ np.linalg.lstsq(basis, standard[name])[0]
        return float(np.sqrt(left @ left / max(len(labels) - len(terms), 1))) + 1e-12

    shares = {name: own_share(name, [other for other in names if other != name]) for name in names}
    tied = [name for name in names if shares[name] < _TIED]
    slopes = differentiate(model.price, labels.fixed | labels.take(slice(256)).inputs, tied)[1]
    found = set()
    for name in tied:
        doubt = error / (shares[name] * labels.inputs[name].std())
        if not (with_slopes and name in labels.derivatives) and doubt > _DOUBT * rms(
            np.asarray(slopes.get(name, 0.0))
        ):
            # An input that this one follows cannot move alone either.
            others = [other for other in names if other != name] if len(names) <= _CURVED_INPUTS else []
            found |= {name} | {
                o for o in others if own_share(name, [n for n in others if n != o]) > 2 * shares[name]
            }
    return [name for name in names if name in found and not (with_slopes and name in labels.derivatives)]


def too_thin(model: Model, train: Dataset, test: Dataset) -> list[str]:
    """The same doubt in a sampled cloud, next to the largest Greek there, as many of a curve's are nil."""
    names = sorted(box.tied(model.domain.bands))
    train, test = sample_of(train, 2048), sample_of(test, 2048)
    price, slopes = differentiate(model.price, test.fixed | test.inputs, names)
    noise = rms(test.std) if test.std is not None else (train.noise.rmse or 0.0) * train.noise.present
    error = np.sqrt(max(rms(np.nan_to_num(price - test.price)) ** 2 - noise**2, (_AVERAGED * noise) ** 2))
    rows = np.stack([train.inputs[name] for name in names])
    own_shares = np.diag(np.linalg.pinv(np.corrcoef(rows))) ** -0.5
    largest = max(rms(np.asarray(slopes.get(name, 0.0))) * train.inputs[name].std() for name in names)
    thin = {name: share for name, share in zip(names, own_shares, strict=True) if share < _TIED}
    # The error comes from all of those directions together.
    return [name for name, share in thin.items() if error / len(thin) ** 0.5 > _CLOUD_DOUBT * largest * share]
