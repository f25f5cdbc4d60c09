"""Erasure of a signer from the signers' database and from the stacks that trained on them."""

import os
from functools import partial

from inkproof.api.batch_journal import truncate_journals
from inkproof.api.child_process import run_in_child_process
from inkproof.api.client import Client
from pipelines.deletion_results import WriterErasure
from pipelines.stacks.definition import LOCAL
from pipelines.stacks.lookup import get_stack_key, list_stack_keys
from sigmodels.errors import InkproofError
from sigmodels.host import get_current_user
from sigmodels.registry.model_store import ModelStore
from sigmodels.signers import training_data
from sigmodels.signers.database import URL_VARIABLE, Database
from sigmodels.signers.store import SignerStore
from sigmodels.signers.training_data import UNKNOWN_STACK, PendingErasure
from sigmodels.types import FrozenModel


class Erasure(FrozenModel):
    """What was erased of one person, and what was not."""

    removed: str
    """The signer's id."""
    erased: list[str]
    """What was deleted, in sentences."""
    kept: list[str]
    """What remains, in sentences."""
    complete: bool
    """Whether no stack holds training data of the signer any more."""
    pending_stacks: list[str]
    """The stacks that still do. `inkproof prune --stack NAME` erases it from each."""


def remove_signer(client: Client, signer: str, *, actor: str | None = None) -> Erasure:
    """Erase a signer's references, kept signatures, notes, item numbers and training data.

    Training data is erased from the client's stack. On every other stack that has read the signer
    from `enrolled`, the erasure stays pending until `prune` runs there.

    Args:
        signer: The exact id.
        actor: Who is recorded as having erased them. Default: the operating system's user name.

    Returns:
        What was erased, what remains, and the stacks on which the erasure is pending.
    """
    has_runs = client.model_store.has_runs()  # An unreachable stack fails before any change.
    removed = SignerStore(client.database).remove(signer, actor or get_current_user())
    truncate_journals(client.workspace)
    erased = [
        f"Their id, and their references: {removed.references:,}.",
        "Their kept signatures, and the notes, reasons and item numbers of their decisions.",
    ]
    kept = [
        "The time, verdict, outcome, caller and reviewer of their decisions: "
        f"{removed.decisions:,}.",
        "Your own files and backups, and data sets that came from files.",
    ]
    pending_stacks: list[str] = []
    if writer := removed.writer:
        result = None
        try:
            if has_runs and writer in _list_stack_erasures(client):
                erase_signers = partial(_erase_signers, client)
                result = run_in_child_process(erase_signers, always=True).get(writer)
        except (InkproofError, OSError) as error:
            kept.append(f"The stack's training data: {str(error).strip().splitlines()[-1]}")
        if result:
            erased.append(f"Their images in training data, and derived data: {result.scans:,}.")
            erased += [f"Generator version {version}." for version in result.generators]
            for model in result.models:
                kept.append(f"Version {model.version}, which was {model.use} on them.")
            kept.append("Hashes of their images, which exclude those images from later runs.")
        if pending := _list_pending_erasures(client).get(writer):
            pending_stacks = sorted({key.partition(":")[0] for key in pending.stacks})
            kept += map(_describe_pending_erasure, pending_stacks)
    return Erasure(
        removed=signer,
        erased=erased,
        kept=kept,
        complete=not pending_stacks,
        pending_stacks=pending_stacks,
    )


def finish_pending_erasures(client: Client, model_store: ModelStore) -> dict[str, WriterErasure]:
    """Erase the removed signers whom the client's open stack holds, and return them by writer."""
    from pipelines.erasure import Eraser

    if not Database.exists_for(client.workspace):
        return {}
    stack_key = get_stack_key(client.stack, client.workspace)
    results = {}
    for writer, images in _list_stack_erasures(client).items():
        results[writer] = Eraser(model_store, client.workspace).erase_signer(writer, images)
        training_data.complete_erasure(client.database, writer, stack_key)
    return results


def _erase_signers(client: Client) -> dict[str, WriterErasure]:
    with client.open_stack(wait=False, deletes=True) as stack:
        stack.require_idle()
        return finish_pending_erasures(client, stack.model_store)


def _list_stack_erasures(client: Client) -> dict[str, list[str]]:
    """Return the image hashes of each erasure that is pending on the client's stack, by writer."""
    stack_key = get_stack_key(client.stack, client.workspace)
    pending = _list_pending_erasures(client).items()
    return {writer: erasure.images for writer, erasure in pending if stack_key in erasure.stacks}


def _list_pending_erasures(client: Client) -> dict[str, PendingErasure]:
    """Return the pending erasures on all stacks, by writer.

    Earlier releases did not record which stack trained, so any stack of this workspace may have.
    A workspace with no stacks, such as a service pod's, cannot decide that for a shared database.
    """
    pending = training_data.list_pending_erasures(client.database)
    if any(UNKNOWN_STACK in erasure.stacks for erasure in pending.values()):
        stack_keys = list_stack_keys(client.stack, client.workspace)
        if stack_keys or not os.environ.get(URL_VARIABLE):
            training_data.assign_unknown_copies(client.database, stack_keys)
            return training_data.list_pending_erasures(client.database)
    return pending


def _describe_pending_erasure(stack: str) -> str:
    if stack == UNKNOWN_STACK:
        return "Their training data, until `inkproof prune` is run on the stack that trained."
    option = "" if stack == LOCAL else f" --stack {stack}"
    return f"Their training data on the stack {stack}, until `inkproof prune{option}` is run."
