"""The mechanisms of probing, of the search for the worst point, and of a file's domain."""

from dataclasses import replace
from functools import cache
from itertools import product as pairs
from unittest.mock import patch

import numpy as np

import asymcli
from asymcli.config.load import load_config
from asymcli.serving.surrogate import Surrogate
from asymcli.system.parallel import Workers
from asymcli.training import support
from asymcli.training.assessment import assess
from asymcli.training.gathering import labeller_for, with_test_points
from asymcli.training.probing import probe
from asymcli.validation import search
from benchmarks import exotics
from benchmarks.ablations import Case, Study, nothing, without
from benchmarks.harness import RUNS, SCRATCH, splits_of
from benchmarks.scorecard.families import Product, product
from benchmarks.scorecard.run import true_max

_EXOTICS = exotics.TARGETS | exotics.UNSEEN
PROBED = [
    (family, seed)
    for family in ("kinked", "dates", "rounding", "stocks", "simulated")
    for seed in range(200, 212)
] + [("exotics", name) for name in _EXOTICS]
MONTHLY = [("monthly dates", seed) for seed in range(200, 218, 3)]
IN_NOISE = [("simulated dates", seed) for seed in range(202, 220, 3)]
JUDGED = list(pairs(("smooth", "kinked", "dates", "stocks", "rounding"), range(200, 212)))
FILES = [("files", seed) for seed in range(200, 216)]


def _drawn(family: str, seed: int) -> Product:
    drawn = product(family.split()[-1], seed)
    if family == "monthly dates":
        return replace(drawn, terms=drawn.terms | {"period": 1 / 12})
    return replace(drawn, simulation={"paths": 1024}) if family == "simulated dates" else drawn


def _probed(case: Case) -> tuple[set[str], int]:
    """Each thing that was found, to three digits, and the calls."""
    family, key = case
    config = load_config(_EXOTICS[key].config(4096) if family == "exotics" else _drawn(*case).config(SCRATCH))
    found = probe(config, labeller_for(config, Workers(1), None))
    findings = set()
    for kind, each in found["structure"].items():
        for name, values in each.items() if isinstance(each, dict) else [("", each)]:
            for value in values if isinstance(values, list) else [values]:
                findings.add(f"{kind} {name} {f'{value:.3g}' if isinstance(value, float) else value}")
    return findings, found["calls"]


_probed_whole = cache(_probed)


def _one_probe(case: Case, seed: int) -> tuple[float, float]:
    """One more than the findings that differ from the whole method's, and the calls. It takes no seed."""
    usual, (findings, calls) = _probed_whole(case)[0], _probed(case)
    return 1 + len(findings ^ usual), calls


_LINES, _STEPS = "labels.probing.lines.Line", "labels.probing.search.Search"
PROBING = {
    "a short first look": without("training.probing.FEWEST_NODES", 33),
    "regular dates": without("labels.probing.search.regular_dates", nothing),
    "dates that are inputs": without("labels.probing.search.dates_at_inputs", nothing),
    "the search for the time input": without(f"{_STEPS}.find_time", nothing),
    "blunter levels near expiry": without(f"{_STEPS}._is_last_days", nothing),
    "worst-of and best-of levels": without("labels.probing.search.as_extreme", nothing),
    "levels of a sum": without("labels.probing.levels._as_sum", nothing),
    "a break fitted again over its width": without(f"{_LINES}._centred", lambda self, found, *_: found),
    "jumps on faces": without(f"{_LINES}._jumps_on_faces", nothing),
    "the noise along each line": without(f"{_LINES}._noise", lambda self, x: 0 * x + self.prober.noise),
    "uneven nodes": without(
        "labels.probing.lines._uneven", lambda low, high, nodes: np.linspace(low, high, max(round(nodes), 5))
    ),
    "round numbers in a bisection": without("labels.probing.lines._simplest", lambda *_: None),
}


@cache
def _fitted(case: Case) -> tuple:
    """A slow pricer's run on few labels, told of no level or date, so that its errors have sharp peaks."""
    drawn = replace(product(*case), is_slow=True)
    given = drawn.config(RUNS) | {"structure": {"levels": {}, "dates": {}}}
    quick = ["sampling=sobol", "samples=512", "optimizer.steps=48", "model.members=3"]
    run = asymcli.train(given, quick, runs_dir=RUNS, jobs=1, cache=False)
    surrogate = run.surrogate(force=True)
    return load_config(given, quick), splits_of(run), surrogate, true_max(surrogate, drawn)


def _one_verdict(case: Case, seed: int) -> tuple[float, float]:
    """The true largest error over that found, in 30 verdicts, and one more than those over 2.

    Two in three have no other fits to disagree with, as after one fit.
    """
    config, splits, surrogate, true = _fitted(case)
    ratios = []
    for turn in range(30):
        plan = config.test_plan()._replace(seed=30 * seed + turn + 1)
        labeller = labeller_for(config, Workers(1), None)
        fresh = with_test_points(replace(splits, seen=None), labeller, config, plan)
        rivals = surrogate.function.members * (turn % 3 == 0)
        metrics = assess(surrogate, fresh, labeller, config.tolerance, plan, {}, rivals)[0].metrics
        ratios.append(max(true / metrics["verdict"][0]["measured"], 1.0))
    return np.exp(np.log(ratios).mean()), 1 + np.sum(np.array(ratios) > 2)


_MEASURES, _SEARCH = search.Search._measures, "validation.search.Search"


def _without_measures(*names: str) -> object:
    def others(*given: object) -> dict:
        return {key: each for key, each in _MEASURES(*given).items() if key not in names}

    return without(f"{_SEARCH}._measures", others)


VERDICT = {
    "the whole search": without(f"{_SEARCH}.run", lambda *_, **__: None),
    "its suspects": without(f"{_SEARCH}._suspects", lambda self, *_: np.empty((0, self._size))),
    "those by curvature": _without_measures("curvature"),
    "those by disagreement": _without_measures("disagreement"),
    "those by slope, extreme prices and distance": _without_measures("slope", "extreme prices", "distance"),
    "their move onto a bend": without(f"{_SEARCH}._sharpened", lambda self, unit: unit),
    "moves to faces": without(f"{_SEARCH}._towards_faces", lambda self, unit, chance: unit),
}


_REFITS: dict[tuple, object] = {}
_REFIT = support._Refits.refit


@cache
def _file_run(case: Case) -> tuple:
    """The product, and what its run gave `served_from_file` last."""
    drawn, calls = product(*case), []

    def recorded(*given: object) -> object:
        calls.append(given[:-1])
        return support.served_from_file(*given)

    with patch("asymcli.training.one_fit.served_from_file", recorded):
        asymcli.train(drawn.config(SCRATCH), runs_dir=RUNS, jobs=1)
    return drawn, calls[-1]


def _one_domain(case: Case, seed: int) -> tuple[float, float, float]:
    """The true largest error where it is served, that over the estimate of it, and the share served."""

    def refit(self: object, labels: object, number: int = 0) -> object:
        key = case, seed, number, labels.hashes().tobytes()
        return _REFITS.get(key) or _REFITS.setdefault(key, _REFIT(self, labels, number))

    drawn, (model, splits, recipe, tolerance) = _file_run(case)
    with patch.object(support._Refits, "refit", refit):
        model, known = support.served_from_file(model, splits, replace(recipe, seed=seed), tolerance, [])
    surrogate, floor = Surrogate(model), 0.01 * drawn.limit
    estimates = [known["cross_validation"], *known["between_levels"].values()]
    true, estimate = (
        max(x, floor) for x in (true_max(surrogate, drawn), max(e["price"]["max"] for e in estimates))
    )
    even = drawn.at(np.random.default_rng(1).random((20_000, len(drawn.box))))
    return true, true / estimate, surrogate.in_domain(even).mean()


DOMAIN = {
    "holes at doubtful places": without("training.support.doubtful_holes", nothing),
    "the gaps between folds": without("training.support._GAPS", 0.0),
    "empty regions": without("training.support.empty_regions", nothing),
}

_OWN = {"regular dates": MONTHLY, "the noise along each line": IN_NOISE}  # which the others have no use for
STUDIES = {
    name: Study(measure, figures, {key: (_OWN.get(key, cases), each) for key, each in removals.items()})
    for name, measure, figures, cases, removals in (
        ("probing", _one_probe, ["1 + other findings", "calls"], PROBED, PROBING),
        ("verdict", _one_verdict, ["true max over that found", "1 + times over 2"], JUDGED, VERDICT),
        ("domain", _one_domain, ["true max", "over its estimate", "share served"], FILES, DOMAIN),
    )
}
