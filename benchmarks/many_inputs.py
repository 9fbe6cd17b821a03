"""Default fits of 10 to 100 inputs beside a tuned wide MLP and a GP, on equal labels and in equal time.

No default but the prior under heavy noise saw these problems.
`python -m benchmarks.many_inputs [SHARE] [NAME ...]` gives the large network that share of its usual work,
and runs only the problems whose names contain a NAME.
"""

import sys
from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import numpy as np
import torch
from scipy.stats import qmc
from torch.special import ndtr

from asymcli.core.box import Box
from asymcli.core.noise import Noise
from asymcli.fitting.fit import fit
from asymcli.fitting.settings import Recipe
from asymcli.labels.dataset import Dataset
from asymcli.structure import Structure
from benchmarks import rivals
from benchmarks.harness import SEED, number, publish, rmse

NODES, WEIGHTS = map(torch.tensor, np.polynomial.hermite_e.hermegauss(24))
WEIGHTS = WEIGHTS / WEIGHTS.sum()
_GP_LABELS = 8192


def _black(forward, strike, deviation):
    d1 = torch.log(forward / strike) / deviation + deviation / 2
    return forward * ndtr(d1) - strike * ndtr(d1 - deviation)


def _bachelier(gap, deviation):
    return gap * ndtr(gap / deviation) + deviation * torch.exp(-((gap / deviation) ** 2) / 2) / np.sqrt(
        2 * np.pi
    )


def geometric_basket(spot, vol, loading, maturity):
    """A call on the geometric mean of stocks that share one factor."""
    variance = ((vol * loading).mean(0) ** 2 + (vol**2 * (1 - loading**2)).mean(0) / len(vol)) * maturity[0]
    forward = torch.exp(spot.log().mean(0) - (vol**2).mean(0) * maturity[0] / 2 + variance / 2)
    return _black(forward, 100.0, variance.sqrt())


def swaption(zero, vol, decay, strike):
    """Two years into ten, on a curve of zero rates, with a normal vol for each forward rate."""
    years = torch.arange(2.0, 13.0)[:, None]
    bonds = torch.exp(-zero * years)
    annuity, loads = bonds[1:].sum(0), bonds[1:] * vol
    correlation = torch.exp(-decay * (years[1:] - years[1:].T).abs()[..., None])
    deviation = torch.sqrt(2 * (loads[:, None] * loads * correlation).sum((0, 1))) / annuity
    return 100 * annuity * _bachelier((bonds[0] - bonds[-1]) / annuity - strike[0], deviation)


def two_regimes(spot, maturity, rate, chance, vol, drift, barrier, strike):
    """A down-and-out call whose vol and drift take one of two pairs of values."""
    growth, deviation = torch.exp((rate + drift) * maturity), vol * maturity.sqrt()
    mirrored = (barrier / spot) ** (2 * (rate + drift) / vol**2 - 1)
    calls = _black(spot * growth, strike, deviation) - mirrored * _black(
        barrier**2 / spot * growth, strike, deviation
    )
    return (torch.exp(-rate * maturity) * (chance * calls[:1] + (1 - chance) * calls[1:]))[0]


def cliquet(vol, cap, floor, least):
    """Twelve capped and floored quarterly returns, whose sum is taken to be normal and has a floor."""
    returns = torch.exp(vol[..., None] / 2 * NODES - vol[..., None] ** 2 / 8) - 1
    clipped = floor[..., None] + (cap - floor)[..., None] * torch.sigmoid(
        4 * returns / (cap - floor)[..., None]
    )
    mean = clipped @ WEIGHTS
    deviation = (clipped**2 @ WEIGHTS - mean**2).sum(0).sqrt()
    return 100 * (least[0] + _bachelier(mean.sum(0) - least[0], deviation))


def tranche(hazard, loading, shocks=None):
    """The loss from 3% to 10% of fifty names under one Gaussian factor; normal, given that factor."""
    factor, weights = (NODES, WEIGHTS) if shocks is None else (shocks[0], 1 / shocks.shape[-1])
    level, loading = torch.special.ndtri(-torch.expm1(-5 * hazard))[..., None], loading[..., None]
    chance = ndtr((level - loading * factor) / (1 - loading**2).sqrt())
    mean, deviation = 0.6 * chance.mean(0), 0.6 * ((chance * (1 - chance)).mean(0) / 50 + 1e-8).sqrt()
    return (
        100
        / 0.07
        * ((_bachelier(mean - 0.03, deviation) - _bachelier(mean - 0.1, deviation)) * weights).sum(-1)
    )


def best_of(spot, vol, maturity, shocks=None):
    """A call on the best of eight independent stocks."""
    deviation = (vol * maturity.sqrt())[..., None]
    centre = spot.log()[..., None] - deviation**2 / 2
    if shocks is not None:
        return (torch.exp(centre + deviation * shocks[:8]).amax(0) - 120).clamp(min=0).mean(-1)
    nodes, weights = map(torch.tensor, np.polynomial.legendre.leggauss(96))
    logs = np.log(120) + 1.5 * (nodes + 1)
    return (1 - ndtr((logs - centre) / deviation).prod(0)) @ (1.5 * weights * logs.exp())


def asian(spot, vol, rate, strike, shocks=None):
    """A call on the geometric mean of twelve monthly fixings, with a vol for each month."""
    shares = torch.arange(12.0, 0.0, -1.0)[:, None] / 12
    centre, loads = spot[0].log() + (shares * (rate - vol**2 / 2) / 12).sum(0), shares * vol / np.sqrt(12)
    if shocks is not None:
        return (
            (torch.exp(centre[:, None] + (loads[..., None] * shocks).sum(0)) - strike.T).clamp(min=0).mean(-1)
        )
    variance = (loads**2).sum(0)
    return _black(torch.exp(centre + variance / 2), strike[0], variance.sqrt())


class Problem(NamedTuple):
    price: Callable[..., torch.Tensor]  # each argument has a row for each of its inputs
    inputs: list[tuple[int, float, float]]  # for each argument: how many, and their range
    labels: int
    has_derivatives: bool
    paths: int = 0  # for each label; none for exact ones


_BARRIER = [
    (1, 85, 140),
    (1, 0.1, 3),
    (1, 0, 0.06),
    (1, 0, 1),
    (2, 0.1, 0.5),
    (2, -0.04, 0),
    (1, 60, 84),
    (1, 85, 120),
]
PROBLEMS = {
    "barrier": Problem(two_regimes, _BARRIER, 8192, False),
    "cliquet": Problem(
        cliquet, [(12, 0.1, 0.5), (1, 0.02, 0.1), (1, -0.1, -0.01), (1, -0.1, 0.15)], 4096, True
    ),
    "swaption": Problem(
        swaption, [(11, 0.01, 0.05), (10, 0.004, 0.012), (1, 0.02, 0.3), (1, 0.02, 0.04)], 8192, False
    ),
    "basket": Problem(
        geometric_basket, [(20, 60, 150), (20, 0.1, 0.5), (20, 0.2, 0.9), (1, 0.1, 3)], 8192, True
    ),
    "Asian": Problem(asian, [(1, 70, 130), (12, 0.1, 0.6), (1, 0, 0.06), (1, 90, 110)], 8192, False, 256),
    "best-of": Problem(best_of, [(8, 70, 130), (8, 0.1, 0.5), (1, 0.25, 2)], 65536, False, 64),
    "best-of, with derivatives": Problem(
        best_of, [(8, 70, 130), (8, 0.1, 0.5), (1, 0.25, 2)], 16384, True, 64
    ),
    "tranche": Problem(tranche, [(50, 0.002, 0.04), (50, 0.2, 0.8)], 16384, True, 32),
}


def _labelled(problem: Problem, box: Box, unit: np.ndarray, paths: int) -> Dataset:
    low, high = np.transpose(list(box.sampled.values()))
    x, prices = torch.tensor((low + (high - low) * unit).T, requires_grad=True), []
    for part in x.split(2048, dim=1):
        shocks = [torch.randn(12, part.shape[1], paths, dtype=torch.float64)] if paths else []
        price = problem.price(*part.split([count for count, *_ in problem.inputs]), *shocks)
        price.sum().backward()
        prices.append(price.detach())
    inputs, slopes = (
        dict(zip(box.sampled, each.detach().contiguous().numpy(), strict=True)) for each in (x, x.grad)
    )
    noise = Noise.declared(None, simulated=bool(paths))
    return Dataset(inputs, torch.cat(prices).numpy(), slopes if problem.has_derivatives else {}, noise=noise)


@cache
def labelled(name: str) -> tuple[Dataset, Box, Dataset]:
    """A problem's labels, its box, and exact test prices."""
    torch.manual_seed(SEED)
    problem = PROBLEMS[name]
    ranges = [(low, high) for count, low, high in problem.inputs for _ in range(count)]
    box = Box({f"x{place}": ends for place, ends in enumerate(ranges)})
    labels = _labelled(problem, box, qmc.Sobol(len(ranges), seed=SEED).random(problem.labels), problem.paths)
    return labels, box, _labelled(problem, box, np.random.default_rng(SEED).random((4096, len(ranges))), 0)


def _compete(name: str, problem: Problem, share: float) -> list:
    labels, box, test = labelled(name)
    started = rivals.clock()
    result = fit(labels, box, Structure(), Recipe(seed=SEED, growth=share))
    seconds = rivals.clock() - started
    ours = rmse(result.surrogate.function.price(test.inputs) - test.price)
    peers = {"MLP": rivals.wide_mlp(labels, seconds)}
    if len(labels) <= _GP_LABELS and not problem.has_derivatives:
        peers["GP"] = rivals.gpytorch_gp(labels)
    theirs = {key: rmse(peer.predict(rivals.matrix(test)) - test.price) for key, peer in peers.items()}
    kind = f"{problem.paths} paths" if problem.paths else "exact"
    row = [name, len(box.sampled), f"{len(labels):,}, {kind}" + ", derivatives" * problem.has_derivatives]
    row += [result.choices[-1]["chosen"], f"{seconds:.0f}", ours, theirs["MLP"], theirs.get("GP", "")]
    print(row, result.choices[-1]["options"], flush=True)
    return [*row, ours / min(theirs.values())]


def main(share: str = "1", *names: str) -> None:
    chosen = {key: each for key, each in PROBLEMS.items() if not names or any(name in key for name in names)}
    rows = [_compete(key, problem, float(share)) for key, problem in chosen.items()]
    for kind, is_noisy in (("exact", False), ("noisy", True)):
        if ratios := [row[-1] for row in rows if row[0] in chosen and bool(chosen[row[0]].paths) == is_noisy]:
            rows.append([f"**median, {kind}**", *[""] * 7, f"**{number(float(np.median(ratios)))}**"])
    header = ["problem", "inputs", "labels", "chosen", "seconds", "RMSE", "MLP", "GP", "over the best peer's"]
    publish("many-inputs", header, rows)


if __name__ == "__main__":
    main(*sys.argv[1:])
