"""The Kubeflow stack: a run is a Kubeflow pipeline, and a schedule is a recurring run."""

import json
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import kfp
from kfp import compiler, dsl, kubernetes
from zenml.client import Client
from zenml.config.retry_config import StepRetryConfig
from zenml.enums import StackComponentType
from zenml.exceptions import EntityExistsError
from zenml.models import PipelineRunResponse
from zenml.pipelines.pipeline_definition import Pipeline

from pipelines.stacks import kubeflow_flavor, pods
from pipelines.stacks.access import (
    CLIENTS_SECRET,
    CREDENTIAL_PREFIX,
    CREDENTIAL_VARIABLES,
    SIGNERS_SECRET,
)
from pipelines.stacks.cluster import ClusterStack
from pipelines.stacks.definition import STACK_VARIABLE, StackDefinition
from sigmodels.errors import InkproofError
from sigmodels.signers.database import URL_VARIABLE

EXPERIMENT = "inkproof"
PAGE_SIZE = 100
ACTIVE_STATES = {None, "PENDING", "RUNNING", "PAUSED", "CANCELING", "RUNTIME_STATE_UNSPECIFIED"}


def compile_scheduled_run(
    stack: StackDefinition, command: Sequence[str], file: Path, with_signers: bool = False
) -> None:
    """Compile to `file` a one-pod pipeline that runs `command`, which submits the training."""

    @dsl.container_component  # type: ignore[untyped-decorator]
    def run_schedule() -> dsl.ContainerSpec:
        return dsl.ContainerSpec(image=stack.image, command=list(command))

    @dsl.pipeline(name="inkproof-schedule")  # type: ignore[untyped-decorator]
    def scheduled_run() -> None:
        task = run_schedule().set_caching_options(False)
        variables = {
            STACK_VARIABLE: stack.to_in_cluster().model_dump_json(),
            **pods.build_thread_variables(stack.steps),
        }
        for name, value in variables.items():
            task.set_env_variable(name, value)
        kubernetes.use_secret_as_env(
            task, CLIENTS_SECRET, {key: CREDENTIAL_PREFIX + key for key in CREDENTIAL_VARIABLES}
        )
        if with_signers:
            kubernetes.use_secret_as_env(task, SIGNERS_SECRET, {URL_VARIABLE: URL_VARIABLE})
            kubernetes.add_pod_label(task, pods.SIGNERS_LABEL, "true")
        kubeflow_flavor.configure_task(task, stack, stack.steps)

    compiler.Compiler().compile(scheduled_run, str(file))


class KubeflowStack(ClusterStack):
    flavor = kubeflow_flavor.FLAVOR

    @cached_property
    def _client(self) -> Any:
        return kfp.Client(self.definition.kubeflow.address)

    def register(self) -> None:
        with suppress(EntityExistsError):
            source = f"{kubeflow_flavor.__name__}.Flavor"
            Client().create_flavor(source, StackComponentType.ORCHESTRATOR)
        super().register()

    def build_orchestrator_config(self) -> dict[str, Any]:
        kubeflow = self.definition.kubeflow
        return {"kubeflow_hostname": kubeflow.address, "kubeflow_namespace": kubeflow.namespace}

    def configure_pipeline(self, graph: Pipeline) -> Pipeline:
        pipeline = super().configure_pipeline(graph)
        self._override_orchestrator_config(kubeflow_hostname=self.definition.kubeflow.address)
        return pipeline

    def build_pipeline_options(self) -> dict[str, Any]:
        return {
            "settings": {f"orchestrator.{self.flavor}": {"synchronous": False}},
            "extra": {kubeflow_flavor.STACK_KEY: self.definition.model_dump(mode="json")},
            "retry": StepRetryConfig(max_retries=pods.MAX_RETRIES),
        }

    def build_training_options(self) -> dict[str, Any]:
        return {"extra": {kubeflow_flavor.TRAINING_STEP_KEY: True}}

    def is_training(self) -> bool:
        return any(
            run.state in ACTIVE_STATES for run in self._iter_runs(("training-", "evaluation-"))
        )

    def diagnose_stalled_run(self, run: PipelineRunResponse) -> str | None:
        """ZenML logs a failed submission, and does not raise."""
        candidates = self._iter_runs(f"{run.name.partition('-')[0]}-")
        if any(candidate.state in ACTIVE_STATES for candidate in candidates):
            return None
        return f"Kubeflow, at {self.definition.kubeflow.address}, is not running it."

    def create_schedule(
        self, name: str, cron: str, command: Sequence[str], with_signers: bool
    ) -> str:
        with TemporaryDirectory() as directory:
            file = Path(directory, "schedule.yaml")
            compile_scheduled_run(self.definition, command, file, with_signers)
            self._client.create_recurring_run(
                self._client.create_experiment(EXPERIMENT).experiment_id,
                f"inkproof-{name}",
                cron_expression=f"0 {cron}",  # Kubeflow's first field is seconds.
                max_concurrency=1,
                no_catchup=True,
                pipeline_package_path=str(file),
                enable_caching=False,
            )
        return f"Kubeflow recurring run inkproof-{name}"

    def delete_schedule(self, name: str) -> None:
        predicate = {
            "key": "display_name",
            "operation": "EQUALS",
            "stringValue": f"inkproof-{name}",
        }
        page = self._client.list_recurring_runs(filter=json.dumps({"predicates": [predicate]}))
        for recurring_run in page.recurring_runs or ():
            self._client.delete_recurring_run(recurring_run.recurring_run_id)

    def _iter_runs(self, prefix: str | tuple[str, ...]) -> Iterator[Any]:
        """Yield the runs whose name starts with `prefix`, newest first."""
        token = ""
        while True:
            try:
                page = self._client.list_runs(token, PAGE_SIZE, "created_at desc")
            except Exception as error:
                raise InkproofError(f"Kubeflow's runs cannot be listed: {error}") from error
            yield from (run for run in page.runs or () if run.display_name.startswith(prefix))
            if not (token := page.next_page_token):
                return
