"""What a validation shows and no more, in the same words for the terminal and the report."""

from collections.abc import Iterator

from asymcli.core.metrics import Metrics, ReferenceNoise
from asymcli.core.wording import number


def shown(metrics: Metrics) -> Iterator[str]:
    """The claims of a PASS. No sample proves a maximum, so none of them is a bound."""
    if not metrics["passed"] or not (share := metrics.get("may_miss")):
        return
    chance, noise = f"{100 * share:.2g}%", ", beyond its noise" * bool(metrics["noise"])
    crossed = metrics.get("cross_validation")
    if not any(line["name"].endswith("max") for line in metrics["verdict"]):
        yield f"The limits hold on a sample, which may miss a fault in {chance} of the domain."
        return
    yield f"No price that the run saw inside the domain is off by more than the limit{noise}."
    if search := metrics.get("search"):
        yield f"A search for the worst point found none either, in {search['points']:,} prices."
    elif crossed:
        yield "With no pricer to search with, other fits to the rows suggest no larger error between them."
    source = "Rows that a fit had not seen" if crossed else f"{metrics['points']:,} {metrics['tested_on']}"
    where = "the domain" if metrics["edges"] else "points like them"
    yield f"{source} show, at 95% confidence, that under {chance} of {where} is over the limit."


def own_error_text(noise: ReferenceNoise) -> str:
    """The surrogate's own error, against a reference that is a simulation."""
    own, theirs = number(noise["net_rmse"], 2), number(noise["rmse"], 2)
    if noise["shared"]:
        return f"The surrogate's own RMSE is about {own}, with the error of {theirs} that all labels share."
    ends = noise.get("net_rmse_interval")
    interval = f" (95% interval {number(ends[0], 2)} to {number(ends[1], 2)})" if ends else ""
    return f"The surrogate's own RMSE is {own}{interval}. The test prices have a noise of {theirs}."
