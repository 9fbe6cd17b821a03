"""A run's parameters from market quotes."""

import time
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from pydantic import ValidationError

from asymcli.calibration.fit import fit_quotes
from asymcli.calibration.quotes.layout import fields_of
from asymcli.calibration.quotes.read import read_chain
from asymcli.calibration.result import RECORD, Calibration
from asymcli.calibration.screening import screen
from asymcli.calibration.settings import CalibrationSettings
from asymcli.calibration.subject import QUOTED_INPUTS, subject_of
from asymcli.config.load import load_stored, mistakes
from asymcli.config.messages import dotted, explain
from asymcli.config.overrides import apply_override
from asymcli.config.schema import Config
from asymcli.core.errors import InputError
from asymcli.labels.labelling import Labeller
from asymcli.report.calibration_report import write_calibration_report
from asymcli.runs import Run, find_run, runs_folder, writing
from asymcli.runs.lookup import PathLike
from asymcli.runs.run import CONFIG
from asymcli.system.files import changed_files
from asymcli.system.parallel import Workers
from asymcli.system.progress import log
from asymcli.tables.names import parse_columns
from asymcli.training.gathering import labeller_for

_CHEAP_SECONDS = 1e-3


def calibrate(
    run: PathLike | Run,
    quotes: PathLike | Any,
    overrides: Sequence[str] = (),
    *,
    verify: bool = True,
    columns: Sequence[str] = (),
    force: bool = False,
    jobs: int | None = None,
    runs_dir: PathLike | None = None,
) -> Calibration:
    """Fit the run's parameters to `quotes`, and write a folder among the runs.

    `quotes` is a file or a DataFrame, or a list of them that together are one chain.
    With `verify`, the run's slow pricer prices the quotes, corrects the fit and gives the errors.
    """
    started, run = time.perf_counter(), find_run(run, runs_dir)
    config, surrogate = load_stored(run.path / CONFIG), run.surrogate(force=force)
    settings = _settings(overrides, surrogate.inputs)
    gives_vols = config.data and {"implied_vol", "vol"} & fields_of({0: config.data.price}).keys()
    subject = subject_of(surrogate, settings, bool(gives_vols))
    if config.pricer is not None:
        limits = {name: (each.low, each.high) for name, each in (config.pricer.inputs() or {}).items()}
        subject = replace(subject, config=run.path / CONFIG, limits=limits)
    chain = read_chain(quotes, settings, parse_columns(columns))
    try:
        labeller = _slow_pricer(run, config, jobs, chain.notes) if verify else None
        smiles = screen(chain, subject, settings)
        prepared = time.perf_counter()
        fit, model = fit_quotes(chain, smiles, subject, settings, labeller)
    finally:  # how the file was read may explain a failure
        for note in chain.notes:
            log.info("%s", note)

    fit.seconds["prepare"] = prepared - started
    result = Calibration(
        **vars(fit),
        run=run.id,
        source=chain.source,
        notes=chain.notes,
        corrections=chain.corrections,
        path=runs_folder(runs_dir) / writing.new_id("calibration"),
    )
    with writing.whole_folder(result.path) as folder:
        keys = settings.model_dump(mode="json", exclude_defaults=True)
        writing.write_record(folder / RECORD, result.as_json() | {"keys": keys})
        write_calibration_report(folder, result, chain, smiles, model, subject.free)
    return result


def _settings(overrides: Sequence[str], inputs: Sequence[str]) -> CalibrationSettings:
    content: dict[str, Any] = {}
    for override in [overrides] if isinstance(overrides, str) else overrides:
        apply_override(content, override)
    for name in (content.keys() & set(inputs)) - {*QUOTED_INPUTS, *CalibrationSettings.model_fields}:
        raise InputError(f"{name}: write fix.{name}= to hold it, or start.{name}= to search from there")
    try:
        return CalibrationSettings.model_validate(content)
    except ValidationError as error:
        causes = explain(error, [CalibrationSettings], content).items()
        raise mistakes("the command", [f"{dotted(keys)}: {cause}" for keys, cause in causes]) from None


def _slow_pricer(run: Run, config: Config, jobs: int | None, notes: list[str]) -> Labeller | None:
    labeller = labeller_for(config, Workers(jobs), None)
    if labeller is None:
        notes.append("The run was trained on a file, so there is no slow pricer to verify the fit.")
        return None
    try:
        labeller.pricer.source_hashes()
    except InputError as error:
        raise InputError(f"{error}; --no-verify calibrates with the surrogate alone") from error
    if changed := changed_files(run.environment["hashes"]):
        notes.append(f"{changed}: the errors are against the pricer as it is now.")
    if labeller.pricer.seconds_per_label() < _CHEAP_SECONDS:  # loading its compiled code is not verification
        middle = {name: np.array([value]) for name, value in labeller.box.middle().items()}
        labeller.prices(labeller.box.filled(middle))
    return labeller
