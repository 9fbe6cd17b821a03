"""A validation in one screen: the verdict, the errors, and what else a reader must know."""

import shlex
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from rich.table import Table
from rich.text import Text

from asymcli.cli.terminal import error_size, out, plain, print_table, table
from asymcli.core.metrics import Metrics, Statistics
from asymcli.core.names import Quantity
from asymcli.core.wording import duration, first_few, percent
from asymcli.report.claims import own_error_text, shown
from asymcli.runs import Evaluation

_VERDICTS = {
    True: ("PASSED", "green", "every limit of the tolerance is met"),
    False: ("FAILED", "red", "the tolerance is missed"),
    None: ("DONE", "blue", "no tolerance was set, so there is no verdict"),
}
_REGIONS = {"inside": "in the training box", "tails": "in the tails", "outside": "outside the domain"}
_EXTRA_SETS = {
    "edges": "faces and corners",
    "landmarks": "levels and dates",
    "search": "search for the worst",
    "cross_validation": "rows left out in turn",
    "tails": "tails",
}
_GREEKS_SHOWN = 10


def print_summary(result: Evaluation) -> None:
    """Print the verdict and the errors of a run or an evaluation, and the path of its report."""
    word, colour, meaning = _VERDICTS[result.passed]
    out.print(Text.assemble((word, f"bold {colour}"), ": ", meaning))
    for name, metrics in (result.metrics.get("outputs") or {"": result.metrics}).items():
        if name:
            out.print(plain(f"\nOutput {name}", "bold"))
        _print_errors(metrics)
    facts = Table.grid(padding=(0, 2))
    facts.add_column(style="dim", no_wrap=True)
    facts.add_column(overflow="fold")
    for label, text in _facts(result.metrics):
        facts.add_row(label, plain(text))
    out.print()
    print_table(facts)
    report = result.report_path
    nearby = report.relative_to(Path.cwd()) if report.is_relative_to(Path.cwd()) else report
    out.print(Text.assemble("\n", ("Report: ", "bold"), plain(nearby)), soft_wrap=True)


def _print_errors(metrics: Metrics) -> None:
    for mark, style, text in _findings(metrics):
        # A pipe has no width to wrap at, and a command must stay whole to be copied.
        is_whole = mark == "try" or not out.is_terminal
        out.print(Text.assemble((f"  {mark:7}", style), plain(text)), soft_wrap=is_whole)
    out.print()
    if noise := metrics["noise"]:
        out.print(plain(own_error_text(noise), "bold"), soft_wrap=not out.is_terminal)
    out.print(plain(f"Absolute error on {metrics['points']:,} {metrics['tested_on']}", "bold"))
    print_table(_errors(metrics))


def _findings(metrics: Metrics) -> Iterator[tuple[str, str, str]]:
    """A mark, its style and a text for each limit, each note, and each part of a miss's diagnosis."""
    for line in metrics["verdict"]:
        mark, style = ("met", "green") if line["passed"] else ("missed", "bold red")
        if (measured := line["measured"]) is None:
            yield mark, style, f"{line['name']}: {line['where']}"
        else:
            size = f"{measured:,}" if isinstance(measured, int) else f"{measured:.3g}"
            yield mark, style, f"{line['name']} is {size}, limit {line['limit']:g} ({line['where']})"
    for note in (*metrics["notes"], *metrics["caveats"]):
        yield "note", "yellow", note
    if diagnosis := metrics.get("diagnosis"):
        yield "cause", "cyan", f"{diagnosis['cause']}. {diagnosis['why']}"
        yield "where", "cyan", diagnosis["where"]
        if diagnosis["try"]:
            yield "try", "cyan", shlex.join(diagnosis["try"])


def _errors(metrics: Metrics) -> Table:
    narrow = out.is_terminal and out.width < 68
    names = ("rmse", "max") if narrow else ("mean", "rmse", "p99", "max")
    rows = table("", *names)

    def add(label: str, statistics: Statistics | None, style: str = "") -> None:
        if statistics:
            rows.add_row(plain(label), *(error_size(statistics[name]) for name in names), style=style)

    add("price", metrics["price"], "bold")
    if list(metrics["regions"]) != ["inside"]:
        for region, scored in metrics["regions"].items():
            add(f"  {scored['points']:,} {_REGIONS[region]}", scored["price"])
    for key, label in _EXTRA_SETS.items():
        found: Any = metrics.get(key)
        add(f"  {label}", found and found["price"])
    for between in metrics["between_levels"].values():
        add(f"  {between['where']}", between["price"])
    add("  training labels", metrics["in_sample"], "dim")
    add("implied vol", metrics["vol"])
    greeks = [name for name in metrics["greeks"] if Quantity.named(name).order == 1][:_GREEKS_SHOWN]
    second = [name for name in metrics["greeks"] if Quantity.named(name).order == 2]
    greeks += second[:1]  # validation puts gamma first
    for name in greeks:
        add(name, metrics["greeks"][name])
    if hidden := len(metrics["greeks"]) - len(greeks):
        rows.caption, rows.caption_justify = f"and {hidden} more in the report", "left"
    return rows


def _facts(metrics: Metrics) -> Iterator[tuple[str, str]]:
    yield "Run", metrics["run"] + (f", evaluation {metrics['evaluation']}" if "evaluation" in metrics else "")
    yield "Model", f"{metrics['model']}, {metrics['loss']} on {metrics['samples']:,} labels"
    for choice in metrics.get("choices", ()):
        if choice["subject"] == "estimator":
            yield "Chosen", choice["chosen"]
    if metrics["pricer_calls"]:
        yield "Pricer", f"{metrics['pricer_calls']:,} calls in all"
    if earlier := metrics.get("from"):
        yield "From", f"{earlier['run']}: its weights and {earlier['labels']:,} of its labels"
    if adaptive := metrics.get("adaptive"):
        yield "Rounds", ", ".join(f"{each['labels']:,}" for each in adaptive["rounds"]) + " labels"
    for place, sentence in enumerate(shown(metrics)):
        yield "" if place else "Shown", sentence
    if (served := metrics.get("served_share", 1.0)) < 1.0:
        yield "Served", f"{percent(served)} of the {'box' if metrics['edges'] else 'test rows'}"
    if "evaluation" not in metrics:
        yield "Stopped", metrics["stopped"]
    yield "Time", ", ".join(f"{step} {duration(time)}" for step, time in metrics["seconds"].items() if time)
    if probing := metrics.get("probing"):
        source = f"{probing['calls']:,} calls" if probing["calls"] else "no calls"
        yield "Probed", f"{source}: {_found(probing['structure'])}"
    yield "Speed", _speed(metrics["speed"])
    if violations := metrics["violations"]:
        broken = [check["check"] for check in violations["checks"] if check["count"]]
        share = f"{'at least ' * violations['sampled']}{violations['count']:,} of {violations['points']:,}"
        yield "Violations", f"{share} points: {first_few(broken, 3)}" if broken else "none found"


def _found(structure: dict[str, Any]) -> str:
    found = [
        f"{key} of {name} at {first_few([x if isinstance(x, str) else f'{x:.6g}' for x in values])}"
        for key in ("levels", "dates")
        for name, values in structure.get(key, {}).items()
    ]
    if groups := structure.get("exchangeable"):
        found.append(f"{len(groups)} exchangeable stocks, the first being {', '.join(groups[0])}")
    for name, rounding in structure.get("rounding", {}).items():
        found.append(f"{name} in whole steps of 1/{rounding['per_unit']:g}")
    if unused := structure.get("unused"):
        found.append(f"no effect of {first_few(unused)}")
    return (
        "; ".join(found[:8] + ["and more in the run's config.yaml"] * (len(found) > 8))
        or "no levels or dates"
    )


def _speed(speed: dict[str, Any]) -> str:
    text = f"{duration(speed['surrogate_seconds'])} a price"
    if ratio := speed["speed_up"]:
        text += f", {_roughly(ratio)} times the pricer's speed" if ratio >= 1 else ", slower than the pricer"
    if speed["payback_prices"]:
        text += f"; pays back after {_roughly(speed['payback_prices'])} prices"
    return text


def _roughly(value: float) -> str:
    """A timing is good to two figures at best."""
    return f"{float(f'{value:.2g}'):,.12g}"
