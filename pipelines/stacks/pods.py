"""The specifications of the pipeline's pods, which all meet the restricted Pod Security level."""

from typing import Any

from pipelines.environment import QUIET_LOGGING
from pipelines.stacks.access import CLIENTS_SECRET, CREDENTIAL_VARIABLES, build_server_variables
from pipelines.stacks.definition import Addresses, Pod, StackDefinition, TrainingPod
from sigmodels.parallel import CORES_VARIABLE
from sigmodels.telemetry import TELEMETRY_OPT_OUTS
from steps.pod import STEP_POD_VARIABLE

RUNNER_ACCOUNT = "inkproof-runner"
"""The service account of pods that create other pods."""
STEP_ACCOUNT = "inkproof-step"
ROLE_LABEL = "inkproof/role"
SIGNERS_LABEL = "inkproof/reads-signers"
USER_ID = 10001
RUNNER_POD = Pod(cpus=0.5, memory="3Gi")
POD_SECURITY = {
    "runAsNonRoot": True,
    "runAsUser": USER_ID,
    "runAsGroup": USER_ID,
    "fsGroup": USER_ID,
    "seccompProfile": {"type": "RuntimeDefault"},
}
CONTAINER_SECURITY = {
    "allowPrivilegeEscalation": False,
    "capabilities": {"drop": ["ALL"]},
    "readOnlyRootFilesystem": True,
}
MAX_RETRIES = 10
"""The maximum number of restarts of a step whose pod was evicted or killed."""
FAILURE_POLICY = {
    "rules": [
        {"action": "Ignore", "onPodConditions": [{"type": "DisruptionTarget", "status": "True"}]},
        # Python's exit status for an exception, which a retry would raise again.
        {"action": "FailJob", "onExitCodes": {"operator": "In", "values": [1]}},
    ]
}


def build_thread_variables(pod: Pod) -> dict[str, str]:
    """Size the thread pools. A pod has no CPU limit, so libraries would count the node's CPUs."""
    count = str(max(1, int(pod.cpus)))
    return {CORES_VARIABLE: count, "OMP_NUM_THREADS": count, "OPENBLAS_NUM_THREADS": "1"}


def build_pod_variables(stack: StackDefinition, pod: Pod) -> dict[str, str]:
    return {
        **TELEMETRY_OPT_OUTS,
        **QUIET_LOGGING,
        **build_server_variables(Addresses.from_namespace(stack.namespace)),
        STEP_POD_VARIABLE: "true",
        **build_thread_variables(pod),
        "ZENML_LOGGING_VERBOSITY": "INFO",
    }


def build_resources(pod: Pod) -> dict[str, dict[str, str]]:
    limits = {"memory": pod.memory}
    if isinstance(pod, TrainingPod) and pod.gpus:
        limits[pod.gpu_resource] = str(pod.gpus)
    return {"requests": {"cpu": f"{pod.cpus:g}", **limits}, "limits": limits}


def build_pod_settings(stack: StackDefinition, pod: Pod, role: str) -> dict[str, Any]:
    """Return ZenML's `pod_settings`, with the resources: it ignores `ResourceSettings`."""
    volumes: dict[str, dict[str, str]] = {"/tmp": {}}
    if isinstance(pod, TrainingPod):
        volumes["/dev/shm"] = {"medium": "Memory", "sizeLimit": pod.shared_memory}
    names = {path: path.rpartition("/")[2] for path in volumes}
    return {
        "labels": {ROLE_LABEL: role},
        "resources": build_resources(pod),
        "tolerations": list(pod.tolerations) if isinstance(pod, TrainingPod) else [],
        "volumes": [{"name": names[path], "emptyDir": spec} for path, spec in volumes.items()],
        "volume_mounts": [{"name": name, "mountPath": path} for path, name in names.items()],
        "env": [
            *(
                {"name": name, "value": value}
                for name, value in build_pod_variables(stack, pod).items()
            ),
            *(
                {"name": key, "valueFrom": {"secretKeyRef": {"name": CLIENTS_SECRET, "key": key}}}
                for key in CREDENTIAL_VARIABLES
                if not key.startswith("ZENML_")  # ZenML gives each run a token.
            ),
        ],
        "image_pull_secrets": list(stack.image_pull_secrets),
        "container_security_context": CONTAINER_SECURITY,
        "additional_pod_spec_args": {
            "security_context": POD_SECURITY,
            "enable_service_links": False,
        },
    }
