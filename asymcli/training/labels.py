"""How many labels a run may take, and those that are spread evenly: over the box, or over a model's tails."""

from collections.abc import Sequence

import numpy as np

from asymcli.config.schema import Config
from asymcli.core.box import Box, Points, take
from asymcli.core.streams import Stream, generator
from asymcli.fitting.tails.asymptotic import open_axis
from asymcli.labels.dataset import Dataset
from asymcli.labels.labelling import Labeller
from asymcli.labels.sampling import Sampling, sample
from asymcli.labels.tails import curved_rungs, points_on
from asymcli.models.domain import Domain
from asymcli.runs.loop_state import LoopState

FEWEST_PER_SPAN = 32  # labels in all, for each span of the tails
_TAIL_SHARE = 0.4  # of the labels, where there are tails to fit
_WIDENED = (Stream.TRAINING, 2)  # a stream of points

Spans = Sequence[Sequence[float]]

_LABEL_SHARE, _FEWEST_CALLS = 0.5, 16  # of a budget, and however small it is
_CHECKS = 1.0  # validation's further calls, for each test point
_NEXT_FIT = 1.5  # times the last one's seconds
_LEAST_GROWTH = 0.1  # fewer new labels are not worth a fit


def asked_derivatives(config: Config, labeller: Labeller) -> list[str]:
    """The inputs whose derivatives come with each training label."""
    with_slopes = config.recipe().fits_derivatives(at_hand=labeller.pricer.cheap_derivatives())
    return list(labeller.box.sampled) if with_slopes else []


def tail_spans(config: Config, labeller: Labeller, samples: int) -> Spans:
    """Where the model needs labels beyond the box, if so many can spare them."""
    axis = open_axis(config.model, labeller.box)
    spans = curved_rungs(labeller, axis) if axis else []
    return spans if samples >= FEWEST_PER_SPAN * len(spans) else []


def is_within(points: Points, box: Box) -> np.ndarray:
    """For each point, whether it lies in the box."""
    return np.asarray(Domain.of(box).contains({**box.fixed, **points}))


def even_labels(config: Config, labeller: Labeller, count: int, spans: Spans, start: int = 0) -> Dataset:
    """`count` evenly spread labels. `start` is how many were drawn before, none of which comes again."""
    derivatives, seed = asked_derivatives(config, labeller), config.seed
    in_tails = int(_TAIL_SHARE * count) if spans else 0
    labels = labeller.training(
        count - in_tails, _sampling(config), seed, derivatives, config.full_structure(), start
    )
    if not in_tails:
        return labels
    axis, ends = str(open_axis(config.model, labeller.box)), [(low, high) for low, high in spans]
    beyond = labeller.training_at(points_on(ends, labeller.box, axis, in_tails, seed + start), derivatives)
    return labels.joined(beyond).take(generator(Stream.SHUFFLE, seed).permutation(len(labels) + len(beyond)))


def topped_up(
    config: Config, labeller: Labeller, reused: Dataset, covered: Box, count: int, spans: Spans
) -> Dataset:
    """Labels from `covered`, with the share of `count` that falls outside it, and any still wanting."""
    box, per_call = labeller.box, labeller.pricer.per_call
    points = sample(
        box, count, _sampling(config), config.seed, _WIDENED, 0, config.full_structure(), per_call
    )[0]
    is_new = ~is_within(points, covered)
    most = config.samples or count
    labels = reused.take(slice(most - np.count_nonzero(is_new)))
    if is_new.any():
        beyond = take(points, is_new)
        labels = labels.joined(labeller.training_at(beyond, asked_derivatives(config, labeller)))
    if (wanting := count - (0 if spans else len(labels))) > 0:  # the tails follow the box
        labels = labels.take(slice(most - wanting))
        labels = labels.joined(even_labels(config, labeller, wanting, spans, len(reused)))
    # A fit holds out its last rows, which must not be all of those in the new part.
    return labels.take(generator(Stream.SHUFFLE, config.seed).permutation(len(labels)))


def _sampling(config: Config) -> Sampling:
    return "uniform" if config.method == "uniform" else "sobol"


def most_labels(config: Config, labeller: Labeller) -> int:
    """How many labels the run may take, as judged before any is made."""
    assert config.samples
    if not config.budget:
        return config.samples
    calls = _LABEL_SHARE * config.budget * labeller.workers.count() / labeller.seconds_per_call()
    calls = max(int(calls / _calls_per_point(config, labeller)), _FEWEST_CALLS)
    return min(config.samples, calls * labeller.pricer.labels_per_call())


def room_for_labels(config: Config, labeller: Labeller, state: LoopState, fit_seconds: float) -> int:
    """How many more, at the pace so far, with time left to fit them and to validate."""
    assert config.samples
    splits, shared = state.splits, labeller.pricer.labels_per_call()
    room = config.samples - len(splits.train)
    if not config.budget:
        return room
    call_seconds = splits.label_seconds / max(splits.pricer_calls, len(splits.train) / shared)
    reserve = _NEXT_FIT * fit_seconds + _CHECKS * len(splits.test) / shared * call_seconds
    left = config.budget - sum(state.seconds.values()) - reserve
    affordable = int(left / call_seconds / _calls_per_point(config, labeller)) * shared
    return min(room, affordable if affordable > _LEAST_GROWTH * len(splits.train) else 0)


def _calls_per_point(config: Config, labeller: Labeller) -> int:
    return 1 if labeller.pricer.cheap_derivatives() else 1 + 2 * len(asked_derivatives(config, labeller))
