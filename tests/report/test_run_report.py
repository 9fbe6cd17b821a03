import base64
import csv
import re
import shutil
from html.parser import HTMLParser

import numpy as np
import pytest
from matplotlib.image import imread

import asymcli
from asymcli.core.wording import duration, number
from asymcli.report.charts import chart_style, log_axis, panels
from asymcli.report.run_report import Stored, write_report
from asymcli.system.tensors import write_tensors
from asymcli.workflows.evaluate import evaluate

QUICK = {"optimizer": {"type": "levenberg-marquardt", "steps": 10}}
CALL = QUICK | {
    "pricer": "black-scholes",
    "inputs": {"spot": [0, 20], "strike": 10, "maturity": 1, "vol": 0.1},
    "samples": 256,
    "test": {"samples": 500},
}


class Page(HTMLParser):
    def __init__(self, run):
        super().__init__()
        self.tags, self.links, self.words = set(), [], []
        self.feed(run.report_path.read_text(encoding="utf-8"))
        self.text = " ".join("".join(self.words).split())
        self.figures = {path.stem: path for path in (run.path / "figures").iterdir()}

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.links += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.words.append(data)


def table(path, columns):
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([list(columns), *zip(*columns.values(), strict=True)])
    return str(path)


def test_one_input_has_the_papers_figures_in_one_offline_file_with_the_verdict_first():
    run = asymcli.train(CALL | {"model": "asymptotic-fixed", "tolerance": {"max": 1e-15, "mean": 1}})
    page = Page(run)
    assert page.figures.keys() == {"fit", "differences", "components", "distribution", "loss"}
    assert page.text.index("Failed: 1 of 2 limits missed") < page.text.index("Accuracy")
    assert number(run.metrics["greeks"]["d2_spot"]["rmse"]) in page.text
    embedded = {link for link in page.links if not link.startswith("#")}
    files = {base64.b64encode(path.read_bytes()).decode() for path in page.figures.values()}
    assert embedded == {"data:image/png;base64," + content for content in files}
    assert all(imread(path).std() > 0.02 for path in page.figures.values())

    again = Page(evaluate(run, ["tolerance.max=1", "test.inputs={spot: [0, 40]}"]))
    assert "evaluation 1" in again.text and "Passed: every limit is met" in again.text
    assert "past the training range" in again.text and again.figures.keys() == page.figures.keys()
    assert Page(run).text == page.text


def test_a_gp_of_many_inputs_has_errors_slices_and_its_band():
    inputs = {"spot": 1, "strike": [0.8, 1.2], "maturity": [0.5, 1], "vol": [0.1, 0.3]}
    run = asymcli.train({"pricer": "black-scholes", "inputs": inputs, "model": "gpr", "samples": 100})
    page = Page(run)
    assert page.figures.keys() >= {"errors", "slices", "distribution", "band"}
    assert "No verdict" in page.text and "95% band holds the reference" in page.text


def test_names_from_a_file_stay_text(tmp_path):
    rng = np.random.default_rng(0)
    markup, formula, level = "<script>alert(1)</script>", r"$\frac{a$ 価格", '"><b onload=x>$^$'
    x, y, kind = rng.random(200), rng.random(200), rng.choice([level, "plain"], 200)
    path = table(
        tmp_path / "a&b.csv", {markup: x, formula: y, "kind": kind, "price": x + y * (kind == level)}
    )
    data = {"file": path, "inputs": [markup, formula], "categories": ["kind"]}
    run = asymcli.train(QUICK | {"data": data, "structure": {"increasing": [markup]}})
    page = Page(run)
    assert "script" not in page.tags
    assert all(name in page.text for name in (markup, formula, level, f"increasing in {markup}"))
    assert not re.search(r"[a-z]\.[A-Z]", run.report_path.read_text("utf-8"))  # sentences run together


def test_one_row_and_exact_prices_still_make_a_report(tmp_path):
    run = asymcli.train(CALL | {"model": "dnn"})
    path = table(
        tmp_path / "one.csv", {"spot": [11.0], "price": [run.surrogate().price(spot=np.array([11.0]))[0]]}
    )
    assert "So few test points (1)" in Page(evaluate(run, data=path)).text


@pytest.fixture(scope="module", params=[{}, {"vol": [0.1, 0.2]}], ids=["one input", "two inputs"])
def trained(request, tmp_path_factory):
    config = CALL | {"model": "dnn", "inputs": CALL["inputs"] | request.param}
    return asymcli.train(config, runs_dir=tmp_path_factory.mktemp("runs"))


@pytest.mark.parametrize("value", [np.nan, np.inf, 1e308, 0.0])
def test_errors_that_cannot_be_drawn_do_not_cost_the_report(trained, value, tmp_path):
    run = asymcli.Run(str(shutil.copytree(trained.path, tmp_path / "copy")))
    arrays = Stored.read(run.path, run.path).arrays
    spoiled = {n: np.full(len(a), value) for n, a in arrays.items() if "error" in n or "/surrogate/" in n}
    write_tensors(run.path / "validation.safetensors", arrays | spoiled)
    run.report_path.unlink()
    write_report(run.path)
    assert "Worst points" in Page(run).text


@pytest.mark.parametrize(
    ("ends", "log", "label"),
    [((5000.0, 5000.4), False, "5,000.2"), ((0, 4e-6), False, "2e-6"), ((1e-9, 1e-5), True, "1e-7")],
)
def test_ticks_show_whole_values_in_plain_text(ends, log, label):
    with chart_style():
        _, (ax,) = panels(1)
        ax.plot(ends)
        if log:
            log_axis(ax, "y")
        assert label in [text.get_text() for text in ax.get_yticklabels()]


def test_numbers_for_people():
    assert [number(x) for x in (0, -0.5, 999.7, 12345.6, 2e-7, 3e12)] == [
        "0",
        "-0.5",
        "1,000",
        "12,346",
        "2.00e-7",
        "3.00e12",
    ]
    assert [duration(x) for x in (1.3e-7, 0.0025, 0.9999, 90)] == ["130 ns", "2.5 ms", "1.0 s", "90 s"]
