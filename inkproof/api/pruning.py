"""Pruning of old runs, and erasure of a writer from the training data."""

from functools import partial

from inkproof.api.child_process import run_in_child_process
from inkproof.api.client import Client
from pipelines.deletion_results import PruneResult, WriterErasure
from sigmodels.errors import BadInputError
from steps.progress import log_info

__all__ = ["DEFAULT_KEEP", "PruneResult", "WriterErasure", "prune"]

DEFAULT_KEEP = 2


def prune(
    client: Client, *, keep: int | None = None, writer: str | None = None, dry_run: bool = False
) -> PruneResult | WriterErasure:
    """Delete the files of old runs and finish pending erasures, or erase one writer.

    The champion, the rollback target and every version with an alias are retained.

    Args:
        keep: The number of newest runs to retain for each pipeline. Default: 2.
        writer: A person to erase instead, as `DATASET/NAME`, a unique name or a ledger id.
        dry_run: Report without deleting.

    Returns:
        A `WriterErasure` if `writer` is given, and otherwise a `PruneResult`.
    """
    if writer is not None and keep is not None:
        raise BadInputError("--writer erases one person and prunes nothing, so it takes no --keep.")
    if keep is not None and keep < 0:
        raise BadInputError(f"keep is {keep}, but must be at least 0.")
    run_count = DEFAULT_KEEP if keep is None else keep
    return run_in_child_process(partial(_prune_stack, client, run_count, writer, dry_run))


def _prune_stack(
    client: Client, keep: int, writer: str | None, dry_run: bool
) -> PruneResult | WriterErasure:
    with client.open_stack(deletes=not dry_run) as stack:
        from inkproof.api.erasure import finish_pending_erasures
        from pipelines.erasure import Eraser
        from pipelines.pruning import prune_runs

        stack.require_idle()
        if writer is not None:
            return Eraser(stack.model_store, client.workspace, dry_run).erase_writer(writer)
        if not dry_run and (erasures := finish_pending_erasures(client, stack.model_store)):
            log_info(f"Signers whose erasure is now finished: {len(erasures):,}.")
        return prune_runs(stack.model_store, keep, dry_run, client.workspace)
