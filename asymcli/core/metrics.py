"""The schema of `metrics.json`, whose keys docs/metrics.md explains.

The file is strict JSON, so a float that is not finite is None there.
"""

from typing import Any, Literal, NotRequired, TypedDict

Statistics = dict[str, float]
"""The `mean`, `rmse`, `p99` and `max` of some absolute errors."""

Inputs = dict[str, float | str]
"""A point as its user wrote it, with categories as text."""

Extreme = Literal["edges", "landmarks", "search", "seen"]


class Line(TypedDict):
    """One limit of the tolerance, and how it fared."""

    name: str  # such as "max" or "greeks.d_spot.mean"
    limit: float
    measured: float | None  # None if it was not measured, or is not finite
    passed: bool
    where: str  # the points that gave it


class Summary(TypedDict):
    """The errors at some points, by quantity."""

    points: int
    price: Statistics
    vol: Statistics | None
    greeks: dict[str, Statistics]


class WorstPoint(TypedDict):
    """A point with one of the largest errors."""

    error: float
    surrogate: float
    reference: float
    std: float | None
    region: str
    row: int | None  # in a file
    inputs: Inputs


class ScoredSet(Summary):
    """Points with a reference price."""

    outside_domain: int
    worst: list[WorstPoint]


class Estimate(Summary):
    """The errors that fits to part of a file's rows lead us to expect."""

    where: str
    worst: NotRequired[Inputs]
    draws: NotRequired[int]  # how many independent rows it rests on


class Details(TypedDict):
    """How one quantity was measured at the test points."""

    points: int
    skipped: int
    bias: float
    size: float  # the reference's RMS
    source: Literal["labels", "differences"]
    bump: str | None
    worst: WorstPoint


class ReferenceNoise(TypedDict, total=False):
    """A simulated reference's noise, and the surrogate's error net of it."""

    rmse: float
    net_rmse: float
    net_rmse_interval: tuple[float, float]
    shared: bool
    own: dict[str, Statistics]  # by quantity, the upper ends that limits are judged on
    undecided: list[str]
    points: int
    repeats: int


class Violations(TypedDict):
    """The points that break a declared bound or shape."""

    count: int
    points: int
    sampled: bool
    checks: list[dict[str, Any]]


class Validated(ScoredSet):
    """What a validation measures. Its own points are the test points."""

    passed: bool | None
    verdict: list[Line]
    caveats: list[str]
    in_sample: Statistics | None
    not_finite: int
    details: dict[str, Details]
    regions: dict[str, Summary]
    edges: ScoredSet | None
    tails: ScoredSet | None
    landmarks: ScoredSet | None
    search: ScoredSet | None
    seen: ScoredSet | None
    cross_validation: Estimate | None
    between_levels: dict[str, Estimate]
    may_miss: float
    served_share: float
    tested: dict[str, tuple[float, float]]
    noise: ReferenceNoise | None
    violations: Violations | None
    # No verdict rests on these.
    around: list[dict[str, Any]]
    band: dict[str, float] | None
    speed: dict[str, float | None]
    slices: dict[str, Any]
    sensitivity: dict[str, dict[str, float]] | None


class Option(TypedDict):
    """One of the alternatives of a `Choice`."""

    name: str
    score: float | None  # the lower the better; None if it was not scored
    note: str  # why it was passed over, if its score does not say


class Choice(TypedDict):
    """One thing that `auto` decided."""

    subject: str  # such as "form" or "estimator"
    chosen: str
    reason: str  # the rule, or what the scores are
    options: list[Option]  # all that were tried, the chosen one too


def choice(subject: str, chosen: str, reason: str, **scores: float) -> Choice:
    """A choice among options with those scores, if it had any."""
    options = [Option(name=name, score=score, note="") for name, score in scores.items()]
    return Choice(subject=subject, chosen=chosen, reason=reason, options=options)


class RoundRecord(TypedDict):
    """One round of an adaptive run."""

    labels: int
    model: str
    searched: bool
    shortfall: float | None  # the forecast error over its limit, if there was one
    choices: list[Choice]


class Rounds(TypedDict):
    """An adaptive run's rounds, and how many verdicts it took."""

    rounds: list[RoundRecord]
    verdicts: int


class Probing(TypedDict):
    """The keys of the config's `structure` that were found, and the calls that it took."""

    calls: int
    structure: dict[str, Any]


Diagnosis = TypedDict("Diagnosis", {"limit": str, "where": str, "cause": str, "why": str, "try": list[str]})
_Origin = TypedDict("_Origin", {"from": dict[str, Any] | None}, total=False)


class Facts(_Origin, total=False):
    """What a run, or one of its evaluations, adds to a validation."""

    run: str
    path: str
    finished: str
    model_sha256: str
    subject: str
    model: str
    loss: str
    samples: int
    searched: bool
    stopped: str
    choices: list[Choice]
    label_noise: dict[str, Any]  # the fields of a `Noise`
    diagnosis: Diagnosis | None
    pricer_calls: int
    verdict_calls: int
    adaptive: Rounds | None
    probing: Probing | None
    tested_on: str
    notes: list[str]
    seconds: dict[str, float]
    outputs: dict[str, "Metrics"]
    # Of an evaluation alone.
    evaluation: int
    seed: int
    refutes: bool
    hashes: dict[str, str]


class Metrics(Validated, Facts):
    """All of `metrics.json`."""
