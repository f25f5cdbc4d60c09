"""The definition of a cluster stack, as in `infra/stacks`. It contains no secret."""

import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import Field, StringConstraints

from pipelines.settings import read_settings
from sigmodels.errors import BadInputError
from sigmodels.files import write_atomic
from sigmodels.storage.workspace import Workspace
from sigmodels.types import FrozenModel

LOCAL = "local"
STACK_VARIABLE = "INKPROOF_STACK"
"""The environment variable that holds the definition in a scheduled pod."""
NAME_PATTERN = r"[a-z0-9]([a-z0-9-]{0,38}[a-z0-9])?"
Name = Annotated[str, StringConstraints(pattern=f"^{NAME_PATTERN}$")]
Address = Annotated[str, StringConstraints(pattern=r"^https?://[^@\s]+[^/]$")]
Quantity = Annotated[str, StringConstraints(pattern=r"^\d+[MG]i$")]


class Addresses(FrozenModel):
    mlflow: Address
    """The address at which this machine reaches MLflow."""
    zenml: Address
    """The address at which this machine reaches ZenML."""
    s3: Address
    """The address at which this machine reaches the S3 server."""

    @classmethod
    def from_namespace(cls, namespace: str) -> "Addresses":
        ports = {"mlflow": 5000, "zenml": 8237, "s3": 8333}
        return cls(
            **{name: f"http://{name}.{namespace}.svc:{port}" for name, port in ports.items()}
        )


class Pod(FrozenModel):
    cpus: float = Field(2, gt=0)
    """The CPU request of each such pod."""
    memory: Quantity = "6Gi"
    """The memory request and limit of each such pod."""


class TrainingPod(Pod):
    gpus: int = Field(0, ge=0)
    """The GPUs of each pod that trains or generates."""
    gpu_resource: str = "nvidia.com/gpu"
    """The name of the GPU resource."""
    shared_memory: Quantity = "2Gi"
    """The size of `/dev/shm`."""
    tolerations: tuple[dict[str, Any], ...] = ()
    """The tolerations that let those pods onto GPU nodes."""
    autoscaled: bool = False
    """Whether a large enough node may be added only when a pod is pending."""


class Kubeflow(FrozenModel):
    address: Address = "http://127.0.0.1:8888"
    """The address at which this machine reaches Kubeflow Pipelines."""
    address_in_cluster: Address = "http://ml-pipeline.kubeflow.svc:8888"
    """The address at which pods reach it."""
    namespace: Name = "kubeflow"
    """The namespace in which its pods run."""


class CheckResult(FrozenModel):
    """The outcome of checking one `part` of a stack."""

    part: str
    problem: str | None


class StackDefinition(FrozenModel):
    name: Name = "kubernetes"
    """The name that `--stack` takes."""
    orchestrator: Literal["kubernetes", "kubeflow"] = "kubernetes"
    """The orchestrator that runs the steps."""
    context: str | None = None
    """The kubeconfig context. Registering fills in the current one."""
    namespace: Name = "inkproof"
    """The namespace of the servers and the pods."""
    image: str = "inkproof:latest"
    """The training image."""
    image_pull_secrets: tuple[str, ...] = ()
    """The Secrets with which pods pull that image."""
    addresses: Addresses = Addresses(
        mlflow="http://127.0.0.1:5000", zenml="http://127.0.0.1:8237", s3="http://127.0.0.1:8333"
    )
    """The servers' addresses from this machine."""
    steps: Pod = Pod()
    training: TrainingPod = TrainingPod()
    kubeflow: Kubeflow = Kubeflow()

    @classmethod
    def from_file(cls, file: Path, assignments: Sequence[str]) -> "StackDefinition":
        definition = read_settings(cls, file, assignments)
        if definition.name == LOCAL:
            raise BadInputError(f"{file}: the name {LOCAL} is reserved for this machine's stack.")
        return definition

    @classmethod
    def load(cls, name: str, workspace: Workspace) -> "StackDefinition":
        if STACK_VARIABLE in os.environ:
            return cls.model_validate_json(os.environ[STACK_VARIABLE])
        file = workspace.stacks / f"{name}.json"
        if not re.fullmatch(NAME_PATTERN, name) or not file.exists():
            raise BadInputError(
                f"There is no stack {name!r} in {workspace.root}. `stack register FILE` adds one."
            )
        return cls.model_validate_json(file.read_bytes())

    @classmethod
    def load_all(cls, workspace: Workspace) -> list["StackDefinition"]:
        files = sorted(workspace.stacks.glob("*.json"))
        return [cls.model_validate_json(file.read_bytes()) for file in files]

    def save(self, workspace: Workspace) -> None:
        workspace.create()
        write_atomic(
            workspace.stacks / f"{self.name}.json", self.model_dump_json(indent=1).encode()
        )

    def to_in_cluster(self) -> "StackDefinition":
        """Return the definition with the addresses that pods use."""
        kubeflow = self.kubeflow.model_copy(update={"address": self.kubeflow.address_in_cluster})
        addresses = Addresses.from_namespace(self.namespace)
        return self.model_copy(
            update={"context": None, "addresses": addresses, "kubeflow": kubeflow}
        )
