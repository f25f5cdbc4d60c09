"""A scheduled training run, which trains only if the data, settings or code have changed."""

from pipelines import graphs
from pipelines.schedules.schedule import Schedule, ScheduledRun
from pipelines.stacks.base import Stack
from sigmodels.data.validation import SignatureCounts, select_usable_samples
from sigmodels.errors import CheckFailedError
from sigmodels.evaluation.audits.drift import detect_drift
from sigmodels.files import compute_sha256
from sigmodels.registry.names import CHAMPION
from sigmodels.registry.training_record import TrainingRecord
from sigmodels.storage.data_import import share_manifest
from sigmodels.storage.images import ImageStore
from sigmodels.storage.workspace import Workspace
from steps.progress import log_info
from steps.provenance import compute_code_hash
from steps.tracking import TrackedRun


def run_scheduled_training(
    schedule: Schedule, stack: Stack, workspace: Workspace, accept_shrinkage: bool
) -> ScheduledRun:
    """Import the schedule's data, compare it with the last run's, and train on it.

    Raises:
        BusyError: Another run is in progress.
        CheckFailedError: The data has shrunk beyond the limit, and `accept_shrinkage` is false.
    """
    stack.require_idle()
    blobs = stack.model_store.blobs
    config = stack.load_config(schedule.preset, schedule.config_file, schedule.assignments)
    manifests = [
        stack.import_signatures(list(uris), workspace)
        for uris in (schedule.sources, schedule.judge_on)
        if uris
    ]
    datasets = [select_usable_samples(manifest)[0] for manifest in manifests]
    fingerprint = compute_sha256(repr([*datasets, config, compute_code_hash(graphs.__name__)]))
    if fingerprint == schedule.memory.fingerprint:
        return ScheduledRun(event="unchanged", text="The data, settings and code are unchanged.")

    champion = stack.model_store.registry.find_version(CHAMPION)
    record = None if champion is None else TrainingRecord.load(blobs, champion)
    counts = SignatureCounts.from_samples(datasets[0])
    previous_counts = schedule.memory.census
    drift = None
    if record and not previous_counts:
        previous_counts = SignatureCounts.from_samples(record.data)
    if previous_counts and not accept_shrinkage:
        _check_shrinkage(previous_counts, counts, schedule)
    if record:
        drift = detect_drift(record.data, datasets[0], ImageStore(blobs).get)
    if drift:
        log_info(drift.format_summary())

    sources, *judge_on = (share_manifest(manifest, blobs) for manifest in manifests)
    finished_run = stack.run_pipeline(
        graphs.training, sources=sources, judge_on=judge_on[0] if judge_on else [], config=config
    )
    summary = stack.save_report(finished_run, workspace)[0].summary
    run = TrackedRun(summary.mlflow_run)
    run.set_tag("schedule", schedule.name)
    if drift:
        run.set_tag("drift", drift.format_summary())
        run.log_file("drift.json", drift.model_dump_json(indent=1))
    schedule.update_state(blobs, fingerprint=fingerprint, census=counts)
    has_new_champion = summary.promotion.promoted and summary.model_version != champion
    return ScheduledRun(
        event="promoted" if has_new_champion else "trained",
        text=f"Version {summary.model_version}: {summary.promotion.reason}",
        drift=drift,
    )


def _check_shrinkage(
    previous: SignatureCounts, current: SignatureCounts, schedule: Schedule
) -> None:
    min_fraction = 1 - schedule.max_shrink_percent / 100
    losses = [
        f"{name} {count:,} to {getattr(current, name):,}"
        for name, count in previous
        if getattr(current, name) < min_fraction * count
    ]
    if losses:
        raise CheckFailedError(
            f"The data has shrunk by more than {schedule.max_shrink_percent:g}%: "
            f"{', '.join(losses)}. If that is intended, run "
            f"`inkproof schedule run {schedule.name} --accept-shrinkage`."
        )
