"""The mechanisms of a fit, of the large network, of the selection and of the adaptive loop."""

import tempfile
import time
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np

import asymcli
from asymcli.config.load import load_config
from asymcli.core.noise import Noise
from asymcli.fitting.fit import fit
from asymcli.fitting.least_squares import soap
from asymcli.fitting.least_squares.batches import Selection
from asymcli.fitting.least_squares.weighting import _groups
from asymcli.fitting.settings import Dnn, Recipe, Soap
from asymcli.structure import Structure
from asymcli.system.parallel import Workers
from asymcli.training.gathering import gather, labeller_for
from asymcli.training.probing import with_found
from benchmarks import curves, many_inputs, small_files
from benchmarks.ablations import Case, Study, nothing, without
from benchmarks.harness import RUNS, SEED, rmse
from benchmarks.scorecard.families import product
from benchmarks.scorecard.run import true_max

EXACT = [("smooth", seed) for seed in (200, 201, 203, 205, 207, 209, 211)] + [("dates", 204), ("dates", 207)]
NOISY = [("simulated", seed) for seed in range(200, 209)]
UNSTATED = [("unstated", seed) for seed in range(200, 209)]  # the same labels, as a file with no `std`
BOUNDED = [("kinked", seed) for seed in (201, 205, 207, 211, 213, 217)]
LEVELS = [("kinked", seed) for seed in (200, 204, 206, 210, 212, 216)]
STOCKS = [("stocks", seed) for seed in (200, 201, 203, 204, 206, 207)]
MANY = [("many labels", seed) for _, seed in EXACT[:5]]
BUILT_IN = [("built in", place) for place in range(4)]
YIELDS = [("a box of yields", seed) for seed in range(2)]
SLIGHT, UNEVEN = ([(kind, seed) for _, seed in EXACT[:5]] for kind in ("slight noise", "uneven noise"))
OPTIONS = [("with a strike", seed) for seed in (201, 203, 205, 207, 209)]
FILES = [("small files", place) for place in range(2 * len(small_files.FAMILIES))]
_CONFIGS = {
    "built in": ["american", "heston", "variance-gamma", "heston-desk"],
    "a box of yields": [
        {
            "pricer": curves.PRICER,
            "inputs": curves.CONTRACT | dict.fromkeys(curves.COLUMNS, ends),
            "samples": 2048,
        }
        for ends in ([0.5, 6], [1, 8])
    ],
}
_VARIANTS = {
    "unstated": ("simulated", {}),
    "with a strike": ("smooth", {}),
    "slight noise": ("smooth", {"samples": 4096}),
    "uneven noise": ("smooth", {"samples": 2048}),
    "many labels": ("smooth", {"samples": 16_384, "optimizer": {"type": "levenberg-marquardt", "steps": 96}}),
}


_BY_ERROR, _SQUARES = Selection.where_errors_are, "fitting.least_squares"
_STEP, _WEIGHTING = f"{_SQUARES}.levenberg_marquardt", f"{_SQUARES}.weighting"
FITS = {
    "corrections of a step": (EXACT, without(f"{_STEP}._CORRECTIONS", 1)),
    "momentum": (BUILT_IN, without(f"{_STEP}._MOMENTUM", 0.0)),
    "a stiffer last layer": (
        BUILT_IN,
        without(f"{_SQUARES}.residuals.Problem.stiffness", lambda self: np.ones(self.size)),
    ),
    "batches drawn by error": (
        MANY,
        without(
            f"{_SQUARES}.batches.Selection.where_errors_are",
            lambda self, residuals, *rest: _BY_ERROR(self, 0 * residuals + 1, *rest),
        ),
    ),
    "an option's features and form": (OPTIONS, without("fitting.shaping.Roles.option", ())),
    "logarithms of wide inputs": (EXACT + STOCKS, without("fitting.shaping._WIDE", (np.inf, np.inf))),
    "the trial of raw features": (YIELDS, without("fitting.fit._CLEARLY", 0.0)),
    "exchangeable stocks": (
        STOCKS,
        without("fitting.shaping._with_symmetry", lambda features, *_: features),
    ),
    "claims at the levels": (LEVELS, without("fitting.shaping.is_worth_holding", lambda *_: False)),
    "bounds that labels rest on": (
        BOUNDED,
        without("fitting.shaping.find_supports", lambda _: (None, None)),
    ),
    "a decay for each feature": (NOISY, without(f"{_WEIGHTING}._groups", lambda p: _groups(p).clip(max=0))),
    "weights by local noise": (NOISY, without(f"{_WEIGHTING}._precision_weights", lambda *_: 1.0)),
    "weights by stated noise": (UNEVEN, without(f"{_WEIGHTING}._is_impartial", lambda *_: False)),
    "noise found by a trial": (UNSTATED, without("core.noise.Noise.in_trial", lambda *_: Noise())),
    "noise found during the fit": (SLIGHT, without("core.noise.Noise.in_fit", lambda *_: Noise())),
}
_ESTIMATORS, _SOAP = "fitting.estimators", f"{_SQUARES}.soap"
WIDE = [(name, 0) for name in ("barrier", "swaption", "Asian", "best-of, with derivatives")]
_STEP_OF_SOAP = soap._Soap.step
LARGE = {
    "SOAP's axes, which leaves Adam": (WIDE, without(f"{_SOAP}._Soap._turn", nothing)),
    "each feature's own bend": (
        WIDE,
        without(
            f"{_SOAP}._Soap.step",
            lambda self, gradient, *rest: gradient.shape[1] == 2 or _STEP_OF_SOAP(self, gradient, *rest),
        ),
    ),
    "a prior that follows the evidence": (WIDE, without(f"{_SOAP}._Soap.follow_evidence", nothing)),
    "its share by the noise": (WIDE, without(f"{_SOAP}._evidence_share", lambda *_: 0.5)),
    "the last fit of level and scale": (
        [*WIDE, ("tranche", 0)],
        without(f"{_ESTIMATORS}.large_network._recalibrated", lambda model, _: model.core),
    ),
}
SELECTION = {
    "the blend": (FILES, without("fitting.selection._SLIGHT", 1.0)),
    "the GP": (FILES, without(f"{_ESTIMATORS}.gaussian_process.Kriging.candidates", nothing)),
    "the GP around an option": (
        FILES,
        without(f"{_ESTIMATORS}.black_trend.BlackTrend.candidates", nothing),
    ),
    "the search's optimism": (FILES, without(f"{_ESTIMATORS}.search._OPTIMISM", 1.0)),
    "the search": (FILES, without(f"{_ESTIMATORS}.search.NetworkSearch.candidates", nothing)),
}
_SEARCH, _ACQUISITION = f"{_ESTIMATORS}.search", "fitting.adaptive.acquisition"
LOOP = {
    "the search": (EXACT, without("fitting.settings.Recipe.leaves_open", lambda *_, **__: False)),
    "its Black units": (EXACT, without(f"{_SEARCH}.OF_OPTIONS", ())),
    "its leaders' warm start": (EXACT, without(f"{_SEARCH}.Generation._earlier", nothing)),
    "passing over wild networks": (EXACT, without(f"{_SEARCH}.Generation._is_tame", lambda *_: True)),
    "posterior variance": (
        EXACT,
        without(f"{_ACQUISITION}.by_variance", lambda *given: np.arange(given[3])),
    ),
    "candidates on faces": (EXACT, without(f"{_ACQUISITION}._ON_FACE", (0.0,))),
}


@cache
def _labelled(family: str, seed: int) -> tuple:
    """The config, its labels, test points with their truth, and an error that counts as none."""
    if family in _CONFIGS:
        config = load_config(_CONFIGS[family][seed], ["test.samples=4096"])
        splits = gather(config, labeller_for(config, Workers(jobs=1), None))
        return config, splits.train, splits.test.inputs, splits.test.price, 0.0
    source, changes = _VARIANTS.get(family, (family, {}))
    drawn = product(source, seed)
    settings = {"tolerance": None, "samples": 2048 if drawn.simulation else 768, "test": {"samples": 32}}
    given = drawn.config(Path(tempfile.gettempdir())) | settings | changes
    if family == "with a strike":
        given["inputs"]["strike"] = given["pricer"]["args"].pop("strike")
    config = load_config(given)
    splits = gather(config, labeller_for(config, Workers(jobs=1), None))
    labels, rng = splits.train, np.random.default_rng(0)
    points, noise = (
        drawn.at(rng.random((8192, len(drawn.box)))),
        labels.price.std() * rng.normal(size=len(labels)),
    )
    if family == "unstated":
        labels = replace(labels, noise=Noise(), std=None)
    elif family == "slight noise":
        labels = replace(labels, price=labels.price + 3e-4 * noise, noise=Noise())
    elif family == "uneven noise":  # as if some rows had a hundred times the paths of others
        std = rng.choice([0.005, 0.05], len(labels))
        stated = std * labels.price.std()
        labels = replace(labels, price=labels.price + std * noise, std=stated, noise=Noise.declared(stated))
    return with_found(config, splits.probing), labels, points, drawn.truth(points), 1e-4 * drawn.limit


def _one_fit(case: Case, seed: int) -> tuple[float, float]:
    """The true RMSE, and the seconds."""
    config, labels, points, truth, floor = _labelled(*case)
    started = time.process_time()
    model = fit(labels, config.box(), config.full_structure(), replace(config.recipe(), seed=seed)).model
    seconds = time.process_time() - started
    return max(rmse(model.price(labels.fixed | points) - truth), floor), seconds


@cache
def _files() -> list:
    return list(small_files.files(SEED + 6))


def _one_large_fit(case: Case, seed: int) -> tuple[float]:
    """The true RMSE of one member after 1,500 updates."""
    labels, box, test = many_inputs.labelled(case[0])
    recipe = Recipe(Dnn(), optimizer=Soap(updates=1500), seed=seed)
    return (rmse(fit(labels, box, Structure(), recipe).model.price(test.inputs) - test.price),)


def _one_file(case: Case, seed: int) -> tuple[float, float]:
    """The true RMSE, and the seconds. An error under a millionth of the prices' spread counts as none."""
    _, _, labels, points, truth = _files()[case[1]]
    started = time.process_time()
    prices = fit(labels, None, Structure(), Recipe(seed=seed)).model.price(points)
    return max(rmse(prices - truth), 1e-6 * truth.std()), time.process_time() - started


def _one_run(case: Case, seed: int) -> tuple[float, float]:
    """The labels that a slow pricer's run takes, and its true largest error."""
    drawn = replace(product(*case), is_slow=True)
    run = asymcli.train(drawn.config(RUNS), [f"seed={seed}"], runs_dir=RUNS, jobs=1, cache=False)
    return run.metrics["samples"], max(true_max(run.surrogate(force=True), drawn), 0.1 * drawn.limit)


STUDIES = {
    "fits": Study(_one_fit, ["RMSE", "time"], FITS),
    "large": Study(_one_large_fit, ["RMSE"], LARGE),
    "files": Study(_one_file, ["RMSE", "time"], SELECTION),
    "loop": Study(_one_run, ["labels", "true max"], LOOP),
}
