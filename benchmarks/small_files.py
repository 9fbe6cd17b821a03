"""`model: auto` against scikit-learn's tuned GP, on 56 files of 50 to 400 rows."""

import warnings
from collections.abc import Callable, Iterator

import numpy as np
from scipy.stats import norm
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import RBF, ConstantKernel, Matern, WhiteKernel

from asymcli.fitting.fit import fit
from asymcli.fitting.settings import Recipe
from asymcli.labels.dataset import Dataset
from asymcli.maths.black import black
from asymcli.structure import Structure
from benchmarks.harness import SEED, number, publish, rmse

Ranges = dict[str, tuple[float, float]]


def _merton(strike, maturity, vol, intensity):
    jumps = np.arange(12)[:, None]
    chances = (
        np.exp(-intensity * maturity) * (intensity * maturity) ** jumps / np.cumprod(np.maximum(jumps, 1), 0)
    )
    forward = 100 * np.exp(0.1 * intensity * maturity) * 0.9**jumps
    return (
        chances * black(forward, strike + 0 * forward, np.sqrt(vol**2 * maturity + 0.02 * jumps), 1.0)
    ).sum(0)


def _vasicek(rate, speed, level, maturity):
    duration = (1 - np.exp(-speed * maturity)) / speed
    convexity = 1e-4 * ((maturity - duration) / speed**2 - duration**2 / (2 * speed)) / 2
    return 100 * np.exp(level * (duration - maturity) - duration * rate + convexity)


def _bachelier(gap, deviation):
    return gap * norm.cdf(gap / deviation) + deviation * norm.pdf(gap / deviation)


def _unit(count: int) -> Ranges:
    return {f"x{place}": (0.0, 1.0) for place in range(count)}


FAMILIES: dict[str, tuple[Ranges, Callable[..., np.ndarray]]] = {
    "put": (
        {"spot": (60, 140), "strike": (80, 120), "maturity": (0.1, 3), "vol": (0.1, 0.6), "rate": (0, 0.06)},
        lambda s, k, t, v, r: black(s, k * np.exp(-r * t), v * t**0.5, -1.0),
    ),
    "put with a ripple": (
        {"spot": (60, 140), "maturity": (0.1, 2), "vol": (0.1, 0.5)},
        lambda s, t, v: black(s, 100 + 0 * s, v * t**0.5, -1.0) + 0.4 * np.sin(s / 5),
    ),
    "short put": (
        {"spot": (80, 120), "maturity": (0.02, 0.5), "vol": (0.15, 0.4)},
        lambda s, t, v: black(s, 100 + 0 * s, v * t**0.5, -1.0),
    ),
    "Merton call": ({"strike": (70, 130), "maturity": (0.2, 2), "vol": (0.1, 0.3), "jumps": (0, 1)}, _merton),
    "exchange option": (
        {"a": (80, 120), "b": (80, 120), "rho": (-0.5, 0.9), "years": (0.2, 2)},
        lambda a, b, rho, t: black(a, b, np.sqrt((0.13 - 0.12 * rho) * t), 1.0),
    ),
    "call spread": (
        {"spot": (70, 130), "vol": (0.1, 0.4), "maturity": (0.05, 1)},
        lambda s, v, t: black(s, 95 + 0 * s, v * t**0.5, 1.0) - black(s, 105 + 0 * s, v * t**0.5, 1.0),
    ),
    "one-touch": (
        {"spot": (70, 119), "vol": (0.1, 0.5), "maturity": (0.1, 2)},
        lambda s, v, t: 2 * norm.cdf(np.log(s / 120) / (v * t**0.5)),
    ),
    "Vasicek bond": ({"r": (0, 0.08), "speed": (0.1, 1), "level": (0.01, 0.06), "years": (1, 30)}, _vasicek),
    "basket of six": (_unit(6), lambda *x: _bachelier(np.linspace(0.5, 1.5, 6) @ np.array(x) - 3, 0.4)),
    "smile": (
        {"k": (-0.6, 0.4), "t": (0.1, 2)},
        lambda k, t: np.sqrt(0.03 + 0.15 / t**0.4 * (np.hypot(k, 0.1) - 0.6 * k)),
    ),
    "seasonal forward": ({"t": (0, 6)}, lambda t: 30 + 5 * np.exp(-t / 5) * np.cos(2 * np.pi * t) + t),
    "capped payoff": ({"spot": (50, 150)}, lambda s: np.clip(s, 80, 125)),
    "Ishigami": (
        _unit(3),
        lambda a, b, c: np.sin(6 * a - 3) * (1 + (6 * c - 3) ** 4 / 10) + 7 * np.sin(6 * b) ** 2,
    ),
    "Runge": (_unit(2), lambda a, b: 1 / (1 + 25 * ((a - 0.5) ** 2 + (b - 0.4) ** 2))),
}
ROWS = (50, 120, 250, 400, 80)
NOISES = (0.02, 0.1, 0.3)  # as shares of the prices' spread


def scikit_learn(x: np.ndarray, y: np.ndarray, points: np.ndarray) -> list[np.ndarray]:
    """The predictions of Matérn 5/2, and of whichever of it and the squared exponential is likelier."""
    centre, scale, lengths = x.mean(axis=0), x.std(axis=0), np.ones(x.shape[1])
    fits = []
    for kernel in (Matern(lengths, (1e-2, 1e3), nu=2.5), RBF(lengths, (1e-2, 1e3))):
        whole = ConstantKernel(1.0, (1e-3, 1e6)) * kernel + WhiteKernel(1e-3, (1e-10, 10))
        process = GaussianProcessRegressor(whole, normalize_y=True, n_restarts_optimizer=1, random_state=0)
        with warnings.catch_warnings(action="ignore"):
            fits.append(process.fit((x - centre) / scale, y))
    likelier = max(fits, key=lambda each: each.log_marginal_likelihood_value_)
    return [each.predict((points - centre) / scale) for each in (fits[0], likelier)]


def files(seed: int) -> Iterator[tuple[str, float, Dataset, dict[str, np.ndarray], np.ndarray]]:
    """Each family's name, noise and rows, once exact and once noisy, with test points and their truth."""
    rng = np.random.default_rng(seed)
    for place, (name, is_noisy) in enumerate((name, is_noisy) for name in FAMILIES for is_noisy in (0, 1)):
        (ranges, price), turn = FAMILIES[name], place + seed - SEED
        count, noise = ROWS[turn % 5], is_noisy * NOISES[turn % 3]
        x, points = (
            rng.uniform(*np.transpose(list(ranges.values())), (n, len(ranges))).T for n in (count, 2000)
        )
        truth = price(*points)
        y = price(*x) + noise * truth.std() * rng.standard_normal(count)
        labels = Dataset(dict(zip(ranges, x, strict=True)), y, groups=np.arange(count))
        yield name, noise, labels, dict(zip(ranges, points, strict=True)), truth


def _compete(seed: int) -> list[list[object]]:
    rows = []
    for name, noise, labels, points, truth in files(seed):
        result = fit(labels, None, Structure(), Recipe())
        ours = rmse(result.surrogate.price(points, outside="extrapolate") - truth)
        x, at = (np.column_stack([*each.values()]) for each in (labels.inputs, points))
        ratios = [ours / rmse(theirs - truth) for theirs in scikit_learn(x, labels.price, at)]
        rows.append([name, len(labels), noise, result.choices[-1]["chosen"], ours, *ratios])
        print(rows[-1], flush=True)
    return rows


def main() -> None:
    rows = [row for seed in (SEED + 7, SEED + 8) for row in _compete(seed)]  # earlier seeds shaped the blend
    groups = {
        "all": rows,
        "exact": [row for row in rows if not row[2]],
        "noisy": [row for row in rows if row[2]],
        "noisy puts, and puts with a ripple": [
            r for r in rows if "ripple" in r[0] or ("put" in r[0] and r[2])
        ],
    }
    table = []
    for name, files in groups.items():
        ratios = np.transpose([row[-2:] for row in files])
        table.append([name, len(files), *(f"{number(np.median(x))}, {number(x.max())}" for x in ratios)])
    header = ["files", "count", "our RMSE over Matérn's: median, worst", "over the likelier kernel's"]
    publish("small-files", header, table)


if __name__ == "__main__":
    main()
