"""A run whose labels are all at hand: a pricer's even points, or a file's rows."""

import time
from dataclasses import replace

from asymcli.config.schema import Config
from asymcli.core.accuracy import Tolerance
from asymcli.fitting.adaptive.schedule import continued
from asymcli.fitting.least_squares.monitor import Stop
from asymcli.fitting.settings import Starts
from asymcli.fitting.support.grid import grid_levels
from asymcli.labels.labelling import Labeller
from asymcli.models.model import Model
from asymcli.runs import Run
from asymcli.runs.loop_state import LoopState
from asymcli.runs.run import CHECKPOINT
from asymcli.runs.splits import Splits
from asymcli.training.assessment import search_first
from asymcli.training.judging import Judged, judge, timed_fit
from asymcli.training.support import as_served, served_from_file
from asymcli.validation.evidence import Findings
from asymcli.validation.verdict import expects_a_miss


def in_one_fit(run: Run, config: Config, splits: Splits, labeller: Labeller | None, starts: Starts) -> Judged:
    """Fit, cut the domain down to the evidence, and judge.

    A fit stops once held-out labels safely meet the tolerance. They say little of its worst point, so if the
    search or the cross-validation finds a miss, before any test point is looked at, it goes on to its end.
    """
    recipe, tolerance = replace(config.recipe(), starts=starts), config.tolerance or Tolerance()
    if not labeller and grid_levels(splits.train):  # rows on its levels cannot show that a fit may stop
        recipe = replace(recipe, tolerance=None)
    result, state = timed_fit(config, LoopState(splits), splits.train, recipe, run.path / CHECKPOINT)
    folds, plan, calls = list[Model](), config.test_plan(), 0
    while True:
        model, started = result.model, time.perf_counter()
        may_go_on = result.stopped == Stop.HELD_OUT
        if labeller:
            model = as_served(model, splits, labeller, result.recipe, tolerance)
            early = search_first(model, state.splits, labeller, config, plan, result, may_go_on)
            state, is_missed = replace(state, splits=early.splits), early.is_missed
            known, calls = Findings(search=early.found), early.calls
        else:
            model, known = served_from_file(model, splits, result.fold_recipe or recipe, tolerance, folds)
            is_missed = expects_a_miss(
                [known["cross_validation"], *known["between_levels"].values()], tolerance
            )
        state = replace(state, validate_seconds=state.validate_seconds + time.perf_counter() - started)
        if not (may_go_on and is_missed):
            return judge(run, config, state, result, model, labeller, plan, known, calls)
        recipe = continued(recipe, result.recipe, result.model)
        result, state = timed_fit(config, state, splits.train, recipe, None)
