"""Pass or fail, with one line for each limit of the tolerance, and the caveats that go beside it.

`mean`, `rmse` and `p99` describe the test points, and must also hold on those inside the training box
alone, lest easy points beyond it dilute them, in the tails, and between a grid's levels.
`max` takes in every other price too: faces and corners, the search for the worst point, and the labels.
What was not measured, or is not a number, fails.
"""

from collections.abc import Iterator, Mapping, Sequence

from asymcli.core.accuracy import Tolerance
from asymcli.core.metrics import Estimate, Line, ReferenceNoise, Summary, Validated
from asymcli.serving.surrogate import Surrogate
from asymcli.validation.evidence import Evidence
from asymcli.validation.own_error import beyond_noise
from asymcli.validation.scores import EXTREMES, OUTSIDE, Scores, judged_rows, statistics, statistics_of

FEW_POINTS = 200  # p99 then rests on the two largest errors
COVERED, COVERED_BY_ROWS = 0.99, 0.5  # of a training range; without faces, a sample falls short by chance


def verdict(metrics: Validated, tolerance: Tolerance) -> list[Line]:
    """Judge strict-JSON metrics, in which None stands for a value that is not finite."""
    lines = [
        _error_line(metrics, quantity, statistic, limit)
        for quantity, limits in tolerance.by_quantity().items()
        for statistic, limit in limits.items()
    ]
    if tolerance.violations is not None:
        found = metrics["violations"]
        where = "all points" if found else "not measured: nothing is declared"
        lines.append(_line("violations", tolerance.violations, found["count"] if found else None, where))
    if lines and metrics["not_finite"]:
        lines.append(_line("prices that are not finite", 0, metrics["not_finite"], "all points"))
    return lines


def expects_a_miss(estimates: Sequence[Estimate | None], tolerance: Tolerance) -> bool:
    """Whether any of a file's estimates of its errors is over a limit."""
    return any(
        found[statistic] > limit
        for each in filter(None, estimates)
        for quantity, limits in tolerance.by_quantity().items()
        if (found := statistics_of(each, quantity))
        for statistic, limit in limits.items()
    )


def refutes(sets: Mapping[str, Scores], tolerance: Tolerance) -> bool:
    """Whether points inside the domain break a limit on errors, by more than the reference's noise could."""
    for quantity, limits in tolerance.by_quantity().items():
        for statistic, limit in limits.items():
            for scores, judged in judged_rows(sets, quantity, statistic).values():
                rows, std = judged[scores.region[judged] != OUTSIDE], scores.noise.get(quantity)
                if not len(rows):
                    continue
                beyond = beyond_noise(scores.errors(quantity, rows), None if std is None else std[rows])
                if statistics(beyond)[statistic] > limit:
                    return True
    return False


def _error_line(metrics: Validated, quantity: str, statistic: str, limit: float) -> Line:
    name = {"price": "", "vol": "vol."}.get(quantity, f"greeks.{quantity}.") + statistic
    if not statistics_of(metrics, quantity):
        why = f"no point has both a {quantity} and a reliable reference"
        return _line(name, limit, None, f"not measured: {why}")

    def among(sets: Mapping[str, Summary | None]) -> dict[str, float]:
        found = {where: statistics_of(scored, quantity) for where, scored in sets.items() if scored}
        return {where: each[statistic] for where, each in found.items() if each}

    sets: dict[str, Summary | None] = {
        "test points": metrics,
        "test points inside the training box": metrics["regions"].get("inside"),
        "test points in the tails": metrics["regions"].get("tails"),
        "the tails": metrics["tails"],
    }
    if statistic == "max":
        sets |= {where: metrics.get(key) for key, where in EXTREMES.items()}
    measured = _net_of_noise(among(sets), metrics["noise"] or {}, quantity, statistic)
    estimates = filter(None, [metrics["cross_validation"], *metrics["between_levels"].values()])
    measured |= among({each["where"]: each for each in estimates})
    if statistic != "max":  # these have an average only where it might miss its limit
        seen = among({EXTREMES["seen"]: metrics["seen"]})
        measured |= {where: value for where, value in seen.items() if value is not None}
    for where, value in measured.items():
        if value is None:
            return _line(name, limit, None, f"{where}: some values are not finite")
    where = max(measured, key=measured.__getitem__)
    return _line(name, limit, measured[where], where)


def _net_of_noise(
    measured: dict[str, float], noise: ReferenceNoise, quantity: str, statistic: str
) -> dict[str, float]:
    """The bound on the surrogate's own error in place of the measured one, where it applies."""
    own = noise.get("own", {}).get(quantity, {}).get(statistic)
    if own is None or None in measured.values():
        return measured
    if noise["shared"]:
        return {"with the error of the paths that all labels share": own}
    if own >= max(measured.values()):
        return measured
    where = "net of the reference's noise, at the top of its 95% interval"
    if "repeats" in noise:
        where += f", from up to {noise['repeats']:,} repeats at {noise['points']} points"
    if f"{quantity}.{statistic}" in noise.get("undecided", ()):
        where += ", too few to decide"
    return {where: own}


def _line(name: str, limit: float, measured: float | None, where: str) -> Line:
    passed = measured is not None and measured <= limit
    return {"name": name, "limit": limit, "measured": measured, "passed": passed, "where": where}


def caveats(surrogate: Surrogate, evidence: Evidence, metrics: Validated) -> Iterator[str]:
    """Sentences for the user on what the figures do not cover."""
    points = metrics["points"]
    if metrics["not_finite"]:
        yield f"The surrogate's price is not a finite number at {metrics['not_finite']:,} points."
    if outside := metrics["outside_domain"]:
        yield (
            f"{outside:,} of the {points:,} test points lie outside the domain, where the surrogate refuses "
            "to price by default. They are scored by extrapolation, and count."
        )
    broken = metrics["violations"] and metrics["violations"]["count"]
    if broken and metrics["passed"] and all(line["name"] != "violations" for line in metrics["verdict"]):
        yield f"{broken:,} points break a declared bound or shape, on which the tolerance sets no limit."
    if points < FEW_POINTS and not metrics["cross_validation"]:
        yield f"So few test points ({points}) say little about p99 and max."
    if narrow := list(_narrow_ranges(surrogate, evidence)):
        more = f" and {len(narrow) - 3} more inputs" if len(narrow) > 3 else ""
        yield f"The test points cover only part of the training box: {'; '.join(narrow[:3])}{more}."
    if evidence.labeller is None and evidence.test.std is None:
        yield "Any noise in the file's prices counts as error, as it gives no standard errors (data.std)."
    for line in metrics["verdict"]:
        greek = line["name"].removeprefix("greeks.").rpartition(".")[0]
        if (details := metrics["details"].get(greek)) and (bump := details["bump"]):
            yield f"{greek} is compared at a bump of {bump}, of the surrogate and the pricer alike."
        if details and (skipped := details["skipped"]):
            yield f"{greek} is not scored at {skipped:,} test points, where the reference is not smooth."


def _narrow_ranges(surrogate: Surrogate, evidence: Evidence) -> Iterator[str]:
    enough, rescaled = COVERED if evidence.edges else COVERED_BY_ROWS, evidence.rescaled(surrogate)
    for name, (low, high) in surrogate.ranges.items():
        start, end = evidence.tested[name]
        least, most = surrogate.function.domain.allowed[name]
        low, high = max(low, low if least is None else least), min(high, high if most is None else most)
        if name not in rescaled and min(end, high) - max(start, low) < enough * (high - low):
            yield f"{name} from {start:.4g} to {end:.4g}, against {low:.4g} to {high:.4g}"
