import os
import pickle
import signal
import subprocess
import sys
import textwrap
from pathlib import Path

import numpy as np
import pytest
from scipy import integrate, stats

from asymcli.core.box import Box
from asymcli.core.errors import InputError, PricerError
from asymcli.labels.declarations import check_slopes
from asymcli.labels.labelling import Labeller
from asymcli.pricers.user.pricer import PythonPricer
from asymcli.system.parallel import Workers

BOX = Box({"x": (1.0, 2.0)}, {"y": 3.0})
POINTS = {"x": np.array([1.0, 1.75, 1.25]), "y": np.full(3, 3.0)}
COUNTING = """
import os
def f(x, y):
    with open("calls", "a") as file:
        file.write(f"{x}\\n")
    if os.path.exists("broken") and len(open("calls").readlines()) > 60:
        os._exit(7)
    return x * y
"""


@pytest.fixture
def pricer_of(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def make(source, **settings):
        Path("mine.py").write_text(textwrap.dedent(source))
        return PythonPricer(**{"function": f"{tmp_path / 'mine.py'}:f"} | settings)

    return make


def label(pricer, samples=8, derivatives=(), jobs=1):
    return Labeller(pricer, BOX, Workers(jobs), Path("cache")).training(samples, "uniform", 0, derivatives)


def calls():
    count = len(Path("calls").read_text().splitlines())
    Path("calls").write_text("")
    return count


@pytest.mark.parametrize("vectorized", [False, True])
def test_it_is_called_in_another_process_with_keywords_and_args(pricer_of, vectorized, capfd):
    source = f"""
        import os, numpy
        print("loading")
        def f(*, y, x, scale):
            assert type(x) is {"numpy.ndarray" if vectorized else "float"} and os.getpid() != {os.getpid()}
            os.write(1, b"chatter")
            return scale * x * y
    """
    pricer = pricer_of(source, vectorized=vectorized, args={"scale": 2})
    labels = label(pricer, 100, jobs=2)
    assert np.array_equal(labels.price, 6 * labels.inputs["x"])
    assert (labels.derivatives, labels.noise.state) == ({}, "unknown")
    printed = capfd.readouterr()
    assert printed.out == "" and "loading" in printed.err and "chatter" in printed.err


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("return 1 / 0", r"raised ZeroDivisionError: .* \(mine.py, line 4\)"),
        ("return float('nan')", "returned price = nan"),
        ("return None", "returned price = None, which is not a real number"),
        ("return 1j", "not a real number"),
        ("return x, y", r"returned price of shape \(2,\); expected one number"),
        ("return {'value': x}", "no 'price'"),
        ("return {'price': x, 'd_z': 1}", "'d_z', which is the derivative in none of its inputs"),
        ("return {'price': x, 'd_x': 1}", r"but \['price'\] at other points"),
        ("sys.exit(0)", r"called sys.exit\(0\)"),
        ("os._exit(0)", r"ended its process \(exit status 0\)"),
        ("os.kill(os.getpid(), 9)", r"ended its process \(Killed"),
    ],
)
def test_a_failure_names_the_inputs(pricer_of, fault, message):
    source = f"import os, sys\ndef f(x, y):\n    if x > 1.5:\n        {fault}\n    return x"
    pricer = pricer_of(source, retries=0)
    with pytest.raises(PricerError, match=message) as raised:
        pricer.price(POINTS)
    assert "x=1.75, y=3.0" in str(raised.value) and raised.value.exit_status == 3


def test_a_hang_is_ended_even_if_it_holds_the_interpreter_lock(pricer_of):
    pricer = pricer_of("def f(x, y):\n    return sum(range(10**12)) if x == 1 else x", timeout=0.3, retries=0)
    with pytest.raises(PricerError, match=r"timed out.*\nInputs: x=1.0, y=3.0"):
        pricer.price(POINTS)


@pytest.mark.parametrize(
    ("result", "message"),
    [
        ("x.sum()", r"shape \(\); expected shape \(3,\)\nInputs: a batch with x in \[1, 1.75\]"),
        ("x[:, None]", r"shape \(3, 1\)"),
        ("np.where(x > 1.5, np.inf, x)", "price = inf\nInputs: x=1.75, y=3.0"),
        ("np.ma.masked_greater(x, 1.5)", "price = nan\nInputs: x=1.75, y=3.0"),
    ],
)
def test_a_vectorized_result_is_checked(pricer_of, result, message):
    with pytest.raises(PricerError, match=message):
        pricer_of(f"import numpy as np\ndef f(x, y): return {result}", vectorized=True, retries=0).price(
            POINTS
        )


def test_a_function_that_cannot_be_loaded_is_named(pricer_of):
    with pytest.raises(InputError, match="no function named 'f'"):
        pricer_of("g = 1").price(POINTS)
    with pytest.raises(PricerError, match=r"SyntaxError.*line 1"):
        pricer_of("def f(:").price(POINTS)


def test_mistakes_are_found_without_running_the_file(pricer_of):
    source = "open('ran', 'w')"
    pricer = pricer_of(source, args={"x": 1}, bump={"x": 0.5, "z": 0.1}, depends_on=["absent.csv"])
    keys = [problem.partition(":")[0] for problem in pricer.problems(BOX)]
    assert keys == ["pricer.args.x", "pricer.bump.x", "pricer.bump.z", "pricer.depends_on"]
    assert list(pricer_of(source, function="mine:f").source_hashes()) == [str(Path.cwd() / "mine.py")]
    assert not Path("ran").exists()


def test_labels_paid_for_before_a_crash_are_kept(pricer_of):
    pricer = pricer_of(COUNTING)
    Path("broken").touch()
    with pytest.raises(PricerError, match="Labels kept in the cache"):
        label(pricer, 100)
    Path("broken").unlink()
    assert calls() == 61 + 2
    labels = label(pricer_of(COUNTING, timeout=60), 100)
    assert 40 + 8 <= calls() <= 48 + 8  # eight check the cache
    assert np.array_equal(labels.price, 3 * labels.inputs["x"])


def test_own_derivatives_come_unasked_and_differences_only_when_asked(pricer_of):
    own = label(
        pricer_of("def f(x, y): return {'price': x * y, 'd_x': 42, 'd_y': x, 'std': 0.5, 'note': ''}")
    )
    assert {name: column.tolist() for name, column in own.derivatives.items()} == {"x": [42] * 8}
    assert own.noise.present and own.std.tolist() == [0.5] * 8

    pricer = pricer_of(COUNTING)
    assert label(pricer, derivatives=["x"]).derivatives["x"] == pytest.approx(3, rel=1e-9)
    assert calls() == 3 * 8 + 20  # twenty find the step
    assert label(pricer).derivatives == {} and calls() <= 4  # to check the cache


@pytest.mark.parametrize("function", ["mine.py:f", "mine:f"])
def test_an_edit_to_any_of_its_files_gets_new_labels(pricer_of, function):
    source = "from lib.a import A\nB = float(open('b.txt').read())\ndef f(x, y): return A + B + 100"
    pricer = pricer_of(source, function=function, depends_on=["b.txt"])
    Path("lib").mkdir()
    for name, text in {"lib/a.py": "from deep import A", "deep.py": "A = 1", "b.txt": "10"}.items():
        Path(name).write_text(text)
    assert label(pricer).price[0] == 111
    for name, text, price in [
        ("deep.py", "A = 2", 112),
        ("b.txt", "20", 122),
        ("mine.py", source + "0", 1022),
    ]:
        Path(name).write_text(text)
        assert label(pricer).price[0] == price


def test_an_edit_to_a_module_found_only_at_run_time_gets_new_labels(pricer_of):
    source = "import sys\nsys.path.append('far')\ndef f(x, y):\n    import away\n    return away.K"
    Path("far").mkdir()
    for value in (1, 2):
        Path("far/away.py").write_text(f"K = {value}")
        assert label(pricer_of(source)).price.tolist() == [value] * 8


def test_a_large_package_is_followed(pricer_of):
    Path("big").mkdir()
    for index in range(1200):
        Path(f"big/m{index}.py").write_text("import big")
    assert len(pricer_of("import big").source_hashes()) == 1201


def test_a_portable_pricer_works_where_its_files_are_not(pricer_of):
    source = "from helper import K\ndef f(x, y): return K * x * float(open('data.txt').read())"
    Path("helper.py").write_text("K = 2")
    Path("data.txt").write_text("5")
    sent = pickle.dumps(pricer_of(source, depends_on=["data.txt"]).portable())
    for name in ("mine.py", "helper.py", "data.txt"):
        Path(name).unlink()
    assert np.array_equal(pickle.loads(sent).price(POINTS).price, 10 * POINTS["x"])


def test_a_batch_dependent_function_gives_the_same_labels_for_any_workers(pricer_of):
    pricer = pricer_of("def f(x, y): return x + len(x) + x[0]", vectorized=True)
    one, two = (Labeller(pricer, BOX, Workers(jobs)).testing(3000, 0, ()) for jobs in (1, 2))
    assert np.array_equal(one.price, two.price)


def test_a_slow_function_is_timed_once_and_gets_few_test_points(pricer_of):
    pricer = pricer_of(COUNTING.replace("return", "__import__('time').sleep(0.1); return"))
    size = Labeller(pricer, BOX, cache=Path("cache")).default_test_samples(100)
    assert size <= 200 and calls() == 2
    assert (Labeller(pricer, BOX, cache=Path("cache")).default_test_samples(100), calls()) == (size, 0)


def test_a_busy_worker_ends_when_its_parent_is_killed(pricer_of):
    pricer_of("import os, time\ndef f(x):\n    os.write(2, b'busy\\n')\n    time.sleep(600)")
    script = "import numpy; from asymcli.pricers.user.pricer import PythonPricer as P; "
    script += "P(function='mine.py:f').price({'x': numpy.ones(1)})"
    with subprocess.Popen([sys.executable, "-c", script], stderr=subprocess.PIPE) as parent:
        assert parent.stderr.readline() == b"busy\n"
        parent.send_signal(signal.SIGKILL)
        assert parent.communicate(timeout=60)[1] == b""  # the pipe closes only once the worker is gone


def test_the_quantlib_example_matches_the_reflection_principle():
    example = Path(__file__).parents[3] / "examples" / "quantlib_barrier.py"
    pricer = PythonPricer(function=f"{example}:down_and_out_call", args={"grid": 200})
    point = {"spot": 95.0, "strike": 100.0, "barrier": 70.0, "maturity": 1.6, "rate": 0.03, "vol": 0.25}
    price = pricer.price({name: np.array([value]) for name, value in point.items()}).price[0]
    spread, drift, floor = 0.25 * 1.6**0.5, (0.03 - 0.25**2 / 2) * 1.6, np.log(70 / 95)

    def surviving_payoff(z):
        survival = 1 - np.exp(2 * floor * (z - floor) / spread**2)
        return (95 * np.exp(z) - 100) * survival * stats.norm.pdf(z, drift, spread)

    expected = np.exp(-0.03 * 1.6) * integrate.quad(surviving_payoff, np.log(100 / 95), 5)[0]
    assert price == pytest.approx(expected, rel=2e-3)


@pytest.mark.parametrize("vectorized", [False, True])
def test_a_vector_input_arrives_as_one_sequence(pricer_of, vectorized):
    pricer = pricer_of(
        "def f(spot, y_1): return y_1 * len(spot) * (spot[0] - spot[-1])", vectorized=vectorized
    )
    points = {f"spot_{place}": np.array([place, 2.0 * place]) for place in range(11, 0, -1)}
    assert list(pricer.price(points | {"y_1": np.ones(2)}).price) == [-110, -220]


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("def f(x, y, z): return x", "needs z"),
        ("def f(z, /, x, y): return x", "needs z"),
        ("def f(x): return x", r"has no keyword y \(it takes x\)"),
    ],
)
@pytest.mark.parametrize("on_failure", ["stop", "skip"])
def test_a_missing_or_extra_argument_is_a_mistake_in_the_config(pricer_of, source, message, on_failure):
    with pytest.raises(InputError, match=message):
        pricer_of(source, on_failure=on_failure).price(POINTS)


TORCH = """
import torch
def f(spot, vol, seed, digital=False):
    normal = torch.randn(len(vol), 50_000, dtype=torch.float64, generator=torch.Generator().manual_seed(seed))
    end = (spot[0] + spot[1])[:, None] + vol[:, None] * normal
    return (end * (end > 2) if digital else (end - 2).relu()).mean(1)
"""


@pytest.mark.parametrize("digital", [False, True])
def test_autograd_gives_the_derivatives_and_is_refused_across_a_jump(pricer_of, digital):
    box = Box({"spot_1": (0.8, 1.2), "spot_2": (0.8, 1.2), "vol": (0.2, 0.4)})
    pricer = pricer_of(TORCH, vectorized=True, autograd=True, args={"digital": digital})
    labeller = Labeller(pricer, box, Workers(1))
    labels = labeller.training(16, "uniform", 0, list(box.sampled))
    if digital:
        with pytest.raises(InputError, match="sees no jump"):
            check_slopes(labeller, labels)
        return
    z = (labels.inputs["spot_1"] + labels.inputs["spot_2"] - 2) / labels.inputs["vol"]
    assert labels.derivatives["spot_2"] == pytest.approx(stats.norm.cdf(z), abs=0.01)
    assert labels.derivatives["vol"] == pytest.approx(stats.norm.pdf(z), abs=0.01)
    assert labeller.tally.calls < 2 * 16  # differences would take seven times as many
    check_slopes(labeller, labels)


@pytest.mark.parametrize("result", ["{'put': x * x, 'call': x * y, 'put.std': 0.5, 'p': 1}", "x * y, x * x"])
def test_several_outputs_and_their_differences_come_from_the_same_calls(pricer_of, result):
    pricer = pricer_of(f"def f(x, y): return {result}", outputs=("call", "put"))
    block = pricer.engine(BOX).run({"x": np.array([1.5]), "y": np.array([2.0])}, None, ["x"])
    named = {name: column.item() for name, column in block.prices.named(pricer.outputs).items()}
    expected = {"call": 3, "call.d_x": 2, "put": 2.25, "put.d_x": 3} | (
        {"put.std": 0.5} if ":" in result else {}
    )
    assert named == pytest.approx(expected) and block.calls == 3


def test_a_failure_names_its_output_and_a_price_needs_no_prefix_in_any_place(pricer_of):
    source = "def f(x, y): return {'put': x if x < 1.5 else float('nan'), 'price': x * y, 'd_x': y}"
    pricer = pricer_of(source, outputs=("put", "price"), retries=0)
    one = {name: column[:1] for name, column in POINTS.items()}
    assert pricer.price(one).others["price"].derivatives["x"].tolist() == [3.0]
    with pytest.raises(PricerError, match="returned put = nan"):
        pricer.price(POINTS)
