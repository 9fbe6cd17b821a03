"""The inputs whose Greeks the prices cannot show, because the labels never move them alone."""

from itertools import combinations_with_replacement

import numpy as np

from asymcli.core import box
from asymcli.core.accuracy import rms
from asymcli.fitting.coordinates import sample_of
from asymcli.labels.dataset import Dataset
from asymcli.maths.dual import differentiate
from asymcli.maths.regression import standardised
from asymcli.models.model import Model

_TIED = 0.25  # the share of an input's spread that the others do not explain
_UNSURE, _UNSURE_IN_CLOUD = 0.1, 0.05  # a Greek's largest error: of its own size, and of the largest Greek's
_CURVED_INPUTS = 8  # with more, an input is regressed on the others by a plane alone
_AVERAGED = 0.1  # the least share of the labels' noise that a fit keeps


def unspanned(model: Model, labels: Dataset, error: float, with_derivatives: bool) -> list[str]:
    """The inputs in which a file's rows leave the Greek undetermined.

    A Greek's error is about a price's `error` over s · std(x), where s is the share of the input's spread
    that a polynomial in the other inputs leaves unexplained. Fitted derivatives determine their own Greek.
    """
    labels = sample_of(labels, 2048)
    names = [name for name in labels.numeric if np.ptp(labels.inputs[name])]
    standard = {name: standardised(labels.inputs[name]) for name in names}

    def own_share(name: str, *ignored: str) -> float:
        others = [other for other in names if other not in (name, *ignored)]
        terms = [np.ones(len(labels)), *(standard[other] for other in others)]
        if len(others) < _CURVED_INPUTS and len(labels) >= 4 * (len(others) + 2) ** 2:
            terms += [standard[a] * standard[b] for a, b in combinations_with_replacement(others, 2)]
            terms += [standard[other] ** 3 for other in others]
        basis = np.column_stack(terms)
        left = standard[name] - basis @ np.linalg.lstsq(basis, standard[name])[0]
        return float(np.sqrt(left @ left / max(len(labels) - len(terms), 1))) + 1e-12

    shares = {name: own_share(name) for name in names}
    unfitted = [name for name in names if not (with_derivatives and name in labels.derivatives)]
    tied = [name for name in unfitted if shares[name] < _TIED]
    greeks = differentiate(model.price, labels.take(slice(256)).point, tied)[1]
    found = set()
    for name in tied:
        greek_error = error / (shares[name] * labels.inputs[name].std())
        if greek_error > _UNSURE * rms(np.asarray(greeks.get(name, 0.0))):
            # An input that this one follows cannot move alone either.
            others = set(names) - {name} if len(names) <= _CURVED_INPUTS else ()
            found |= {name, *(other for other in others if own_share(name, other) > 2 * shares[name])}
    return [name for name in unfitted if name in found]


def too_thin(model: Model, train: Dataset, test: Dataset) -> list[str]:
    """The same for a sampled cloud, but beside the largest Greek there, as many of a curve's are nil."""
    names = sorted(box.tied(model.domain.bands))
    train, test = sample_of(train, 2048), sample_of(test, 2048)
    price, slopes = differentiate(model.price, test.point, names)
    noise = rms(test.std) if test.std is not None else (train.noise.rmse or 0.0) * train.noise.present
    error = np.sqrt(max(rms(np.nan_to_num(price - test.price)) ** 2 - noise**2, (_AVERAGED * noise) ** 2))
    rows = np.stack([train.inputs[name] for name in names])
    own_shares = np.diag(np.linalg.pinv(np.corrcoef(rows))) ** -0.5
    largest = max(rms(np.asarray(slopes.get(name, 0.0))) * train.inputs[name].std() for name in names)
    thin = {name: share for name, share in zip(names, own_shares, strict=True) if share < _TIED}
    error /= max(len(thin), 1) ** 0.5  # it comes from all of those directions together
    return [name for name, share in thin.items() if error > _UNSURE_IN_CLOUD * largest * share]
