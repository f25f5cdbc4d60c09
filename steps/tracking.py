"""MLflow tracking: one run for each pipeline run, with a nested run for each executed step."""

import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from uuid import UUID

from mlflow import MlflowClient
from mlflow.entities import Metric, Param
from zenml import get_step_context, log_metadata
from zenml.models import StepRunResponse

from sigmodels.errors import BadInputError, CheckFailedError, InkproofError
from sigmodels.progress import ProgressCallback, ignore_progress
from sigmodels.types import FrozenModel
from steps.pod import configure_step_pod
from steps.progress import track_progress
from steps.provenance import compute_code_version

EXPERIMENT = "inkproof"
_ZENML_RUN_TAG = "zenml.run_id"
_PARENT_TAG = "mlflow.parentRunId"
_MLFLOW_RUN_KEY = "mlflow_run_id"
_IS_RUNNING = "attributes.status = 'RUNNING'"
_ERROR_TYPES = BadInputError, CheckFailedError
_MAX_ERROR_LENGTH = 5000


def flatten_values(value: Any, prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Yield the leaves of nested models and mappings, with dotted keys."""
    if isinstance(value, FrozenModel | Mapping):
        for key, child in dict(value).items():
            yield from flatten_values(child, f"{prefix}{key}.")
    else:
        yield prefix.removesuffix(".").removesuffix(".value"), value


@dataclass(frozen=True)
class TrackedRun:
    """An MLflow run, and the progress callback of its step."""

    id: str
    progress: ProgressCallback = ignore_progress

    def log_params(self, settings: FrozenModel | Mapping[str, Any]) -> None:
        params = [Param(key, str(value)) for key, value in flatten_values(settings)]
        MlflowClient().log_batch(self.id, params=params)

    def log_metrics(self, metrics: FrozenModel | Mapping[str, Any], step: int = 0) -> None:
        """Log every numeric leaf of `metrics`."""
        timestamp = round(1000 * time.time())
        batch = [
            Metric(key, value, timestamp, step)
            for key, value in flatten_values(metrics)
            if isinstance(value, int | float)
        ]
        MlflowClient().log_batch(self.id, batch)

    def log_step_metrics(self, step: int, metrics: Mapping[str, float]) -> None:
        self.log_metrics(metrics, step)

    def set_tag(self, key: str, value: str) -> None:
        MlflowClient().set_tag(self.id, key, value)

    def log_file(self, name: str, content: bytes | str) -> None:
        data = content.encode() if isinstance(content, str) else content
        with self.log_directory() as directory:
            (directory / name).write_bytes(data)

    @contextmanager
    def log_directory(self, name: str | None = None) -> Iterator[Path]:
        """Yield an empty directory, and log its files under `name` when the block exits."""
        with TemporaryDirectory() as directory:
            yield Path(directory)
            MlflowClient().log_artifacts(self.id, directory, name)

    def list_children(self) -> list["TrackedRun"]:
        return _search_runs(f"tags.`{_PARENT_TAG}` = '{self.id}'")

    def end(self, status: str = "FINISHED") -> None:
        """End the run, and the nested runs that an evicted or stopped pod left open."""
        for child in _search_runs(f"tags.`{_PARENT_TAG}` = '{self.id}' and {_IS_RUNNING}"):
            child.end("KILLED")
        MlflowClient().set_terminated(self.id, status)

    def get_failure(self) -> InkproofError | None:
        """Rebuild the error that a step raised on another machine, from the run's tags."""
        tags = MlflowClient().get_run(self.id).data.tags
        if "error" not in tags:
            return None
        error_types: dict[str | None, type[InkproofError]] = {
            error_type.__name__: error_type for error_type in _ERROR_TYPES
        }
        return error_types.get(tags.get("error_kind"), InkproofError)(tags["error"])


def start_run(name: str, tags: dict[str, str]) -> TrackedRun:
    """Create a run in `EXPERIMENT`, tagged with the code version."""
    tags = {**tags, "code_version": compute_code_version()}
    run = MlflowClient().create_run(_get_experiment_id(), tags=tags, run_name=name)
    return TrackedRun(run.info.run_id)


def start_pipeline_run() -> TrackedRun:
    """Create the MLflow run of the current ZenML run, and link the two."""
    zenml_run = get_step_context().pipeline_run
    tags = {_ZENML_RUN_TAG: str(zenml_run.id)}
    run = find_pipeline_run(zenml_run.id) or start_run(zenml_run.name, tags)
    log_metadata(metadata={_MLFLOW_RUN_KEY: run.id}, run_id_name_or_prefix=zenml_run.id)
    return run


def find_pipeline_run(zenml_run_id: UUID) -> TrackedRun | None:
    return next(iter(_search_runs(f"tags.`{_ZENML_RUN_TAG}` = '{zenml_run_id}'")), None)


def get_pipeline_run() -> TrackedRun:
    return find_pipeline_run(get_step_context().pipeline_run.id) or start_pipeline_run()


def get_step_run_id(step: StepRunResponse) -> str | None:
    """Return the id of the step's MLflow run. A cached step has that of the original step."""
    run_id = step.run_metadata.get(_MLFLOW_RUN_KEY)
    return str(run_id) if run_id else None


def end_pipeline_run(run: TrackedRun) -> None:
    """Tag `run` with the MLflow run of each step, and end it."""
    for name, step in get_step_context().pipeline_run.steps.items():
        if run_id := get_step_run_id(step):
            run.set_tag(f"step.{name}", run_id)
    run.end()


def end_abandoned_runs(status: str) -> None:
    """End all open runs with `status`. The caller guarantees that none is in progress."""
    for run in _search_runs(_IS_RUNNING):
        run.end(status)


def delete_error_tags() -> None:
    """Delete the `error` tag of every run. `error_kind` stays."""
    while runs := _search_runs("tags.error LIKE '%'"):
        for run in runs:
            MlflowClient().delete_tag(run.id, "error")


@contextmanager
def track_step(title: str, settings: FrozenModel | None = None) -> Iterator[TrackedRun]:
    """Open the current step's nested run, and record an exception on it and on its parent.

    Args:
        title: The task name under which progress is reported.
        settings: Logged as the run's parameters.
    """
    step = get_step_context().step_run
    parent = get_pipeline_run()
    run = start_run(step.name, {_PARENT_TAG: parent.id, "zenml.step_run_id": str(step.id)})
    log_metadata({_MLFLOW_RUN_KEY: run.id})
    configure_step_pod()
    try:
        if settings:
            run.log_params(settings)
        with track_progress(title) as progress:
            yield TrackedRun(run.id, progress)
    except BaseException as error:
        with suppress(Exception):  # On a full disk this fails too, and would mask `error`.
            kind = next((kind for kind in _ERROR_TYPES if isinstance(error, kind)), InkproofError)
            message = str(error) or type(error).__name__
            for failed_run in run, parent:
                failed_run.set_tag("error", message[:_MAX_ERROR_LENGTH])
                failed_run.set_tag("error_kind", kind.__name__)
                failed_run.end("FAILED" if isinstance(error, Exception) else "KILLED")
        raise
    run.end()


def _get_experiment_id() -> str:
    experiment = MlflowClient().get_experiment_by_name(EXPERIMENT)
    return experiment.experiment_id if experiment else MlflowClient().create_experiment(EXPERIMENT)


def _search_runs(condition: str) -> list[TrackedRun]:
    runs = MlflowClient().search_runs([_get_experiment_id()], condition)
    return [TrackedRun(run.info.run_id) for run in runs]
