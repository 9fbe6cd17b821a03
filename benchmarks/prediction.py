"""The default Heston surrogate's speed, beside QuantLib at the same accuracy and other predictors."""

import subprocess
import sys

import numpy as np
import pyarrow as pa
import pyarrow.csv
import torch
from threadpoolctl import threadpool_limits

import asymcli
from asymcli import threads
from asymcli.maths import ops
from benchmarks import rivals
from benchmarks.harness import SCRATCH, best_seconds, command, material_of, publish, train
from benchmarks.heston_pricer import microseconds, quickest_quantlib, random_points

MILLION = 10**6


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


def main() -> None:
    run = train("heston")
    surrogate, material = asymcli.load(run), material_of(run)
    points = {name: column for name, column in random_points(MILLION, seed=2).items() if name != "spot"}
    checked = material.test.take(slice(2000))
    at = checked.inputs | {"spot": np.ones(len(checked))}
    engine, quantlib = quickest_quantlib(at, checked.price, np.abs(surrogate.price(at) - checked.price).max())
    theirs = microseconds(quantlib.calls, random_points(20_000, seed=3))
    few = rivals.matrix(checked)
    gps = {
        name: rivals.ON_LABELS[name](material.train).predict for name in ("scikit-learn GP", "GPyTorch GP")
    }

    torch.set_num_threads(1)
    with threads.limited(1), threadpool_limits(1):
        ours, greeks = (
            best_seconds(lambda call=call: call(points), 9) for call in (surrogate.price, surrogate.greeks)
        )
        assert np.allclose(_in_torch(surrogate, points), surrogate.price(points), rtol=0, atol=1e-12)
        eager = best_seconds(lambda: _in_torch(surrogate, points))
        of_gps = {
            name: best_seconds(lambda gp=gp: gp(few), 2) * MILLION / len(few) for name, gp in gps.items()
        }
    with threads.limited(2):
        on_two = best_seconds(lambda: surrogate.price(points), 9)
    one = {name: float(column[0]) for name, column in points.items()}
    single = best_seconds(lambda: [surrogate.price(**one) for _ in range(1000)], 9) * 1000
    loading = best_seconds(
        lambda: subprocess.run(
            [sys.executable, "-c", f"import asymcli; asymcli.load({str(run.path)!r})"], check=True
        )
    )
    million, ten_million = (
        command("predict", run.path, _csv_of(points, copies), "-o", SCRATCH / "prices.csv")
        for copies in (1, 10)
    )

    def beside(peer: float, own: float) -> str:
        return f"{1000 * own:.0f} ns against {peer:.3g} µs: {peer / own:.{int(peer / own < 10)}f}×"

    rows = [
        [f"a price, one thread, against QuantLib's {engine}", beside(theirs, ours), "40×"],
        ["the same on two threads", f"{1000 * on_two:.0f} ns: {ours / on_two:.2f}× more", "1.7×"],
        ["a price and nine Greeks, against ten QuantLib prices", beside(10 * theirs, greeks), "200×"],
        *([f"a price, against the {name}", beside(taken, ours), "100×"] for name, taken in of_gps.items()),
        ["a price, against the same network in eager torch", beside(eager, ours), "2×"],
        ["one price a call, guard included", f"{single:.0f} µs", "25 µs"],
        ["a new process that imports and loads", f"{loading:.2f} s", "0.3 s"],
        ["`predict`, a million CSV rows", str(million), "4 s"],
        ["`predict`, ten million", str(ten_million), "500 MB"],
    ]
    publish("prediction", ["work", "measured", "target"], rows)


if __name__ == "__main__":
    main()
