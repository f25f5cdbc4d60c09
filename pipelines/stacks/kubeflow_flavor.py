"""ZenML's Kubeflow orchestrator, extended to pass on GPU, memory and volume settings.

It also omits ZenML's token from the compiled pipeline: pods log in from a Secret. ZenML's server
stores the import path of `Flavor`, so that must not change.
"""

from typing import Any

from kfp import dsl, kubernetes
from kfp.dsl.structures import RetryPolicy
from zenml.client import Client
from zenml.config.resource_settings import ResourceSettings
from zenml.enums import ExecutionMode
from zenml.execution.step.utils import launch_step
from zenml.integrations.kubeflow.flavors import KubeflowOrchestratorFlavor
from zenml.integrations.kubeflow.orchestrators import KubeflowOrchestrator
from zenml.orchestrators.publish_utils import publish_failed_pipeline_run

from pipelines.stacks import pods
from pipelines.stacks.access import CLIENTS_SECRET, CREDENTIAL_VARIABLES
from pipelines.stacks.definition import Pod, StackDefinition, TrainingPod

FLAVOR = "inkproof-kubeflow"
RETRY_SECONDS = 30 * 24 * 3600
# Keys in the `extra` configuration of a pipeline and of a step.
STACK_KEY = "inkproof_stack"
TRAINING_STEP_KEY = "inkproof_trains"


def configure_task(task: dsl.PipelineTask, stack: StackDefinition, pod: Pod) -> None:
    task.set_cpu_request(f"{pod.cpus:g}")
    task.set_memory_request(pod.memory).set_memory_limit(pod.memory)
    kubernetes.set_image_pull_secrets(task, list(stack.image_pull_secrets))
    if isinstance(pod, TrainingPod):
        kubernetes.empty_dir_mount(task, "shm", "/dev/shm", "Memory", pod.shared_memory)
        for toleration in pod.tolerations:
            kubernetes.add_toleration(task, **toleration)
        if pod.gpus:
            task.set_accelerator_type(pod.gpu_resource).set_accelerator_limit(pod.gpus)


class LongRetryPolicy(RetryPolicy):  # type: ignore[misc]
    """Lifts kfp's one-hour cap on `backoff_max_duration`, which the server does not enforce.

    Argo stops the running attempt once that duration has passed since the first attempt began.
    """

    def to_proto(self) -> Any:
        policy = super().to_proto()
        policy.backoff_max_duration.seconds = RETRY_SECONDS
        return policy


class Orchestrator(KubeflowOrchestrator):
    @property
    def supported_execution_modes(self) -> list[ExecutionMode]:
        """In this mode, ZenML's server refuses to start further steps of a failed run."""
        return [ExecutionMode.FAIL_FAST]

    def submit_pipeline(
        self,
        snapshot: Any,
        stack: Any,
        base_environment: Any,
        step_environments: Any,
        placeholder_run: Any = None,
    ) -> Any:
        self._stack = StackDefinition.model_validate(
            snapshot.pipeline_configuration.extra[STACK_KEY]
        )
        self._pods = {
            name: self._stack.training
            if TRAINING_STEP_KEY in step.config.extra
            else self._stack.steps
            for name, step in snapshot.step_configurations.items()
        }
        for name, variables in step_environments.items():
            variables.pop("ZENML_STORE_API_TOKEN", None)
            variables.update(pods.build_pod_variables(self._stack, self._pods[name]))
        return super().submit_pipeline(
            snapshot, stack, base_environment, step_environments, placeholder_run
        )

    def _configure_container_resources(
        self,
        dynamic_component: dsl.PipelineTask,
        resource_settings: ResourceSettings,
        node_selector_constraint: tuple[str, str] | None = None,
    ) -> dsl.PipelineTask:
        task = dynamic_component
        configure_task(task, self._stack, self._pods[task._task_spec.display_name])
        kubernetes.use_secret_as_env(
            task, CLIENTS_SECRET, {key: key for key in CREDENTIAL_VARIABLES}
        )
        task._task_spec.retry_policy = LongRetryPolicy(pods.MAX_RETRIES, "10s", 1)
        return task

    def run_step(self, step: Any) -> None:
        """Fail the whole run on an exception, as Kubeflow retries every failed container."""
        assert self._active_snapshot
        try:
            launch_step(self._active_snapshot, step, self.get_orchestrator_run_id())
        except Exception:
            runs = Client().list_pipeline_runs(snapshot_id=self._active_snapshot.id)
            publish_failed_pipeline_run(runs.items[0].id)
            raise


class Flavor(KubeflowOrchestratorFlavor):
    @property
    def name(self) -> str:
        return FLAVOR

    @property
    def implementation_class(self) -> type[KubeflowOrchestrator]:
        return Orchestrator
