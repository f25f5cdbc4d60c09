"""Opening a stack by name. Libraries are imported only after their environment is set."""

import os
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING

from pipelines import environment
from sigmodels.errors import InkproofError
from sigmodels.registry.model_store import ModelStore
from sigmodels.storage.workspace import Workspace
from steps.progress import log_info

if TYPE_CHECKING:
    from pipelines.stacks.base import Stack
    from pipelines.stacks.cluster import ClusterStack
    from pipelines.stacks.definition import StackDefinition
    from sigmodels.storage.blobs import BlobStore


class BusyError(InkproofError):
    def __init__(
        self, message: str = "A run is under way on this stack. Try again when it has ended."
    ) -> None:
        super().__init__(message)


def lock_workspace(workspace: Workspace, wait: bool = True) -> AbstractContextManager[None]:
    """Acquire the workspace's run lock. If it is held, `wait` for it or raise `BusyError`."""

    def on_wait() -> None:
        if not wait:
            raise BusyError
        log_info(f"Another run is using {workspace.root}. Waiting for it to end; Ctrl-C gives up.")

    return workspace.acquire_lock(on_wait)


def load_definition(name: str | None, workspace: Workspace) -> "StackDefinition | None":
    """Return the definition of the cluster `name`, or None for the local stack."""
    if name in {None, "local"}:
        return None
    from pipelines.stacks.definition import StackDefinition

    return StackDefinition.load(str(name), workspace)


def get_stack_key(name: str | None, workspace: Workspace) -> str:
    """Return the stack's name in the signers' database, which several workspaces may share."""
    definition = load_definition(name, workspace)
    return definition.name if definition else f"local:{workspace.get_id()}"


def list_stack_keys(name: str | None, workspace: Workspace) -> set[str]:
    """Return the keys of the stack `name` and the workspace's others, unless they never ran."""
    from pipelines.stacks.definition import StackDefinition

    keys = {definition.name for definition in StackDefinition.load_all(workspace)}
    if definition := load_definition(name, workspace):  # A pod has it without registering it.
        keys.add(definition.name)
    if workspace.has_runs():
        keys.add(get_stack_key(None, workspace))
    return keys


def open_serving_store(name: str | None, workspace: Workspace) -> ModelStore:
    """Open the store from which to load models. A service has its own account and no kubeconfig."""
    if name is not None or not (address := os.environ.get("INKPROOF_REGISTRY_URL")):
        return open_model_store(name, workspace)
    username = os.environ.get("INKPROOF_REGISTRY_USERNAME", "")
    password = os.environ.get("INKPROOF_REGISTRY_PASSWORD", "")
    return ModelStore(environment.authenticate_mlflow(address, username, password), "")


def open_model_store(name: str | None, workspace: Workspace) -> ModelStore:
    """Open the stack's registry and blobs, without ZenML and without the run lock."""
    if not (definition := load_definition(name, workspace)):
        return ModelStore.from_workspace(workspace)
    from pipelines.stacks.access import connect_model_store, read_credentials

    return connect_model_store(definition, read_credentials(definition))


@contextmanager
def open_stack(
    name: str | None, workspace: Workspace, wait: bool = True, deletes: bool = False
) -> Iterator["Stack"]:
    """Open a stack for pipelines, in a process that runs only Inkproof.

    Args:
        name: A registered cluster, or None for the local stack.
        workspace: The workspace.
        wait: Whether to wait for the local stack's run lock instead of raising `BusyError`.
        deletes: Whether the caller deletes images, which excludes all commands that store them.
    """
    from sigmodels.storage.leases import acquire_deletion_lease, acquire_storage_lease

    with ExitStack() as resources:
        stack: Stack
        if definition := load_definition(name, workspace):
            from pipelines.stacks.checks import require_ready

            require_ready(definition)
            stack = resources.enter_context(open_cluster(definition))
        else:
            resources.enter_context(lock_workspace(workspace, wait))
            environment.confine_to_workspace(workspace)
            from pipelines.stacks.local import LocalStack

            stack = LocalStack(workspace)
        blobs = stack.model_store.blobs
        if deletes:
            resources.enter_context(acquire_deletion_lease(blobs))
        elif definition:
            resources.enter_context(acquire_storage_lease(blobs))
        yield stack
        if deletes and definition:
            sync_blocklist(definition, workspace, blobs)


@contextmanager
def open_cluster(definition: "StackDefinition") -> Iterator["ClusterStack"]:
    """Connect ZenML and MLflow to a cluster, in a process that runs only Inkproof."""
    from pipelines.stacks import access

    credentials = access.read_credentials(definition)
    variables = credentials | access.build_server_variables(definition.addresses)
    with TemporaryDirectory() as directory:
        variables |= {"ZENML_CONFIG_PATH": directory, "ZENML_REPOSITORY_PATH": directory}
        # The user's kubeconfig may authenticate with their own AWS variables.
        environment.set_variables(
            {name: value for name, value in variables.items() if not name.startswith("AWS_")}
        )
        model_store = access.connect_model_store(definition, credentials)
        if definition.orchestrator == "kubeflow":
            from pipelines.stacks.kubeflow import KubeflowStack

            yield KubeflowStack(definition, model_store, Path(directory))
        else:
            from pipelines.stacks.kubernetes import KubernetesStack

            yield KubernetesStack(definition, model_store, Path(directory))


def sync_blocklist(definition: "StackDefinition", workspace: Workspace, blobs: "BlobStore") -> bool:
    """Merge a cluster's erased writers with the workspace's copy, and return whether there are any.

    The copy outlives an interrupted restore and the loss of the cluster.
    """
    from sigmodels.storage.blobs import BlobStore
    from sigmodels.storage.erased_writers import ErasedWriters

    local_blobs = BlobStore(str(workspace.stacks / definition.name))
    ErasedWriters.load(blobs).merge_into(local_blobs)
    merged = ErasedWriters.load(local_blobs)
    merged.merge_into(blobs)
    return bool(merged.images)
