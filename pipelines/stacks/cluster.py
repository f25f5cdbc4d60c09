"""The base of the Kubernetes and Kubeflow stacks: registration, submission and polling."""

import time
from abc import abstractmethod
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any
from uuid import UUID

from zenml.client import Client
from zenml.config import DockerSettings
from zenml.enums import ExecutionStatus, StackComponentType
from zenml.exceptions import EntityExistsError
from zenml.models import PipelineRunResponse
from zenml.pipelines.pipeline_definition import Pipeline

from pipelines.graphs import list_gpu_steps
from pipelines.stacks.access import ARTIFACTS_URI
from pipelines.stacks.base import FinishedRun, Stack, apply_common_options
from pipelines.stacks.definition import StackDefinition
from sigmodels.errors import InkproofError
from sigmodels.registry.model_store import ModelStore
from steps.progress import log_info
from steps.tracking import find_pipeline_run

POLL_SECONDS = 2
SHARED_COMPONENTS = {
    StackComponentType.ARTIFACT_STORE: ("inkproof", "s3", {"path": ARTIFACTS_URI}),
    # ZenML requires one. Nothing is built or pushed, so it names no real host.
    StackComponentType.CONTAINER_REGISTRY: ("inkproof", "default", {"uri": "unused.invalid"}),
}


class ClusterStack(Stack):
    flavor: str

    def __init__(
        self, definition: StackDefinition, model_store: ModelStore, temporary_directory: Path
    ) -> None:
        super().__init__(definition.name, model_store, temporary_directory / "source")
        self.definition = definition

    @property
    def gpu_count(self) -> int:
        return self.definition.training.gpus

    @abstractmethod
    def build_orchestrator_config(self) -> dict[str, Any]:
        """Return the configuration of the ZenML orchestrator component."""

    @abstractmethod
    def build_pipeline_options(self) -> dict[str, Any]:
        """Return the pipeline's options. Their `settings` apply to every step."""

    @abstractmethod
    def build_training_options(self) -> dict[str, Any]:
        """Return the options of the steps that request a GPU."""

    @abstractmethod
    def diagnose_stalled_run(self, run: PipelineRunResponse) -> str | None:
        """Return why `run` will never finish although ZenML reports it as running, or None."""

    @abstractmethod
    def create_schedule(
        self, name: str, cron: str, command: Sequence[str], with_signers: bool
    ) -> str:
        """Run `command` in a pod on `cron`, without overlap, and describe the created object."""

    @abstractmethod
    def delete_schedule(self, name: str) -> None:
        """Delete the object that `create_schedule` created, if it exists."""

    def register(self) -> None:
        """Create or update the ZenML stack and its components."""
        client = Client()
        orchestrator = self.name, self.flavor, self.build_orchestrator_config()
        components = {StackComponentType.ORCHESTRATOR: orchestrator} | SHARED_COMPONENTS
        for kind, (name, flavor, configuration) in components.items():
            try:
                client.create_stack_component(name, flavor, kind, configuration)
            except EntityExistsError:
                client.update_stack_component(name, kind, configuration=configuration)
        if not client.list_stacks(name=self.name).total:
            client.create_stack(self.name, {kind: name for kind, (name, *_) in components.items()})

    def configure_pipeline(self, graph: Pipeline) -> Pipeline:
        try:
            Client().activate_stack(self.name)
        except KeyError:
            raise InkproofError("ZenML's server has lost this stack. Register it again.") from None
        options = self.build_pipeline_options()
        options["settings"]["docker"] = DockerSettings(
            parent_image=self.definition.image,
            skip_build=True,
            allow_download_from_artifact_store=False,
            allow_download_from_code_repository=False,
        )
        steps = {name: self.build_training_options() for name in list_gpu_steps(graph)}
        return apply_common_options(graph, step_configurations=steps, **options)

    def run_pipeline(self, graph: Pipeline, **parameters: Any) -> FinishedRun:
        submitted_run = self.configure_pipeline(graph)(**parameters)
        if submitted_run is None:
            raise InkproofError(f"The {graph.name} pipeline could not be submitted.")
        log_info(f"Submitted {submitted_run.name}. It continues if this command is stopped.")
        stall_reason = self._wait_for_run(submitted_run)
        run = Client().get_pipeline_run(submitted_run.id)
        if run.status.is_successful:
            return FinishedRun(run)
        # ZenML raises nothing when a step fails in a pod.
        if tracked_run := find_pipeline_run(run.id):
            error = tracked_run.get_failure()
            tracked_run.end("FAILED")
            if error:
                raise error
        failed = [name for name, step in run.steps.items() if step.status == ExecutionStatus.FAILED]
        hint = f"See the logs of the pod of {', '.join(failed) or 'its orchestrator'}."
        raise InkproofError(f"{run.name} failed. {stall_reason or hint}")

    def _override_orchestrator_config(self, **fields: str | None) -> None:
        """Set `fields` in this process only, as each machine reaches the cluster differently."""
        orchestrator = Client().active_stack.orchestrator
        orchestrator._config = orchestrator.config.model_copy(update=fields)

    def _wait_for_run(self, run: PipelineRunResponse) -> str | None:
        """Log completed steps until `run` finishes or stalls. Return the reason for a stall."""
        logged_ids: set[UUID] = set()
        list_completed = partial(
            Client().list_run_steps, pipeline_run_id=run.id, status=ExecutionStatus.COMPLETED
        )
        while True:
            # Before the status is read, so that a run that has just finished is not a stall.
            stall_reason = self.diagnose_stalled_run(run)
            run = Client().get_pipeline_run(run.id, hydrate=False)
            if list_completed(size=1).total > len(logged_ids):  # The full list is a slow query.
                for step in list_completed(size=500).items:
                    if step.id not in logged_ids:
                        logged_ids.add(step.id)
                        log_info(f"✓ {step.name}")
            if run.status.is_finished:
                return None
            if stall_reason:
                return stall_reason
            time.sleep(POLL_SECONDS)
