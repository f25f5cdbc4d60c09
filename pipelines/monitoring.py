"""One run of the monitor, from a user or a schedule, logged to MLflow."""

from collections.abc import Sequence
from contextlib import ExitStack

from pipelines.stacks.lookup import lock_workspace
from sigmodels.inference.model import VerificationModel
from sigmodels.registry.model_store import ModelStore
from sigmodels.signers import monitoring
from sigmodels.signers.database import Database
from sigmodels.signers.monitoring import MIN_DECISIONS, DriftMetric, VerdictChange
from sigmodels.storage.workspace import Workspace, initialize_atomically
from sigmodels.types import FrozenModel

DEFAULT_RECENT_PERIOD = "7d"
DEFAULT_EARLIER_PERIOD = "28d"
EXPERIMENT = "inkproof-monitor"


class MonitorResult(FrozenModel):
    """How recent decisions differ from earlier ones."""

    moved: bool
    """Whether any metric changed significantly."""
    findings: list[str]
    """A sentence on each change."""
    recent_decisions: int
    """How many decisions the recent period has. Retries do not count."""
    earlier_decisions: int
    """The same for the earlier period."""
    measures: list[DriftMetric]
    """For each `name`, its `earlier` and `recent` value, and whether it `moved`."""
    challenger: list[VerdictChange] | None = None
    """For each verdict `now` and verdict `then`: the `decisions`, and the reviewers' outcomes."""
    mlflow_run: str | None = None
    """The run's id in MLflow."""


def run_monitor(
    workspace: Workspace,
    recent: str | int = DEFAULT_RECENT_PERIOD,
    earlier: str | int = DEFAULT_EARLIER_PERIOD,
    models: Sequence[VerificationModel] = (),
    log_to: ModelStore | None = None,
) -> MonitorResult:
    """Compare two consecutive periods of decisions.

    Args:
        workspace: Locates the signers' database.
        recent: The recent period's length: days as in 7d, hours as in 12h, or a decision count.
        earlier: The baseline period's length.
        models: Empty, or the served model and a challenger, which rescore the recent signatures.
        log_to: If given, the result is logged to its MLflow server.
    """
    database = Database.from_workspace(workspace)
    before, after = monitoring.read_periods(database, recent, earlier)
    metrics = monitoring.compare_periods(before, after)
    findings = [metric.describe_change() for metric in metrics if metric.moved]
    new_models = {*after.decisions["model"]} - {*before.decisions["model"]}
    if findings and new_models:
        findings.append(f"The model has changed too, to {' and '.join(sorted(new_models))}.")
    too_few = f"There are too few decisions to compare. Each period needs {MIN_DECISIONS}."
    result = MonitorResult(
        moved=bool(findings),
        findings=findings or ["Nothing has moved." if metrics else too_few],
        recent_decisions=len(after.decisions),
        earlier_decisions=len(before.decisions),
        measures=metrics,
        challenger=monitoring.rescore_signatures(database, after, *models) if models else None,
    )
    if log_to is None:
        return result
    return result.model_copy(update={"mlflow_run": _log_result(result, log_to)})


def _log_result(result: MonitorResult, model_store: ModelStore) -> str:
    """Log `result` as an MLflow run, and return the run's id."""
    metrics = result.model_dump(include={"moved", "recent_decisions", "earlier_decisions"})
    for metric in result.measures:
        metrics[f"{metric.name}.earlier"] = metric.earlier
        metrics[f"{metric.name}.recent"] = metric.recent
    for change in result.challenger or ():
        metrics[f"challenger.{change.now} to {change.then}"] = change.decisions
    workspace = model_store.workspace
    artifact_uri = (workspace.mlflow / "artifacts").as_uri() if workspace else None
    with ExitStack() as contexts:
        if workspace and not workspace.has_runs():
            contexts.enter_context(lock_workspace(workspace))
            contexts.enter_context(initialize_atomically(workspace.mlflow))
        description = " ".join(result.findings)
        return model_store.registry.log_run(EXPERIMENT, artifact_uri, metrics, description)
