"""The interface of all stacks."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from datetime import UTC, datetime
from functools import cache
from importlib import metadata
from pathlib import Path
from typing import Any
from uuid import uuid4

from zenml.enums import ExecutionMode, ExecutionStatus
from zenml.models import PipelineRunResponse
from zenml.pipelines.pipeline_definition import Pipeline
from zenml.utils import source_utils

from pipelines.config import TrainingConfig, load_config
from pipelines.stacks.lookup import BusyError, get_stack_key
from sigmodels.data.containers import S3_SCHEME
from sigmodels.data.manifest import Manifest
from sigmodels.data.sources import ENROLLED
from sigmodels.files import write_atomic
from sigmodels.registry.model_store import ModelStore
from sigmodels.reports.run_report import Report
from sigmodels.signers.training_data import open_sources
from sigmodels.storage.data_import import import_signatures, share_manifest
from sigmodels.storage.workspace import Workspace
from steps import materializers  # noqa: F401  The import registers them.
from steps.progress import log_info, track_progress
from steps.provenance import compute_ingestion_code_hash


class FinishedRun:
    """A successful pipeline run."""

    def __init__(self, run: PipelineRunResponse) -> None:
        self.id = run.id
        self.name = run.name
        self._steps = run.steps
        self.cached_steps = sorted(
            name for name, step in self._steps.items() if step.status == ExecutionStatus.CACHED
        )
        if self.cached_steps:
            log_info(f"✓ {len(self.cached_steps)} unchanged steps were taken from the cache")

    def load_output(self, step: str, name: str) -> Any:
        """Load the output `name` of the step with the id `step`."""
        return self._steps[step].outputs[name][0].load()


class Stack(ABC):
    """An orchestrator with its artifact store and model registry."""

    def __init__(self, name: str, model_store: ModelStore, source_root: Path) -> None:
        self.name = name
        self.model_store = model_store
        # ZenML calls this for every step of an installed package, and each call takes 0.5 s.
        metadata.packages_distributions = cache(metadata.packages_distributions)
        # ZenML imports from its source root first, so that must not be the working directory.
        source_root.mkdir(exist_ok=True)
        source_utils.set_custom_source_root(str(source_root))

    @abstractmethod
    def run_pipeline(self, graph: Pipeline, **parameters: Any) -> FinishedRun:
        """Run a pipeline to completion, or raise the error of the step that fails."""

    @abstractmethod
    def is_training(self) -> bool:
        """Return whether a run of another process is in progress."""

    def require_idle(self) -> None:
        if self.is_training():
            raise BusyError

    @property
    def gpu_count(self) -> int:
        """The number of GPUs that each training step requests."""
        return 0

    def load_config(
        self, preset: str | None, file: Path | None, assignments: Sequence[str]
    ) -> TrainingConfig:
        """Load the training settings. On a stack with GPUs, the device `auto` means `cuda`."""
        preset = preset or ("gpu" if self.gpu_count else "cpu")
        config = load_config(preset, file, assignments)
        if self.gpu_count and config.compute.device == "auto":
            return load_config(preset, file, [*assignments, "compute.device=cuda"])
        if self.gpu_count and config.compute.device == "cpu":
            log_info("The training steps will hold GPUs and not use them: compute.device is cpu.")
        return config

    def save_report(self, run: FinishedRun, workspace: Workspace) -> tuple[Report, Path]:
        """Write a training run's report into `workspace`, and return it with its path."""
        report = run.load_output("report", "report")
        if report.summary.promotion.promoted:
            self.model_store.mark_champion_exists()
        workspace.create()
        path = workspace.reports / f"{run.name}.html"
        write_atomic(path, report.html.encode())
        return report, path

    def import_signatures(self, uris: list[str], workspace: Workspace) -> Manifest:
        """Copy the signatures at `uris` into the stack's image store, and list them."""
        stack_key = get_stack_key(self.name, workspace) if ENROLLED in uris else None
        sources = open_sources(uris, workspace, stack_key)
        with track_progress("Reading the images") as progress:
            return import_signatures(
                sources, self.model_store.blobs, compute_ingestion_code_hash(), progress
            )

    def resolve_step_sources(self, uris: list[str], workspace: Workspace) -> list[str]:
        """Return the source URIs for a pipeline, importing first what its steps cannot read.

        Pods cannot read this machine's files, and no step may read the signers' database.
        """
        is_readable = self.model_store.workspace or all(uri.startswith(S3_SCHEME) for uri in uris)
        if is_readable and ENROLLED not in uris:
            return uris
        return share_manifest(self.import_signatures(uris, workspace), self.model_store.blobs)


def apply_common_options(graph: Pipeline, **options: Any) -> Pipeline:
    """Return `graph` with a unique run name, the options of all stacks, and `options`."""
    return graph.with_options(
        run_name=f"{graph.name}-{datetime.now(UTC):%Y%m%d-%H%M%S}-{uuid4().hex[:4]}",
        enable_artifact_metadata=False,
        enable_artifact_visualization=False,
        enable_heartbeat=False,
        enable_pipeline_logs=False,
        enable_step_logs=False,
        execution_mode=ExecutionMode.FAIL_FAST,
        **options,
    )
