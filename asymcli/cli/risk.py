"""`risk` and `exposure`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from rich.text import Text
from typer import Argument, Exit, Option

import asymcli
from asymcli.cli import options
from asymcli.cli.terminal import out, plain, print_json
from asymcli.core.wording import duration, number, percent

if TYPE_CHECKING:
    from asymcli.book.exposure.result import Exposure
    from asymcli.book.risk import Risk

Full = Annotated[bool, Option("--full", help="Revalue everything with the slow pricer.")]


def risk(
    book: Annotated[
        str, Argument(metavar="BOOK", help="A YAML file that names the pricer, trades, scenarios and shocks.")
    ],
    overrides: options.Overrides = None,
    full: Full = False,
    jobs: options.Jobs = None,
    scheduler: options.Scheduler = None,
    no_cache: options.NoCache = False,
    runs_dir: options.RunsDir = None,
    as_json: options.AsJson = False,
) -> None:
    """A book's exact VaR and expected shortfall, from few calls of its pricer."""
    result = asymcli.risk(
        book,
        overrides or (),
        full=full,
        runs_dir=runs_dir,
        jobs=jobs,
        scheduler=scheduler,
        cache=not no_cache,
    )
    _show(result, _risk_lines(result), as_json)


def exposure(
    book: Annotated[
        str, Argument(metavar="BOOK", help="A YAML file that names the pricer, trades, paths and factors.")
    ],
    overrides: options.Overrides = None,
    full: Full = False,
    cube: Annotated[
        Path | None, Option("--cube", metavar="FILE", help="Write every value, as in ORE's rawcube.csv.")
    ] = None,
    jobs: options.Jobs = None,
    scheduler: options.Scheduler = None,
    no_cache: options.NoCache = False,
    runs_dir: options.RunsDir = None,
    as_json: options.AsJson = False,
) -> None:
    """EE, ENE, PFE and CVA of each netting set on your paths, from few calls of the pricer."""
    result = asymcli.exposure(
        book,
        overrides or (),
        full=full,
        cube=cube,
        runs_dir=runs_dir,
        jobs=jobs,
        scheduler=scheduler,
        cache=not no_cache,
    )
    _show(result, _exposure_lines(result), as_json)


def _risk_lines(result: "Risk") -> dict[str, str]:
    level, checked = f"{100 * result.confidence:g}%", result.checked
    lines = {
        f"VaR, {level}": number(result.var, 4),
        f"Shortfall, {level}": number(result.es, 4),
        "Value today": f"{number(result.value, 4)}, in {len(result.trades):,} trades",
        "Check": f"rank correlation {number(checked['spearman'], 6)}, KS distance {number(checked['ks'])}",
        "History": result.scenarios.origin,
    }
    return lines if checked["scenarios"] else lines | {"Check": ""}


def _exposure_lines(result: "Exposure") -> dict[str, str]:
    lines = {}
    for name, each in result.sets.items():
        ee, ene, pfe = (number(curve.max(), 4) for curve in (each.ee, each.ene, each.pfe))
        text = f"peak EE {ee}, ENE {ene}, {100 * result.confidence:g}% PFE {pfe}"
        if each.cva_interval:
            low, high = (number(end, 5) for end in each.cva_interval)
            text += f"; CVA {number(each.cva, 5)}" + f" ({low} to {high})" * (low != high)
        lines[f"Set {name}"] = text
    return lines


def _show(result: "Risk | Exposure", own_lines: dict[str, str], as_json: bool) -> None:
    if as_json:
        print_json(result.as_json())
    else:
        word, colour = ("PASSED", "green") if result.passed else ("FAILED", "red")
        out.print(Text.assemble((word, f"bold {colour}"), plain(f"  {result.verdict()}\n")), soft_wrap=True)
        share = percent(result.pricer_calls / (result.full_calls or 1))
        calls = f"{result.pricer_calls:,} of {result.full_calls:,} ({share})"
        lines = {
            **own_lines,
            "Pricer calls": calls + f", and {result.cached:,} prices from the cache" * bool(result.cached),
            **result.reading.lines(),
            "Time": duration(result.seconds),
            "Report": str(result.report_path),
        }
        text = "\n".join(f"{name + ':':<18} {line}" for name, line in lines.items() if line)
        out.print(plain(text), soft_wrap=True)
    if not result.passed:
        raise Exit(1)
