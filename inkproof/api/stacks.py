"""Provisioning, checking, backing up and restoring the clusters on which pipelines run."""

from functools import partial
from pathlib import Path

from inkproof.api.child_process import run_in_child_process
from inkproof.api.client import Client
from inkproof.api.inputs import PathLike, Settings, to_assignments
from pipelines.stacks.definition import LOCAL, CheckResult, StackDefinition
from pipelines.stacks.lookup import open_cluster
from sigmodels.storage.workspace import Workspace
from sigmodels.types import FrozenModel
from steps.progress import log_info

__all__ = ["LOCAL", "CheckResult", "StackCheck", "StackDefinition"]


class StackCheck(FrozenModel):
    """The readiness of a stack."""

    name: str
    """The stack's name."""
    ready: bool
    """Whether every check passed."""
    checks: list[CheckResult]
    """Each checked `part`, with its `problem` or None."""


def create_stack_secrets(client: Client, file: PathLike, *, settings: Settings = ()) -> list[str]:
    """Create the missing Kubernetes Secrets with random passwords, and return their names.

    Args:
        file: A stack definition, as in `infra/stacks`.
        settings: Overrides for its keys.
    """
    definition = StackDefinition.from_file(Path(file), to_assignments(settings))
    return run_in_child_process(partial(_create_secrets, definition))


def register_stack(client: Client, file: PathLike, *, settings: Settings = ()) -> StackCheck:
    """Register a stack with its ZenML server and the workspace, if its servers answer.

    Args:
        file: A stack definition, as in `infra/stacks`.
        settings: Overrides for its keys.

    Returns:
        The result of checking the stack.
    """
    definition = StackDefinition.from_file(Path(file), to_assignments(settings))
    return run_in_child_process(partial(_register_stack, definition, client.workspace))


def check_stack(client: Client, name: str) -> StackCheck:
    """Report which parts of the registered stack `name` are unreachable or missing."""
    return run_in_child_process(partial(_check_stack, StackDefinition.load(name, client.workspace)))


def list_stacks(client: Client) -> list[StackDefinition]:
    """List the registered clusters. The local stack is not among them."""
    return StackDefinition.load_all(client.workspace)


def back_up_stack(client: Client, name: str, directory: PathLike) -> None:
    """Copy the databases, buckets and passwords of the stack `name` into an empty `directory`."""
    definition = StackDefinition.load(name, client.workspace)
    run_in_child_process(partial(_back_up_stack, definition, Path(directory)))


def restore_stack(client: Client, name: str, directory: PathLike) -> None:
    """Replace the state of the stack `name` with the backup in `directory`, and restart it.

    People who were erased after the backup are erased again.
    """
    definition = StackDefinition.load(name, client.workspace)
    run_in_child_process(partial(_restore_stack, definition, client.workspace, Path(directory)))


def _create_secrets(definition: StackDefinition) -> list[str]:
    from pipelines.stacks.provisioning import create_secrets

    return create_secrets(definition)


def _register_stack(definition: StackDefinition, workspace: Workspace) -> StackCheck:
    from pipelines.stacks import access, checks, provisioning

    definition = access.pin_context(definition)
    if checks.are_servers_reachable(definition):
        provisioning.create_buckets(definition)
        provisioning.create_reader_account(definition)
        with open_cluster(definition) as stack:
            stack.register()
        definition.save(workspace)
        log_info(f"Registered the stack {definition.name}.")
    return _check_stack(definition)


def _check_stack(definition: StackDefinition) -> StackCheck:
    from pipelines.stacks import checks

    results = checks.check_stack(definition)
    is_ready = not any(result.problem for result in results)
    return StackCheck(name=definition.name, ready=is_ready, checks=results)


def _back_up_stack(definition: StackDefinition, directory: Path) -> None:
    from pipelines.stacks.backup import create_backup

    with open_cluster(definition) as stack:
        stack.require_idle()
        create_backup(definition, directory)


def _restore_stack(definition: StackDefinition, workspace: Workspace, directory: Path) -> None:
    from pipelines.stacks import backup
    from pipelines.stacks.lookup import sync_blocklist

    with open_cluster(definition) as stack:
        stack.require_idle()
        blobs = stack.model_store.blobs
        sync_blocklist(definition, workspace, blobs)
        backup.restore_backup(definition, directory)
        try:
            # Before the restart, which ends the user's port forwarding. In a new process, as this
            # one's ZenML client has cached ids from the replaced database.
            if sync_blocklist(definition, workspace, blobs):
                run_in_child_process(partial(_reapply_erasures, definition, workspace), always=True)
        finally:
            backup.restart_servers(definition)


def _reapply_erasures(definition: StackDefinition, workspace: Workspace) -> None:
    with open_cluster(definition) as stack:
        from pipelines.erasure import Eraser

        Eraser(stack.model_store, workspace).reapply_erasures()
