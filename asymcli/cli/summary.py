"""A validation in one screen: the verdict, the errors, and what else a reader must know."""

import shlex
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from rich.table import Table
from rich.text import Text

from asymcli.cli.terminal import error_size, out, plain, print_table, table
from asymcli.core.names import Quantity
from asymcli.core.wording import duration, percent
from asymcli.report.claims import own_error_text, shown
from asymcli.runs import Evaluation

Metrics = Mapping[str, Any]

_VERDICTS = {
    True: ("PASSED", "green", "every limit of the tolerance is met"),
    False: ("FAILED", "red", "the tolerance is missed"),
    None: ("DONE", "blue", "no tolerance was set, so there is no verdict"),
}
_REGIONS = {"inside": "in the training box", "tails": "in the tails", "outside": "outside the domain"}
_GREEKS_SHOWN = 10


def print_summary(result: Evaluation) -> None:
    word, colour, meaning = _VERDICTS[result.passed]
    out.print(Text.assemble((word, f"bold {colour}"), ": ", meaning))
    outputs = result.metrics.get("outputs") or {}
    for name, metrics in outputs.items():
        out.print(plain(f"\nOutput {name}", "bold"))
        _print_errors(metrics)
    if not outputs:
        _print_errors(result.metrics)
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
    for line in metrics["verdict"]:
        out.print(_limit(line), soft_wrap=not out.is_terminal)
    for note in (*metrics["notes"], *metrics["caveats"]):
        out.print(Text.assemble(("  note   ", "yellow"), plain(note)), soft_wrap=not out.is_terminal)
    if diagnosis := metrics.get("diagnosis"):
        for label, text in _diagnosis(diagnosis):
            out.print(
                Text.assemble((f"  {label:7}", "cyan"), plain(text)),
                soft_wrap=label == "try" or not out.is_terminal,
            )
    out.print()
    if noise := metrics["noise"]:
        out.print(plain(own_error_text(noise), "bold"), soft_wrap=not out.is_terminal)
    out.print(plain(f"Absolute error on {metrics['points']:,} {metrics['tested_on']}", "bold"))
    print_table(_errors(metrics))


def _limit(line: Metrics) -> Text:
    measured, limit = line["measured"], line["limit"]
    mark = ("  met    ", "green") if line["passed"] else ("  missed ", "bold red")
    if measured is None:
        return Text.assemble(mark, plain(f"{line['name']}: {line['where']}"))
    size = f"{measured:,}" if isinstance(measured, int) else f"{measured:.3g}"
    return Text.assemble(
        mark, plain(f"{line['name']} is {size}, limit {limit:g}"), (f" ({line['where']})", "dim")
    )


def _diagnosis(diagnosis: Metrics) -> Iterator[tuple[str, str]]:
    yield "cause", f"{diagnosis['cause']}. {diagnosis['why']}"
    yield "where", diagnosis["where"]
    if diagnosis["try"]:
        yield "try", shlex.join(diagnosis["try"])


def _errors(metrics: Metrics) -> Table:
    narrow = out.is_terminal and out.width < 68
    names = ("rmse", "max") if narrow else ("mean", "rmse", "p99", "max")
    rows = table("", *names)

    def add(label: str, statistics: Metrics | None, style: str = "") -> None:
        if statistics:
            rows.add_row(plain(label), *(error_size(statistics[name]) for name in names), style=style)

    add("price", metrics["price"], "bold")
    if list(metrics["regions"]) != ["inside"]:
        for region, scored in metrics["regions"].items():
            add(f"  {scored['points']:,} {_REGIONS[region]}", scored["price"])
    add("  faces and corners", metrics["edges"] and metrics["edges"]["price"])
    add("  levels and dates", metrics.get("landmarks") and metrics["landmarks"]["price"])
    add("  search for the worst", metrics.get("search") and metrics["search"]["price"])
    add("  rows left out in turn", metrics.get("cross_validation") and metrics["cross_validation"]["price"])
    add("  tails", metrics["tails"] and metrics["tails"]["price"])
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
    if metrics["pricer_calls"]:
        yield "Pricer", f"{metrics['pricer_calls']:,} calls in all"
    if earlier := metrics.get("from"):
        yield "From", f"{earlier['run']}: its weights and {earlier['labels']:,} of its labels"
    if adaptive := metrics.get("adaptive"):
        yield "Rounds", ", ".join(f"{each['labels']:,}" for each in adaptive["rounds"]) + " labels"
    for place, sentence in enumerate(shown(metrics)):
        yield "" if place else "Shown", sentence
    if (share := metrics.get("served_share", 1.0)) < 1.0:
        yield "Served", f"{percent(share)} of the {'box' if metrics['edges'] else 'test rows'}"
    if "evaluation" not in metrics:
        yield "Stopped", metrics["stopped"]
    yield (
        "Time",
        ", ".join(f"{step} {duration(spent)}" for step, spent in metrics["seconds"].items() if spent),
    )
    if probing := metrics.get("probing"):
        source = f"{probing['calls']:,} calls" if probing["calls"] else "no calls"
        yield "Probed", f"{source}: {_found(probing['structure'])}"
    yield "Speed", _speed(metrics["speed"])
    if violations := metrics["violations"]:
        broken = [check["check"] for check in violations["checks"] if check["count"]]
        some = ", ".join(broken[:3]) + (f" and {len(broken) - 3} more" if broken[3:] else "")
        found = (
            f"{'at least ' * violations['sampled']}{violations['count']:,} of {violations['points']:,} points"
        )
        yield "Violations", f"{found}: {some}" if broken else "none found"


def _found(structure: Metrics) -> str:
    found = [
        f"{key} of {name} at {', '.join(each if isinstance(each, str) else f'{each:.6g}' for each in values)}"
        for key in ("levels", "dates")
        for name, values in structure.get(key, {}).items()
    ]
    if groups := structure.get("exchangeable"):
        found.append(f"{len(groups)} exchangeable stocks, the first being {', '.join(groups[0])}")
    for name, rounding in structure.get("rounding", {}).items():
        found.append(f"{name} in whole steps of 1/{rounding['per_unit']:g}")
    if unused := structure.get("unused"):
        found.append(f"no effect of {', '.join(unused)}")
    return "; ".join(found) or "no levels or dates"


def _speed(speed: Metrics) -> str:
    text = f"{duration(speed['surrogate_seconds'])} a price"
    if ratio := speed["speed_up"]:
        text += f", {_roughly(ratio)} times the pricer's speed" if ratio >= 1 else ", slower than the pricer"
    if speed["payback_prices"]:
        text += f"; pays back after {_roughly(speed['payback_prices'])} prices"
    return text


def _roughly(value: float) -> str:
    """A timing is good to two figures at best."""
    return f"{float(f'{value:.2g}'):,.12g}"
