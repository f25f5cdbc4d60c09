"""Pruning of old runs. Their parameters and metrics stay in MLflow."""

from collections import Counter
from uuid import UUID

from zenml.enums import ExecutionStatus

from pipelines.deletion import FileDeleter
from pipelines.deletion_results import PruneResult
from pipelines.lineage import Lineage
from sigmodels.registry.champion_history import ChampionHistory
from sigmodels.registry.model_store import ModelStore
from sigmodels.registry.names import GENERATOR_MODEL_NAME, VERIFIER_MODEL_NAME
from sigmodels.registry.training_record import TrainingRecord
from sigmodels.storage.workspace import Workspace
from steps.tracking import find_pipeline_run, get_step_run_id


def prune_runs(
    model_store: ModelStore, keep: int, dry_run: bool, workspace: Workspace
) -> PruneResult:
    """Delete the files and model versions of old runs.

    The champion, the rollback target and all versions with an alias are retained, with their runs.

    Args:
        model_store: The registry and blobs of the active stack.
        keep: The number of newest runs to retain for each pipeline.
        dry_run: Whether to report without deleting.
        workspace: The workspace that holds the runs' reports.

    Returns:
        What was deleted and retained.
    """
    registry = model_store.registry
    lineage = Lineage(model_store.blobs, dry_run)
    deleter = FileDeleter(model_store, workspace, dry_run)
    protected_versions = {
        *ChampionHistory(registry).get_state().champions[-2:],
        *registry.get_aliases().values(),
    }
    retained_run_ids, retained_versions = _select_retained(lineage, keep, protected_versions)
    retained_versions &= registry.list_versions().keys()
    retained_steps = [
        step for run in lineage.runs if run.id in retained_run_ids for step in run.steps.values()
    ]
    # A cached step's files belong to the earlier step that computed them.
    retained_step_ids = {step.original_step_run_id or step.id for step in retained_steps}

    old_runs = [run for run in lineage.runs if run.id not in retained_run_ids]
    for run in old_runs:
        steps = [
            step
            for step in run.steps.values()
            if step.id not in retained_step_ids and step.status != ExecutionStatus.CACHED
        ]
        deleter.delete_outputs(steps)
        for run_id in filter(None, map(get_step_run_id, steps)):
            deleter.delete_logged_files(run_id)
        if tracked_run := find_pipeline_run(run.id):
            deleter.delete_logged_files(tracked_run.id)
        deleter.delete_report(run)
    retained_generators = set(map(registry.find_generator_version, retained_versions))
    for version in registry.list_versions(GENERATOR_MODEL_NAME).keys() - retained_generators:
        deleter.delete_version(version, GENERATOR_MODEL_NAME)
    deleted_versions = sorted(registry.list_versions().keys() - retained_versions)
    for version in deleted_versions:
        deleter.delete_version(version, VERIFIER_MODEL_NAME)

    retained_entries = lineage.get_entries(retained_steps)
    retained_images = {image for entry in retained_entries.values() for image in entry.images}
    for version in retained_versions:
        if record := TrainingRecord.load(model_store.blobs, version):
            retained_images.update(record.data.list_image_hashes())
            retained_images.update(record.holdout.scans.list_image_hashes())
    deleter.delete_images(retained_images)
    deleter.delete_blobs("checkpoints", {str(step.cache_key) for step in retained_steps})
    deleter.delete_blobs("versions", set(map(str, retained_versions)))
    deleter.delete_orphans(lineage)
    deleter.delete_entries(lineage, lineage.entries.keys() - retained_entries.keys())
    return PruneResult(
        runs=len(old_runs),
        versions=deleted_versions,
        spared_versions=sorted(retained_versions),
        freed_bytes=deleter.freed_bytes,
    )


def _select_retained(
    lineage: Lineage, keep: int, protected_versions: set[int]
) -> tuple[set[UUID], set[int]]:
    """Return the ids of the runs to retain, and the verifier versions to retain."""
    run_counts = Counter[str]()
    run_ids = set[UUID]()
    registered_versions = set[int]()
    for run in lineage.runs:
        pipeline_name = run.name.partition("-")[0]
        run_counts[pipeline_name] += 1
        entries = lineage.get_entries(run.steps.values()).values()
        versions = {entry.model_version for entry in entries if entry.model_version}
        is_newest_of_protected = versions & (protected_versions - registered_versions)
        if run_counts[pipeline_name] <= keep or is_newest_of_protected:
            run_ids.add(run.id)
            registered_versions |= versions
    return run_ids, protected_versions | registered_versions
