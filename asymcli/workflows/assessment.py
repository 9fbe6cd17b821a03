"""The end of both `train` and `eval`: validate a surrogate and store the evidence."""

import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from asymcli.accuracy import Tolerance
from asymcli.box import Points
from asymcli.config.schema import Config
from asymcli.files import sha256
from asymcli.labels.labelling import prices_at
from asymcli.models.surrogate import Surrogate
from asymcli.parallel import Workers
from asymcli.pricers.base import Prices
from asymcli.progress import task
from asymcli.runs import Run, writing
from asymcli.runs.run import METRICS, VALIDATION
from asymcli.tensors import write_tensors
from asymcli.validation.validate import Evidence, Validation, validate
from asymcli.workflows.material import Material


def evidence_from(
    config: Config, material: Material, workers: Workers, cache: Path | None, training_seconds: float
) -> Evidence:
    def reference(points: Points, derivatives: Sequence[str]) -> Prices:
        assert config.pricer
        return prices_at(config.pricer, points, derivatives, workers, cache, box=config.box())

    return Evidence(
        test=material.test,
        edges=material.edges,
        train=material.train,
        reference=reference if material.pricer_seconds is not None else None,
        pricer=config.pricer,
        pricer_seconds=material.pricer_seconds,
        training_seconds=training_seconds,
    )


def assess(
    surrogate: Surrogate, evidence: Evidence, tolerance: Tolerance | None, seed: int
) -> tuple[Validation, float]:
    """The validation and the seconds that it took."""
    started = time.perf_counter()
    with task("Validating", None):
        validation = validate(surrogate, evidence, tolerance, seed)
    return validation, time.perf_counter() - started


def publish(run: Run, folder: Path, validation: Validation, facts: Mapping[str, Any]) -> None:
    """Write the report and the metrics in `folder`, which is the run's own or one of its evaluations."""
    from asymcli.report.run_report import write_report

    heading = {"run": run.id, "path": str(folder), "finished": writing.now()}
    ending = {"model_sha256": sha256(run.model_path)}
    with task("Writing the report", None), writing.metrics_last(folder) as scratch:
        write_tensors(scratch / VALIDATION, validation.arrays)
        writing.write_record(scratch / METRICS, heading | validation.metrics | dict(facts) | ending)
        write_report(scratch, run.path)
