import pytest

from asymcli.config.sources import bundled_configs
from asymcli.core.errors import InputError
from asymcli.sweeping import plan_cells, sweep_problems

TOY = {"pricer": "toy", "inputs": {"x": [-10, 10]}, "samples": 512, "seed": 7}
GRID = TOY | {"sweep": {"samples": [64, 128], "loss": ["vml", "dml"]}}


def cells(*arguments, **options):
    return [(*plan.settings.values(), plan.seed) for plan in plan_cells(*arguments, **options)[1]]


def test_with_no_options_it_is_a_sample_size_study():
    assert cells(TOY) == [(str(size), seed) for size in (32, 64, 128, 256, 512) for seed in (7, 8, 9)]


def test_a_files_study_ends_at_its_training_rows(tmp_path):
    for name in ("train.csv", "test.csv"):
        (tmp_path / name).write_text("x,price\n" + "".join(f"{x}.{len(name)},{x * x}\n" for x in range(70)))
    data = {"file": str(tmp_path / "train.csv"), "test": str(tmp_path / "test.csv"), "inputs": ["x"]}
    assert cells({"data": data}, seeds=1) == [("17", 0), ("35", 0), ("70", 0)]


def test_the_configs_grid_is_pinned_by_an_override_and_replaced_by_vary():
    assert cells(GRID) == [("64", "vml", 7), ("64", "dml", 7), ("128", "vml", 7), ("128", "dml", 7)]
    assert cells(GRID, ["samples=99"], seeds=2) == [("vml", 7), ("vml", 8), ("dml", 7), ("dml", 8)]
    assert cells(GRID, vary=["seed=3,1"]) == cells(GRID, vary={"seed": (3, 1)}) == [(3,), (1,)]


def test_values_are_yaml_and_a_block_is_set_before_its_keys():
    vary = ["model.hidden=[4],[8, 8]", "model=dnn", "loss={type: dml, weight: 1e-7}"]
    configs = [plan.config for plan in plan_cells(TOY, vary=vary)[1]]
    assert [(c.model.type, c.model.hidden, c.loss.weight) for c in configs] == [
        ("dnn", (4,), 1e-7),
        ("dnn", (8, 8), 1e-7),
    ]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"vary": ["sampels=64,128"]}, "did you mean 'samples'"),
        ({"vary": ["model=dnn,gprr"]}, "gpr"),
        ({"vary": ["samples=64,-1"]}, "samples"),
        ({"vary": ["samples"]}, "expected KEY=A,B"),
        ({"vary": ["samples="]}, "one or more values"),
        ({"vary": ["samples=64,64"]}, "each given once"),
        ({"vary": ["samples=64", "samples=128"]}, "already set"),
        ({"vary": ["seed=1,2"], "seeds": 2}, "already set"),
        ({"seeds": 10**9}, "5,000,000,000 cells"),
    ],
)
def test_a_wrong_grid_is_refused_before_any_work(options, message):
    with pytest.raises(InputError, match=message):
        plan_cells(TOY, **options)


def test_values_that_only_clash_with_each_other_fail_just_their_cell():
    plans = plan_cells(TOY, vary=["model=dnn,gpr", "samples=64,100000"])[1]
    assert [plan.config is None for plan in plans] == [False, False, False, True]
    assert "100,000" in plans[-1].problem


@pytest.mark.parametrize("name", [name for name in bundled_configs() if name.startswith("sweep-")])
def test_a_bundled_sweep_varies_the_papers_recipe(name):
    base, plans = plan_cells(name)
    paper = max(
        (
            other
            for other in bundled_configs()
            if name.startswith(other.replace("paper", "sweep", 1)) and other.startswith("paper")
        ),
        key=len,
    )
    recipe = plan_cells(paper, seeds=1)[0]
    assert (base.recipe(), base.samples, base.sampling) == (recipe.recipe(), recipe.samples, recipe.sampling)
    assert len({plan.config.model_dump_json() for plan in plans}) == len(plans) >= 4
    assert sweep_problems(name) == []
