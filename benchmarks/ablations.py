"""Each mechanism of fitting and of the adaptive loop, taken out in turn on the scorecard's products.

`python -m benchmarks.ablations fits|loop [NAME ...]`. A figure is the median, over products, of the result
without the mechanism over that with it, and then on how many products it was higher. The first row changes
only the seed. Products that a model's own claims fit exactly say nothing, and are left out.
"""

import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from unittest.mock import patch

import numpy as np

import asymcli
from asymcli.config.load import load_config
from asymcli.core.noise import Noise
from asymcli.fitting.fit import fit
from asymcli.system.parallel import Workers
from asymcli.training.gathering import gather, labeller_for
from asymcli.training.probing import with_found
from benchmarks.harness import RUNS, publish, rmse
from benchmarks.scorecard.families import product
from benchmarks.scorecard.run import true_max

Case = tuple[str, int]

EXACT = [("smooth", seed) for seed in (200, 201, 203, 205, 207, 209, 211)] + [("dates", 204), ("dates", 207)]
NOISY = [("simulated", seed) for seed in range(200, 209)]
UNSTATED = [("unstated", seed) for seed in range(200, 209)]  # the same labels, as a file with no `std`
BOUNDED = [("kinked", seed) for seed in (201, 205, 207, 211, 213, 217)]


def _without(target: str, stand_in: object) -> Callable[[], AbstractContextManager]:
    return partial(patch, f"asymcli.{target}", stand_in)


_STEP, _WEIGHTING = "fitting.least_squares.levenberg_marquardt", "fitting.least_squares.weighting"
FITS = {
    "corrections of a step": (EXACT, _without(f"{_STEP}._CORRECTIONS", 1)),
    "momentum": (EXACT, _without(f"{_STEP}._MOMENTUM", 0.0)),
    "a stiffer last layer": (
        EXACT,
        _without("fitting.least_squares.residuals.Problem.stiffness", lambda self: np.ones(self.size)),
    ),
    "the trial of raw features": (EXACT, _without("fitting.fit._CLEARLY", 0.0)),
    "bounds that labels rest on": (
        BOUNDED,
        _without("fitting.shaping.find_supports", lambda _: (None, None)),
    ),
    "weights by local noise": (NOISY, _without(f"{_WEIGHTING}._precision_weights", lambda *_: 1.0)),
    "weights by stated noise": (NOISY, _without(f"{_WEIGHTING}._is_impartial", lambda *_: False)),
    "noise found by a trial": (UNSTATED, _without("core.noise.Noise.in_trial", lambda *_: Noise())),
    "noise found during the fit": (UNSTATED, _without("core.noise.Noise.in_fit", lambda *_: Noise())),
}
_SEARCH, _ACQUISITION = "fitting.estimators.search", "fitting.adaptive.acquisition"
LOOP = {
    "candidates on faces": (EXACT, _without(f"{_ACQUISITION}._ON_FACE", (0.0,))),
    "passing over wild networks": (EXACT, _without(f"{_SEARCH}.Generation._is_tame", lambda *_: True)),
    "caution after a miss": (EXACT, _without("training.loop._CAUTION", (1.0, 1.0))),
}


@cache
def _labelled(family: str, seed: int) -> tuple:
    drawn = product("simulated" if family == "unstated" else family, seed)
    settings = {"tolerance": None, "samples": 2048 if drawn.simulation else 768, "test": {"samples": 32}}
    config = load_config(drawn.config(Path(tempfile.gettempdir())) | settings)
    splits = gather(config, labeller_for(config, Workers(jobs=1), None))
    labels = replace(splits.train, noise=Noise(), std=None) if family == "unstated" else splits.train
    return drawn, with_found(config, splits.probing), labels


def _one_fit(case: Case, seed: int) -> tuple[float, float]:
    """The true RMSE, and the seconds. An error far under the product's limit counts as none."""
    drawn, config, labels = _labelled(*case)
    started = time.process_time()
    model = fit(labels, config.box(), config.full_structure(), replace(config.recipe(), seed=seed)).model
    seconds, points = (
        time.process_time() - started,
        drawn.at(np.random.default_rng(0).random((8192, len(drawn.box)))),
    )
    return max(rmse(model.price(points) - drawn.truth(points)), 1e-4 * drawn.limit), seconds


def _one_run(case: Case, seed: int) -> tuple[float, float]:
    """The labels that a slow pricer's run takes, and its true largest error."""
    drawn = replace(product(*case), is_slow=True)
    run = asymcli.train(drawn.config(RUNS), [f"seed={seed}"], runs_dir=RUNS, jobs=1, cache=False)
    return run.metrics["samples"], max(true_max(run.surrogate(force=True), drawn), 0.1 * drawn.limit)


def main(kind: str, *names: str) -> None:
    measure, mechanisms, header = {
        "fits": (_one_fit, FITS, ["RMSE", "time"]),
        "loop": (_one_run, LOOP, ["labels", "true max"]),
    }[kind]
    whole, rows = cache(partial(measure, seed=0)), []
    for name, (cases, removed) in ({"nothing: another seed": (EXACT, nullcontext)} | mechanisms).items():
        if not names or any(each in name for each in names):
            usual = list(map(whole, cases))
            with removed():
                logs = np.log([measure(case, int(removed is nullcontext)) for case in cases]) - np.log(usual)
            figures = (f"{np.exp(np.median(x)):.2f}; {np.sum(x > 0.01)} of {len(x)}" for x in logs.T)
            rows.append([name, ", ".join(dict.fromkeys(family for family, _ in cases)), *figures])
            print(rows[-1], np.exp(logs[:, 0]).round(2), flush=True)
    publish("part" if names else f"ablations-{kind}", ["without", "families", *header], rows)


if __name__ == "__main__":
    main(*sys.argv[1:])
