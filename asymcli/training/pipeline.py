"""The whole way from a config to a finished run: label, fit in one go or in rounds, judge and publish."""

import shutil
from collections.abc import Mapping
from pathlib import Path

from asymcli.config.schema import Config
from asymcli.fitting.adaptive.schedule import starts_from
from asymcli.fitting.settings import Starts
from asymcli.labels.labelling import Labeller
from asymcli.models.saving import read_models
from asymcli.pricers.outside.external import External
from asymcli.runs import Run, lookup, writing
from asymcli.runs import run as files
from asymcli.runs.loop_state import ROUNDS
from asymcli.runs.splits import Splits
from asymcli.runs.writing import describe_environment
from asymcli.system.parallel import Workers
from asymcli.training.by_request import train_by_request
from asymcli.training.gathering import gather, labeller_for
from asymcli.training.judging import conclude, write_config
from asymcli.training.loop import Loop
from asymcli.training.one_fit import in_one_fit
from asymcli.training.outputs import train_outputs
from asymcli.training.probing import with_found


def carry_out(
    run: Run,
    settings: Config,
    labeller: Labeller | None,
    prices: lookup.PathLike | None = None,
    *,
    reuses_labels: bool = True,
) -> None:
    """Take a run from its config, or from wherever it stopped, to its report."""
    origin = run.environment.get("from")
    earlier = lookup.find_run(origin) if origin else None
    models = read_models(earlier.model_path) if earlier else {}
    starts = {name: starts_from(model) for name, model in models.items()}
    if isinstance(settings.pricer, External):
        answer = None if prices is None else Path(prices).expanduser()
        return train_by_request(run, settings, answer, earlier, next(iter(starts.values()), ()))
    if not (run.path / files.LABELS).exists():
        gather(settings, labeller, earlier if reuses_labels else None).save(run.path / files.LABELS)
    _finish(run, settings, Splits.load(run.path / files.LABELS), labeller, starts)


def complete(config: Config, splits: Splits, folder: Path, cache: Path | None = None) -> Run:
    """Make `folder` a finished run from labels already gathered, going on from whatever it holds."""
    run = Run(folder) if folder.exists() else begin(folder, config, splits.hashes, cache is not None)
    with writing.sole_writer(run):
        if not run.finished:
            writing.clear_leftovers(run)
            if not (folder / files.LABELS).exists():
                splits.save(folder / files.LABELS)
            _finish(run, config, splits, labeller_for(config, Workers(jobs=1), cache), {})
    return run


def begin(
    folder: Path, config: Config, hashes: dict[str, str], cache: bool, origin: str | None = None
) -> Run:
    """A new run folder, with its config and a record of its environment."""
    with writing.whole_folder(folder) as scratch:
        for name in (files.REQUESTED, files.CONFIG):
            write_config(scratch / name, config)
        facts = {
            "name": config.name,
            "started": writing.now(),
            "cache": cache,
            "hashes": hashes,
            "from": origin,
        }
        writing.write_record(scratch / files.ENVIRONMENT, facts | describe_environment())
    return Run(folder)


def _finish(
    run: Run, requested: Config, splits: Splits, labeller: Labeller | None, starts: Mapping[str, Starts]
) -> None:
    config = with_found(requested, splits.probing)
    if labeller and labeller.pricer.opaque and splits.pricer_seconds:  # as it was when the run began
        labeller.tally.seconds_per_price[id(labeller.pricer)] = splits.pricer_seconds
    if config.outputs:
        return train_outputs(run, config if labeller else requested, splits, labeller, starts)
    first = next(iter(starts.values()), ())
    if labeller and config.method == "adaptive":
        judged = Loop(run, config, labeller, first).learn(splits)
    else:
        judged = in_one_fit(run, config, splits, labeller, first)
    conclude(run, config, judged, labeller)
    shutil.rmtree(run.path / ROUNDS, ignore_errors=True)
