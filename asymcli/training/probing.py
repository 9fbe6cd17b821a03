"""Fill in what a config's `structure` leaves out, by probing the pricer and from the labels.

What is found is given as keys of that block, so that the run's config repeats it with no probe.
"""

from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import asdict
from functools import partial
from typing import Any

import numpy as np

from asymcli.config.schema import Config
from asymcli.config.user_structure import StructureSettings
from asymcli.core.box import Box, Column, Points, tied
from asymcli.core.metrics import Probing
from asymcli.core.names import ALIASES, Roles
from asymcli.fitting.pieces.discovery import levels_in, ranges_in
from asymcli.labels.dataset import Dataset
from asymcli.labels.exchangeable import asymmetry, candidate_groups, check_rows, check_swaps, try_swaps
from asymcli.labels.labelling import Labeller
from asymcli.labels.probing.inputs import exchangeable_in, flat_inputs, rounding_of, unused_among
from asymcli.labels.probing.prober import NoPrice, Prober
from asymcli.labels.probing.search import FEWEST_NODES, MOST_NODES, Search
from asymcli.structure import Level, Schedule, Structure
from asymcli.system import progress

Keys = dict[str, Any]

_FEWEST_SAMPLES = 256  # below this, probes would not be few beside the labels
_USUAL_CALLS = 1200  # of a product with a few dates, which is fitted badly if they are not all found
_ADAPTIVE_SAMPLES = 640  # about what such a run uses, however many it may
_SAMPLES_PER_NODE, _FIRST_NODES = 48, 17


def probe(config: Config, labeller: Labeller) -> Probing | None:
    """The `structure` keys that were found, and the `calls` that it took. None if there is nothing to ask."""
    samples, settings, box = config.samples or 0, config.structure, labeller.box
    if settings.exchangeable:
        check_swaps(labeller, settings.exchangeable)
    if not labeller.pricer.opaque:
        return _of_payoff(settings, labeller) if labeller.pricer.inputs() is None else None
    is_off = settings.levels == {} and settings.dates == {} and not settings.barriers
    if is_off or samples < _FEWEST_SAMPLES:
        return None

    def price(points: Points) -> Column:
        with progress.shown_by(progress.silent):
            return labeller.prices(box.into_cloud(points)).price

    most_calls = max(samples // 2, _USUAL_CALLS)
    whole = Prober(price, box, most_calls)
    leading = whole
    if box.bands:
        leading = Prober(lambda points: price(box.following(points)), _leading(box), most_calls)
    keys: Keys = {}
    with progress.task("Probing the pricer", None):
        flat = _flat(whole, settings, keys)
        structure = _with_keys(config, keys).full_structure()
        whole.rounding = leading.rounding = {each.input: each for each in structure.rounding}
        if settings.exchangeable is None:
            keys["exchangeable"] = []
            with suppress(NoPrice):
                left_out = {*flat, *structure.unused, *tied(box.bands), *labeller.pricer.per_call}
                keys["exchangeable"] = [list(group) for group in next(exchangeable_in(whole, left_out), ())]
        if not settings.european:
            keys |= _pieces(leading, _with_keys(config, keys), box)
        if settings.unused is None:
            keys["unused"] = _unused(whole, flat, _with_keys(config, keys).full_structure())
    if whole.is_spent or leading.is_spent:
        advice = "declare structure.levels and structure.dates"
        progress.log.warning("Probing stopped at its limit of %d calls: %s", most_calls, advice)
    calls = sum(prober.calls for prober in {whole, leading})
    return {"calls": calls, "structure": keys} if calls else None


def from_labels(config: Config, labels: Dataset, probing: Probing | None = None) -> Probing | None:
    """`probing`, as `probe` gave it for this config if there is a pricer, with what the labels add.

    A file gets its levels and exchangeable stocks so. A pricer gets only a basket's levels, if they are
    too blurred for probing, and loses any exchangeable stocks that its labels contradict.
    """
    settings, keys = config.structure, dict(probing["structure"]) if probing else {}
    is_file, known = config.data is not None, with_found(config, probing).full_structure()
    outputs = [labels, *map(labels.of_output, labels.others)]
    for each in outputs:
        if settings.exchangeable:
            check_rows(each, settings.exchangeable)
        elif each.noise.present and (found := keys.get("exchangeable")):
            keys["exchangeable"] = [] if asymmetry(each, found).is_significant else found
    for groups in candidate_groups(ranges_in(labels)) if is_file and settings.exchangeable is None else ():
        if all(asymmetry(each, groups).confirms_none for each in outputs):
            keys["exchangeable"] = [list(group) for group in groups]
            break
    is_open = settings.levels is None and not (known.levels or known.european or known.american)
    if is_open and (is_file or probing) and not config.history().bands:
        schedule = known.schedule or _likely_schedule(settings, config.input_names())
        if levels := levels_in(labels, schedule, baskets_only=not is_file):
            keys |= _piece_keys(settings, levels, schedule)
    return {"calls": probing["calls"] if probing else 0, "structure": keys} if keys else None


def _likely_schedule(settings: StructureSettings, inputs: list[str]) -> Schedule | None:
    likely = (name for name in inputs if name.lower() in ALIASES["maturity"])
    time = settings.time_input(inputs) or next(likely, None)
    return Schedule(time, expiry=settings.end_of(time)) if time else None


def _of_payoff(settings: StructureSettings, labeller: Labeller) -> Probing | None:
    """A payoff's graph shows its levels and dates, but only prices show that its stocks are alike."""
    if settings.exchangeable is not None:
        return None
    before, box = labeller.tally.calls, labeller.box
    alone = {name: ends for name, ends in box.sampled.items() if name not in tied(box.bands)}
    swaps = partial(try_swaps, labeller.uncached, box, is_precise=True)
    found = (groups for groups in candidate_groups(alone) if swaps(groups).is_symmetric)
    keys = {"exchangeable": [list(group) for group in next(found, ())]}
    calls = labeller.tally.calls - before
    return {"calls": calls, "structure": keys} if calls else None


def with_found(config: Config, probing: Probing | None) -> Config:
    """The config with the keys that `probe` found."""
    return config if probing is None else _with_keys(config, probing["structure"])


def _with_keys(config: Config, keys: Keys) -> Config:
    structure = StructureSettings(**config.structure.model_dump() | keys)
    return config.model_copy(update={"structure": structure})


def _flat(prober: Prober, settings: StructureSettings, keys: Keys) -> list[str]:
    """The inputs that a tiny move shows nothing of. Those that turn out to be rounded go in `keys`."""
    flat: list[str] = []
    if settings.rounding is None:
        keys["rounding"] = {}
    with suppress(NoPrice):
        if settings.rounding is None or settings.unused is None:
            flat = flat_inputs(prober)
        for name in flat if settings.rounding is None else ():
            if rounding := rounding_of(prober, name):
                defaults = {"input": name, "ties": "even", "slack": 0.0}.items()
                keys["rounding"][name] = dict(kv for kv in asdict(rounding).items() if kv not in defaults)
    return flat


def _unused(prober: Prober, flat: list[str], structure: Structure) -> list[str]:
    used = {name for level in structure.levels for name in (*level.underlyings, level.input)}
    used |= {each.input for each in structure.rounding}.union(*structure.exchangeable)
    with suppress(NoPrice):
        unused = unused_among(prober, [name for name in flat if name not in used])
        return unused if len(unused) < len(prober.box.sampled) else []
    return []


def _pieces(prober: Prober, config: Config, box: Box) -> Keys:
    """Search for levels and dates: a short look settles a smooth price, and any other gets a full one."""
    settings, samples = config.structure, config.samples or 0
    likely = min(samples, _ADAPTIVE_SAMPLES) if config.method == "adaptive" else samples
    search = _search(prober, int(np.clip(likely // _SAMPLES_PER_NODE, FEWEST_NODES, _FIRST_NODES)), config)
    if search.nodes < MOST_NODES and _has_news(search, config):
        search = _search(prober, MOST_NODES, config)
    # A break along a whole curve's move is no level of the one input that led it.
    led = tied(box.bands) - {Roles.of(prober.box.sampled).underlying} if settings.levels is None else set()
    levels = [level for level in search.levels if led.isdisjoint((*level.underlyings, level.input))]
    return _piece_keys(settings, levels, search.found_schedule())


def _search(prober: Prober, nodes: int, config: Config) -> Search:
    """Run the steps that the config leaves open. A short look ends at the first that finds something."""
    settings, inputs, sampled = config.structure, config.input_names(), prober.box.sampled
    time = settings.time_input(inputs)
    schedule = settings.schedule(inputs) or (Schedule(time, expiry=settings.end_of(time)) if time else None)
    search = Search(prober, nodes, schedule, list(settings.all_levels(inputs)), settings.exchangeable or ())
    is_open = (settings.levels is None or settings.dates is None) and settings.expiry is None
    steps: list[tuple[bool, Callable[[], None]]] = [
        (is_open and time not in sampled, search.find_time),
        (settings.dates is None, search.find_dates),
        (bool(settings.dates), partial(search.take_dates, settle=settings.at_date is None)),
        (is_open and not Roles.of(sampled).maturity, search.find_direction),
        (settings.levels is None, search.find_levels),
        (settings.barriers is None, search.find_barriers),
        (settings.at_barrier is None, search.find_sides),
    ]
    for step in (step for is_wanted, step in steps if is_wanted):
        with suppress(NoPrice):
            step()
        if search.nodes < MOST_NODES and _has_news(search, config):
            break
    return search


def _has_news(search: Search, config: Config) -> bool:
    declared = config.structure.all_levels(config.input_names())
    return bool(config.structure.dates is None and search.dates) or len(search.levels) > len(declared)


def _leading(box: Box) -> Box:
    """Only the inputs with no band are probed for levels. The others follow them."""
    followers, middle = {band.input for band in box.bands}, box.middle()
    sampled = {name: ends for name, ends in box.sampled.items() if name not in followers}
    return Box(sampled, box.fixed | {name: middle[name] for name in followers})


def _piece_keys(settings: StructureSettings, levels: list[Level], schedule: Schedule | None) -> Keys:
    """Levels and dates as a config has them. A barrier along time is written as a date."""
    time = schedule.input if schedule else None
    moving = [level for level in levels if level.axis == time and level.barrier]
    still = [level for level in levels if level not in moving]
    keys: Keys = {"levels": _written(still), "dates": {}}
    if levels:
        keys["barriers"] = _written(level for level in still if level.barrier)
    if any(level.barrier for level in levels):
        sided = ((level, ">=" if level.side > 0 else "<=") for level in levels if level.side)
        keys["at_barrier"] = [f"{level.axis} {side} {level.written()}" for level, side in sided]
    if schedule and (schedule.dates or moving):
        keys["dates"][schedule.input] = [*sorted(schedule.dates), *(level.written() for level in moving)]
    if schedule and schedule.dates:
        keys["at_date"] = settings.at_date or ("before" if schedule.before else "after")
    if (
        schedule
        and (levels or schedule.dates)
        and (schedule.expiry or not Roles.of([schedule.input]).maturity)
    ):
        keys["expiry"] = {schedule.input: schedule.expiry}
    return keys


def _written(levels: Iterable[Level]) -> dict[str, list[float | str]]:
    by_axis: dict[str, list[float | str]] = {}
    for level in sorted(levels, key=lambda level: (level.axis, level.input or "", level.weight)):
        by_axis.setdefault(level.axis, []).append(level.written())
    return by_axis
