import json
import shutil

import pytest

from asymcli.core.errors import InputError
from asymcli.runs import Run, all_runs, find_run, runs_folder, writing
from asymcli.runs.lookup import find_unfinished


def make(name, finished=None, named=None):
    path = runs_folder() / name
    path.mkdir(parents=True)
    writing.write_record(
        path / "environment.json", {"name": named, "started": name, "hashes": {}, "cache": True}
    )
    if finished:
        metrics = {"run": name, "path": str(path), "passed": None, "price": {}, "finished": finished}
        writing.write_record(path / "metrics.json", metrics)
    return Run(path)


def test_a_run_is_found_by_id_prefix_or_folder():
    short, long = make("toy-1", "1"), make("toy-12", "2")
    assert find_run("toy-1") == short
    assert find_run(long.path) == find_run(f"{long.path}/") == long
    other = make("heston-1", "3")
    assert find_run("hes") == other
    with pytest.raises(InputError, match="2 runs' ids: toy-1, toy-12"):
        find_run("toy")
    with pytest.raises(InputError, match="did you mean 'latest'"):
        find_run("lastest")
    with pytest.raises(InputError, match="empty"):
        find_run("")


def test_latest_is_the_last_to_finish_whatever_the_names_and_file_times():
    newest, older, stopped = make("a", "2027-02"), make("b", "2027-01"), make("c")
    (older.path / "metrics.json").touch()
    assert find_run("latest") == newest
    assert find_unfinished("latest") == stopped


def test_a_name_means_its_newest_finished_run_and_never_a_longer_name():
    longer = make("spx-autocall-2027", "9", named="spx-autocall")
    with pytest.raises(InputError, match=r"no run 'spx'.*spx-autocall"):
        find_run("spx")
    stopped = make("spx-2029", named="spx")
    with pytest.raises(InputError, match="spx-2029 has not finished"):
        find_run("spx")
    newest, _, _ = (
        make("spx-2027", "2", named="spx"),
        make("spx-2028", "1", named="spx"),
        make("spx-2030", "8"),
    )
    assert (find_run("spx"), find_unfinished("spx")) == (newest, stopped)
    assert find_run("spx-autocall") == find_run("spx-autocall-2") == longer


@pytest.mark.parametrize("name", ["SPX_v1.2", "EUR/USD 3m", "a/../../b", "rente-é", "x*[1]"])
def test_any_name_is_a_safe_id_and_finds_its_run(name):
    run = make(writing.new_id("heston", name), "1", named=name)
    assert run.path.parent == runs_folder() and find_run(name) == run


def test_unfinished_and_finished_are_never_taken_for_each_other():
    make("stopped")
    with pytest.raises(InputError, match="asymcli train --resume stopped"):
        find_run("stopped")
    with pytest.raises(InputError, match="no finished run"):
        find_run("latest")
    with pytest.raises(InputError, match="already finished"):
        find_unfinished(make("done", "1"))


def test_a_moved_run_knows_its_new_place(tmp_path):
    moved = shutil.move(make("a", "1").path, tmp_path / "kept")
    metrics = find_run(moved).metrics
    assert (metrics["run"], metrics["path"]) == ("kept", str(moved))


@pytest.mark.parametrize(
    ("content", "cause"),
    [(json.dumps({"format": 99}), "format 99 by a newer asymcli"), ('{"form', "damaged"), ("[]", "damaged")],
)
def test_unreadable_metrics_are_refused_by_name(content, cause):
    (make("a", "1").path / "metrics.json").write_text(content)
    with pytest.raises(InputError, match=f"metrics.json: .*{cause}"):
        find_run("a")


def test_a_run_is_never_overwritten():
    run = make("a", "1")
    with pytest.raises(OSError), writing.whole_folder(run.path) as scratch:
        (scratch / "environment.json").write_text("new")
    assert all_runs() == [find_run("a")]
    assert [path.name for path in runs_folder().iterdir()] == ["a"]


def test_a_failure_while_publishing_leaves_the_run_unfinished():
    run = make("a")
    with pytest.raises(KeyboardInterrupt), writing.metrics_last(run.path) as scratch:
        (scratch / "metrics.json").write_text("{}")
        raise KeyboardInterrupt
    assert [path.name for path in run.path.iterdir()] == ["environment.json"]


def test_evaluations_begun_together_get_their_own_folders():
    run = make("a", "1")
    with writing.next_evaluation(run) as first, writing.next_evaluation(run) as second:
        assert (first.path.name, second.path.name) == ("1", "2")


def test_an_id_is_a_safe_name_whatever_its_subject():
    assert writing.new_id("../-My [prices]").startswith("my-prices-2")
