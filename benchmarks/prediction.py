"""The default Heston surrogate's speed, beside QuantLib, the processor's limit and other predictors.

With the argument `large`, only the table of large networks.
"""

import ctypes
import subprocess
import sys
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.csv
import torch
from threadpoolctl import threadpool_limits

import asymcli
from asymcli import threads
from asymcli.compiler.elementary import FORMULAS
from asymcli.compiler.machine_code import vector_width
from asymcli.core.names import Quantity
from asymcli.exports.contents import graph_of, quantities, traced_point
from asymcli.maths import ops
from asymcli.models.model import Model
from benchmarks import large_networks as large
from benchmarks import rivals
from benchmarks.harness import SCRATCH, best_seconds, command, publish, splits_of, train
from benchmarks.heston_pricer import random_points
from benchmarks.quantlib_heston import CONTOURS, QuantLibHeston, laguerre

MILLION = 10**6  # points, so that a batch's seconds are a point's microseconds

_CHAINS = """
typedef double vector __attribute__((vector_size(8 * WIDTH)));
vector kept[12];
void chains(int steps, double a) {
    vector x[12];
    for (int i = 0; i < 12; i++) x[i] = kept[i];
    while (steps--)
        for (int i = 0; i < 12; i++) x[i] = x[i] * a + a;
    for (int i = 0; i < 12; i++) kept[i] = x[i];
}
"""


def _in_torch(surrogate: asymcli.Surrogate, points: dict[str, np.ndarray]) -> np.ndarray:
    """The same features, network and formula as one would write them in eager torch."""
    core = surrogate.function.core
    layers = [
        (torch.tensor(w), torch.tensor(b[:, 0])) for w, b in zip(core.weights, core.biases, strict=True)
    ]
    results = []
    with torch.inference_mode():
        for block in threads.blocks(len(points["strike"]), 8192):
            point = {
                name: torch.from_numpy(column[block]) for name, column in points.items()
            } | surrogate.fixed
            features, terms = surrogate.function.shape.prepare(point)
            x = ops.stack(features).T
            for place, (weight, bias) in enumerate(layers):
                x = torch.nn.functional.linear(x.tanh_() if place else x, weight, bias)
            deviation = terms["deviation"] * x[:, 0].exp()
            d1 = torch.log(terms["asset"] / terms["cash"]) / deviation + deviation / 2
            results.append(
                terms["asset"] * torch.special.ndtr(d1) - terms["cash"] * torch.special.ndtr(d1 - deviation)
            )
    return torch.cat(results).numpy()


def _csv_of(points: dict[str, np.ndarray], copies: int) -> object:
    table, path = pa.table(points), SCRATCH / "points.csv"
    with pyarrow.csv.CSVWriter(path, table.schema) as writer:
        for _ in range(copies):
            writer.write(table)
    return path


def _quantlib_microseconds() -> tuple[float, str]:
    """`AnalyticHestonEngine` at 32 points, on the quickest of its contours."""
    points = random_points(100, seed=3)
    peers = {contour: QuantLibHeston(laguerre(32, contour)) for contour in CONTOURS}
    return min(
        (1e6 * peer.recalculation_seconds(points), name) for name, peer in peers.items() for _ in range(5)
    )


def _one_at_a_time(call: Callable[..., object], points: dict[str, np.ndarray]) -> float:
    """In microseconds, with keywords, at a new point each time."""
    rows = [{name: float(column[row]) for name, column in points.items()} for row in range(10_000)]
    return 1e6 * best_seconds(lambda: [call(**row) for row in rows], 9) / len(rows)


def _in_c(run: asymcli.Run, points: dict[str, np.ndarray]) -> float:
    """The microseconds of `heston_price`, called in a loop from another C file, so that it is not inlined."""
    source, loop = asymcli.export(run, SCRATCH / "heston.c"), SCRATCH / "loop.c"
    loop.write_text(
        '#include "heston.h"\nvoid loop(int count, const double *in, double *out) {'
        "for (int i = 0; i < count; i++) heston_price(in + i * HESTON_INPUTS, out + i); }"
    )
    library = SCRATCH / "heston.so"
    subprocess.run(["cc", "-O2", "-shared", "-fPIC", source, loop, "-o", library, "-lm"], check=True)
    call, prices = ctypes.CDLL(str(library)).loop, np.empty(100_000)
    rows = np.column_stack([*points.values(), np.ones(MILLION)])
    seconds = best_seconds(lambda: call(len(prices), rows.ctypes, prices.ctypes), 9)
    assert np.allclose(prices, asymcli.load(run).price(points)[: len(prices)], rtol=0, atol=1e-13)
    return 1e6 * seconds / len(prices)


def _peak_rate() -> float:
    """Fused multiply-adds a microsecond, on the widest vectors, in chains that never leave the registers."""
    library, steps = SCRATCH / "peak.so", 10**7
    flags = ["-O3", "-march=native", "-ffp-contract=fast", f"-DWIDTH={vector_width()}", "-shared", "-fPIC"]
    subprocess.run(["cc", *flags, "-x", "c", "-", "-o", library], input=_CHAINS, text=True, check=True)
    chains = ctypes.CDLL(str(library)).chains
    return steps * 12 * vector_width() / best_seconds(lambda: chains(steps, ctypes.c_double(0.5)), 9) / 1e6


def _multiplications(surrogate: asymcli.Surrogate, wanted: list[Quantity]) -> int:
    """For one point, those inside `exp`, `log` and `tanh` too. Sums, divisions and memory count as free."""
    model, inputs = surrogate.function, surrogate.accepted
    nodes = graph_of(inputs, quantities(model, traced_point(model, inputs), wanted)).expanded(FORMULAS).nodes
    return sum(node.data.size if node.op == "matmul" else node.rows * (node.op == "mul") for node in nodes)


def _beside(peer: float, own: float) -> str:
    """Both in microseconds."""
    return f"{1000 * own:,.0f} ns against {peer:.3g} µs: {peer / own:.{int(peer / own < 10)}f}×"


def _against_quantlib(run: asymcli.Run, points: dict[str, np.ndarray]) -> list[list[str]]:
    surrogate, (theirs, contour), peak = asymcli.load(run), _quantlib_microseconds(), _peak_rate()
    with threads.limited(1):
        ours, greeks = (
            best_seconds(partial(call, points), 9) for call in (surrogate.price, surrogate.greeks)
        )
    with threads.limited(2):
        on_two = best_seconds(partial(surrogate.price, points), 9)

    def from_limit(taken: float, inputs: Sequence[str]) -> str:
        count = _multiplications(surrogate, [Quantity(), *map(Quantity, inputs)])
        return f"{count:,} multiplications, {1000 * count / peak:.0f} ns: {taken * peak / count:.1f}× that"

    return [
        [f"a price in a batch, against QuantLib ({contour})", _beside(theirs, ours), "150×"],
        ["its arithmetic limit", from_limit(ours, ()), ""],
        ["the same on two threads", f"{1000 * on_two:.0f} ns: {ours / on_two:.2f}× more", "1.7×"],
        ["a price and its Greeks, against ten QuantLib prices", _beside(10 * theirs, greeks), "750×"],
        ["their arithmetic limit", from_limit(greeks, surrogate.greek_inputs), ""],
        ["one `price` call from Python", _beside(theirs, _one_at_a_time(surrogate.price, points)), "2×"],
        [
            "one `greeks` call, against ten prices",
            _beside(10 * theirs, _one_at_a_time(surrogate.greeks, points)),
            "",
        ],
        ["one call of the exported C, at `-O2`", _beside(theirs, _in_c(run, points)), "15×"],
    ]


def _against_predictors(run: asymcli.Run, points: dict[str, np.ndarray]) -> list[list[str]]:
    surrogate, splits = asymcli.load(run), splits_of(run)
    few = rivals.matrix(splits.test.take(slice(2000)))
    gps = {name: rivals.ON_LABELS[name](splits.train).predict for name in ("scikit-learn GP", "GPyTorch GP")}
    torch.set_num_threads(1)
    with threads.limited(1), threadpool_limits(1):
        assert np.allclose(_in_torch(surrogate, points), surrogate.price(points), rtol=0, atol=1e-12)
        ours = best_seconds(partial(surrogate.price, points), 9)
        eager = best_seconds(partial(_in_torch, surrogate, points))
        of_gps = {name: best_seconds(partial(gp, few), 2) * MILLION / len(few) for name, gp in gps.items()}
    return [
        *([f"a price, against the {name}", _beside(taken, ours), "100×"] for name, taken in of_gps.items()),
        ["a price, against the same network in eager torch", _beside(eager, ours), "2×"],
    ]


def _in_new_processes(run: asymcli.Run, points: dict[str, np.ndarray]) -> list[list[str]]:
    one = {name: float(column[0]) for name, column in points.items()}
    program = f"import asymcli; asymcli.load({str(run.path)!r}).price({one})"
    first = best_seconds(lambda: subprocess.run([sys.executable, "-c", program], check=True))
    million, ten_million = (
        command("predict", run.path, _csv_of(points, copies), "-o", SCRATCH / "prices.csv")
        for copies in (1, 10)
    )
    return [
        ["a new process that imports, loads, compiles and prices", f"{first:.2f} s", "0.6 s"],
        ["`predict`, a million CSV rows", str(million), "4 s"],
        ["`predict`, ten million", str(ten_million), "500 MB"],
    ]


def _large(title: str, model: Model, peak: float) -> list[str]:
    """The limit counts the matrices' multiplications alone. Torch has its best size of batch."""
    surrogate, count = asymcli.Surrogate(model), 2**16
    rows = np.random.default_rng(0).uniform(1.0, 2.0, (count, len(surrogate.inputs)))
    points, eager = dict(zip(surrogate.inputs, rows.T.copy(), strict=True)), large.in_torch(model)
    few = {name: column[:4] for name, column in points.items()}
    compiling = [best_seconds(partial(call, few), 1) for call in (surrogate.price, surrogate.greeks)]

    def by_torch(size: int) -> np.ndarray:
        with torch.inference_mode():
            return torch.cat([eager(block) for block in torch.from_numpy(rows).split(size)]).numpy()

    torch.set_num_threads(1)
    with threads.limited(1), threadpool_limits(1):
        assert np.allclose(by_torch(1024), surrogate.price(points), rtol=0, atol=1e-12)
        price, greeks = (
            1e6 * best_seconds(partial(call, points)) / count for call in (surrogate.price, surrogate.greeks)
        )
        theirs = 1e6 * min(best_seconds(partial(by_torch, size), 2) for size in (256, 1024, 4096)) / count
    graph = graph_of(surrogate.inputs, {"price": model.price(traced_point(model, surrogate.inputs))})
    limit = sum(node.data.size for node in graph.nodes if node.op == "matmul") / peak
    return [
        title,
        "{:.2f} s, {:.2f} s".format(*compiling),
        f"{price:.2f} µs",
        f"{limit / price:.0%}",
        f"{theirs:.2f} µs: {theirs / price:.1f}×",
        f"{greeks:.2f} µs",
    ]


def _large_networks() -> None:
    models = {
        "4 layers of 128, 28 inputs": large.dense(28, 128, 4),
        "3 networks of 3 gated blocks of 64, 28 inputs": large.gated(28, 64, 3, 3),
        "the same, 100 inputs": large.gated(100, 64, 3, 3),
    }
    header = [
        "network",
        "compiling the price, the Greeks",
        "a price",
        "of the limit",
        "eager torch",
        "with every Greek",
    ]
    peak = _peak_rate()
    publish("large-prediction", header, [_large(title, model, peak) for title, model in models.items()])


def main() -> None:
    _large_networks()
    if sys.argv[1:] == ["large"]:
        return
    run = train("heston")
    points = {name: column for name, column in random_points(MILLION, seed=2).items() if name != "spot"}
    parts = (_against_quantlib, _against_predictors, _in_new_processes)
    publish(
        "prediction", ["work", "measured", "target"], [row for part in parts for row in part(run, points)]
    )


if __name__ == "__main__":
    main()
