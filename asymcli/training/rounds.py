"""The new labels of one adaptive round: a few that check its model, and then the rest."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from asymcli.config.schema import Config
from asymcli.core.accuracy import Tolerance
from asymcli.core.box import Column, take
from asymcli.core.streams import Stream, generator
from asymcli.fitting.adaptive import acquisition, schedule
from asymcli.fitting.adaptive.acquisition import Candidates
from asymcli.fitting.adaptive.forecast import ErrorEstimate, errors_at, predictions, weights_of
from asymcli.fitting.coordinates import sample_of
from asymcli.fitting.support.empty import holes_around
from asymcli.labels.dataset import Dataset
from asymcli.labels.labelling import Labeller
from asymcli.models.cores.network import Network
from asymcli.models.domain import Domain
from asymcli.models.model import Model
from asymcli.runs.splits import Splits
from asymcli.training.labels import Spans, asked_derivatives, even_labels, is_within

_PER_CALL = 4  # candidates for each call that a round may choose
_FEWEST, _WITH_VARIANCE, _MOST = 4096, 16_384, 32_768  # candidates; posterior variance is dear at each
_PRICING_SECONDS = 0.5  # about a round's fit: a pricer that gives every candidate in this time is asked to
_EVEN_WITH_TAILS = 0.6  # only even labels go into the tails


@dataclass(frozen=True)
class Round:
    """New labels go where the error is expected to be largest.

    That is measured, if the pricer costs next to nothing. Otherwise it is the posterior variance of the model
    and its rivals or, for noisy labels and large models, its distance from the last round's model.
    """

    config: Config
    labeller: Labeller
    splits: Splits
    models: tuple[Model, ...]  # the one fitted to the training labels, and then its rivals
    before: Model | None  # the last round's
    regime: schedule.Regime
    most: int  # labels that may be added

    def checked(self) -> tuple[Dataset, ErrorEstimate]:
        """New labels that the model has not seen, and what they and the model before show of its errors."""
        labels, limited = self.splits.train, self._tolerance.by_quantity()
        hardest, typical = schedule.checks(labels, self._tolerance, self._shared)
        chosen = self._chosen(min(hardest, self.most // self._shared), 0)
        even = self._even(min(typical * self._shared, self.most - len(chosen)), (), len(chosen))
        fitted = sample_of(labels.take(is_within(labels.inputs, self.labeller.box)))
        estimate = ErrorEstimate(
            errors_at(self.model, self._priced if self._priced and hardest else chosen, limited),
            errors_at(self.model, even, limited),
            errors_at(self.model, fitted, limited),
            is_noisy=labels.noise.present,
            is_aimed=bool(self._priced)
            or (isinstance(self.model.members[0].core, Network) and self._has_variance),
        )
        if self.before and self.most and (len(labels) >= schedule.FEWEST_NOISY or not labels.noise.present):
            last = predictions(self.before, self._candidates.points, limited).take(self._open)
            inside = last.take(self._candidates.is_inside[self._open])
            estimate = replace(
                estimate,
                moved=errors_at(self.model, last, limited),
                moved_inside=errors_at(self.model, inside, limited),
            )
        return chosen.joined(even), estimate

    def rest(self, count: int, taken: int) -> Dataset:
        """`count` more, after the round's first `taken`. The even ones come last, to be held out."""
        share = schedule.even_share(self.splits.train, self._tolerance)
        share = max(share, _EVEN_WITH_TAILS * bool(self.splits.tail_spans))
        chosen = self._chosen(int((1.0 - share) * count) // self._shared, -(-taken // self._shared))
        return chosen.joined(self._even(count - len(chosen), self.splits.tail_spans, taken + len(chosen)))

    @property
    def model(self) -> Model:
        return self.models[0]

    @property
    def _tolerance(self) -> Tolerance:
        return self.config.tolerance or Tolerance()

    @property
    def _shared(self) -> int:
        return self.labeller.pricer.labels_per_call()

    @property
    def _is_ensemble(self) -> bool:
        return bool(self.model.members[1:])

    @property
    def _has_variance(self) -> bool:
        is_wanted = self._tolerance.limits_max() or not self.splits.train.noise.present
        return is_wanted and acquisition.has_variance(self.model)

    @cached_property
    def _calls(self) -> int:
        """As many as the round may choose."""
        labels = self.splits.train
        growth = schedule.next_size(labels, self.regime, np.inf, len(labels) + self.most) - len(labels)
        return growth // self._shared + 2 * schedule.checks(labels, self._tolerance, self._shared)[0]

    @cached_property
    def _rng(self) -> np.random.Generator:
        return generator(Stream.CANDIDATES, self.config.seed, len(self.splits.train))

    @cached_property
    def _candidates(self) -> Candidates:
        # Ensemble disagreement is cheaper than posterior variance, so it scores more candidates.
        count = _MOST if self._is_ensemble else max(_PER_CALL * self._calls, _FEWEST)
        box, labelled = self.labeller.box, self.splits.train.inputs
        candidates = Candidates.drawn(box, self.model.structure, count, labelled, self._rng)
        for width in (0.08, 0.03) if self._is_ensemble else ():  # many labels leave only small pockets
            candidates = candidates.near(acquisition.disagreement(self.models, candidates), width, self._rng)
        return candidates

    @cached_property
    def _open(self) -> np.ndarray:
        """Which candidates are clear of where the pricer fails: variance would draw labels there for ever."""
        failed, points = self.splits.failed, self._candidates.points
        holes = holes_around(failed.inputs, self.splits.train.inputs) if failed else []
        return np.broadcast_to(Domain({}, {}).constrained(*holes).contains(points), len(self._candidates))

    @cached_property
    def _measured(self) -> Column | None:
        """The true price at every candidate, if that costs less than it would to guess at the errors."""
        labeller, count = self.labeller, len(self._candidates)
        if self.regime != "cheap" or not self.most or labeller.seconds_per_call() * count > _PRICING_SECONDS:
            return None
        prices = np.full(count, np.nan)
        prices[self._open] = labeller.uncached(
            labeller.box.filled(take(self._candidates.points, self._open))
        ).price
        return prices

    @cached_property
    def _priced(self) -> Dataset | None:
        if self._measured is None or self._tolerance.greeks:
            return None
        labels = Dataset(self._candidates.points, self._measured, fixed=self.labeller.box.fixed)
        return labels.take(np.isfinite(self._measured))

    @cached_property
    def _order(self) -> np.ndarray:
        """Candidates, the most wanted first."""
        candidates, labels = self._candidates, self.splits.train
        weights = self._open * weights_of(self.model, candidates.points, self._tolerance)
        if self._measured is not None:
            errors = np.nan_to_num(predictions(self.model, candidates.points, ()).price - self._measured)
            return acquisition.by_error(weights * np.abs(errors), candidates, self._calls, self._rng)
        if not self._has_variance:
            if not self.before:
                return np.arange(0)
            weights = weights * (self._tolerance.limits_max() | candidates.is_inside)
            gaps = acquisition.disagreement([self.model, self.before], candidates)
            return acquisition.drawn_by(weights * gaps, self._rng)
        count = int(np.clip(_PER_CALL * self._calls, _FEWEST, _WITH_VARIANCE))
        pool = np.arange(min(count, len(candidates)))
        if self._is_ensemble:  # the variance chooses among a few anywhere, and those of most disagreement
            gaps = weights * acquisition.disagreement(self.models, candidates)
            pool = np.union1d(pool[: count // 4], acquisition.drawn_by(gaps**3, self._rng)[: 3 * count // 4])
        points, weights = take(candidates.points, pool), weights[pool]
        return pool[acquisition.by_variance(self.models, labels, points, self._calls, weights, self._rng)]

    def _chosen(self, calls: int, skipped: int) -> Dataset:
        rows = self._order[skipped : skipped + calls] if calls else np.arange(0)
        if not len(rows):
            return self.splits.train.take(slice(0))
        points = self._candidates.calls_at(rows, self.labeller.pricer.per_call)
        return self.labeller.training_at(points, asked_derivatives(self.config, self.labeller))

    def _even(self, count: int, spans: Spans, taken: int) -> Dataset:
        if count < 1:
            return self.splits.train.take(slice(0))
        drawn = len(self.splits.train) + len(self.splits.failed or ()) + taken
        return even_labels(self.config, self.labeller, count, spans, drawn)
