"""The Kubernetes stack: a step is a Job, and a schedule is a CronJob."""

import json
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

from kubernetes import client
from zenml.config.retry_config import StepRetryConfig
from zenml.integrations.kubernetes.constants import ORCHESTRATOR_ANNOTATION_KEY
from zenml.models import PipelineRunResponse
from zenml.pipelines.pipeline_definition import Pipeline

from pipelines.stacks import pods
from pipelines.stacks.access import (
    CLIENTS_SECRET,
    CREDENTIAL_PREFIX,
    SIGNERS_SECRET,
    create_core_api,
    translate_api_errors,
)
from pipelines.stacks.cluster import ClusterStack
from pipelines.stacks.definition import STACK_VARIABLE, Pod, StackDefinition
from sigmodels.registry.model_store import ModelStore
from steps.progress import log_info

SETTINGS = "orchestrator.kubernetes"
JOB_TTL_SECONDS = 7 * 24 * 3600
STARTING_DEADLINE_SECONDS = 6 * 3600
FINAL_CONDITIONS = {"Complete", "Failed"}
FATAL_WAITING_REASONS = "InvalidImageName", "CreateContainerConfigError"
PULL_FAILURE_REASONS = {"ErrImagePull", "ImagePullBackOff"}
PULL_TIMEOUT = timedelta(minutes=20)
"""A registry failure may be transient, and the kubelet retries at least every five minutes."""


def is_stuck(waiting_reason: str | None, start_time: datetime | None) -> bool:
    """Return whether a container will never start, given its pod's `start_time`."""
    if waiting_reason in PULL_FAILURE_REASONS and start_time:
        return datetime.now(UTC) - start_time > PULL_TIMEOUT
    return waiting_reason in FATAL_WAITING_REASONS


class KubernetesStack(ClusterStack):
    flavor = "kubernetes"

    def __init__(
        self, definition: StackDefinition, model_store: ModelStore, temporary_directory: Path
    ) -> None:
        super().__init__(definition, model_store, temporary_directory)
        self._core_api = create_core_api(definition)
        self._unschedulable_pods = set[str]()

    def build_orchestrator_config(self) -> dict[str, Any]:
        return {
            "incluster": True,
            "kubernetes_namespace": self.definition.namespace,
            "pass_zenml_token_as_secret": True,
        }

    def configure_pipeline(self, graph: Pipeline) -> Pipeline:
        pipeline = super().configure_pipeline(graph)
        self._override_orchestrator_config(kubernetes_context=self.definition.context)
        return pipeline

    def build_pipeline_options(self) -> dict[str, Any]:
        settings = {
            **self._build_step_settings(self.definition.steps),
            "orchestrator_pod_settings": pods.build_pod_settings(
                self.definition, pods.RUNNER_POD, "runner"
            ),
            "service_account_name": pods.RUNNER_ACCOUNT,
            "step_pod_service_account_name": pods.STEP_ACCOUNT,
            "synchronous": False,
            "ttl_seconds_after_finished": JOB_TTL_SECONDS,
            "job_monitoring_interval": 1,
            "fail_on_container_waiting_reasons": list(FATAL_WAITING_REASONS),
        }
        return {
            "settings": {SETTINGS: settings},
            # Without this, the server refuses to restart a step. The Job's policy decides when.
            "retry": StepRetryConfig(max_retries=pods.MAX_RETRIES),
        }

    def build_training_options(self) -> dict[str, Any]:
        return {"settings": {SETTINGS: self._build_step_settings(self.definition.training)}}

    def _build_step_settings(self, pod: Pod) -> dict[str, Any]:
        return {
            "pod_settings": pods.build_pod_settings(self.definition, pod, "step"),
            "pod_failure_policy": pods.FAILURE_POLICY,
        }

    def is_training(self) -> bool:
        return bool(self._list_active_orchestrators("pipeline"))

    def diagnose_stalled_run(self, run: PipelineRunResponse) -> str | None:
        selector = f"run_id={run.id}"
        namespace = self.definition.namespace
        if not self._list_active_orchestrators(selector):
            return f"Its orchestrator has ended: kubectl logs -n {namespace} -l {selector}"
        with translate_api_errors("The run's pods"):
            run_pods = self._core_api.list_namespaced_pod(namespace, label_selector=selector).items
        for pod in run_pods:
            name = pod.metadata.name
            for status in pod.status.container_statuses or ():
                waiting = status.state.waiting
                if waiting and is_stuck(waiting.reason, pod.status.start_time):
                    self._delete_orchestrators(selector)
                    return f"{name} cannot start: {waiting.message}"
            for condition in pod.status.conditions or ():
                if condition.reason == "Unschedulable" and name not in self._unschedulable_pods:
                    self._unschedulable_pods.add(name)
                    log_info(f"  {name} is waiting: {condition.message}")
        return None

    def create_schedule(
        self, name: str, cron: str, command: Sequence[str], with_signers: bool
    ) -> str:
        stack = self.definition
        settings = pods.build_pod_settings(stack, stack.steps, "runner")
        variables = pods.build_thread_variables(stack.steps)
        # Kubernetes expands $(NAME) in values, and $$ escapes that.
        variables[STACK_VARIABLE] = stack.to_in_cluster().model_dump_json().replace("$", "$$")
        secrets = [{"prefix": CREDENTIAL_PREFIX, "secretRef": {"name": CLIENTS_SECRET}}]
        labels = settings["labels"]
        if with_signers:
            secrets.append({"secretRef": {"name": SIGNERS_SECRET}})
            labels[pods.SIGNERS_LABEL] = "true"
        container = {
            "name": "main",
            "image": stack.image,
            "command": list(command),
            "env": [{"name": key, "value": value} for key, value in variables.items()],
            "envFrom": secrets,
            "resources": settings["resources"] | {"requests": {"cpu": "0.5", "memory": "2Gi"}},
            "volumeMounts": settings["volume_mounts"],
            "securityContext": pods.CONTAINER_SECURITY,
        }
        pod = {
            "containers": [container],
            "volumes": settings["volumes"],
            "restartPolicy": "Never",
            "serviceAccountName": pods.RUNNER_ACCOUNT,
            "securityContext": pods.POD_SECURITY,
            "enableServiceLinks": False,
            "imagePullSecrets": [{"name": secret} for secret in stack.image_pull_secrets],
        }
        template = {"metadata": {"labels": labels}, "spec": pod}
        spec = {
            "schedule": cron,
            "timeZone": "Etc/UTC",
            "concurrencyPolicy": "Forbid",
            "startingDeadlineSeconds": STARTING_DEADLINE_SECONDS,
            "jobTemplate": {"spec": {"backoffLimit": 0, "template": template}},
        }
        description = f"CronJob {stack.namespace}/inkproof-{name}"
        with translate_api_errors(description):
            body = {"metadata": {"name": f"inkproof-{name}"}, "spec": spec}
            client.BatchV1Api().create_namespaced_cron_job(stack.namespace, body)
        return description

    def delete_schedule(self, name: str) -> None:
        with translate_api_errors(f"CronJob inkproof-{name}"):
            client.BatchV1Api().delete_collection_namespaced_cron_job(
                self.definition.namespace, field_selector=f"metadata.name=inkproof-{name}"
            )

    def _list_active_orchestrators(self, selector: str) -> list[str]:
        """Return the names of the unfinished orchestrator Jobs that match `selector`."""
        # As raw JSON, because this client's models reject the pod failure policy.
        with translate_api_errors("The pipeline's Jobs"):
            response = client.BatchV1Api().list_namespaced_job(
                self.definition.namespace, label_selector=selector, _preload_content=False
            )
        return [
            job["metadata"]["name"]
            for job in json.loads(response.data)["items"]
            if ORCHESTRATOR_ANNOTATION_KEY in job["metadata"].get("annotations", {})
            and not any(
                condition["type"] in FINAL_CONDITIONS
                for condition in job["status"].get("conditions", ())
            )
        ]

    def _delete_orchestrators(self, selector: str) -> None:
        for name in self._list_active_orchestrators(selector):
            client.BatchV1Api().delete_namespaced_job(
                name, self.definition.namespace, propagation_policy="Background"
            )
