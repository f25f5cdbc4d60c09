"""Monitoring live traffic for drift."""

import pandas as pd

from inkproof.api.client import Client
from inkproof.api.inputs import ModelName
from pipelines.monitoring import (
    DEFAULT_EARLIER_PERIOD,
    DEFAULT_RECENT_PERIOD,
    MonitorResult,
    run_monitor,
)
from sigmodels.signers import monitoring

__all__ = ["MonitorResult", "count_decisions_by_day", "monitor"]


def monitor(
    client: Client,
    *,
    recent: str | int = DEFAULT_RECENT_PERIOD,
    earlier: str | int = DEFAULT_EARLIER_PERIOD,
    challenger: ModelName = None,
    track: bool = True,
) -> MonitorResult:
    """Compare the decisions of a recent period with those of the period before it.

    Args:
        recent: Days as in `"7d"`, hours as in `"12h"`, or a number of decisions.
        earlier: The length of the baseline period, in the same forms.
        challenger: A model that rescores the recent signatures beside the served model.
        track: Whether to log the result to MLflow.

    Returns:
        Each metric in both periods, and whether it changed significantly.
    """
    models = [] if challenger is None else [client.load_model(), client.load_model(challenger)]
    model_store = client.model_store if track else None
    return run_monitor(client.workspace, recent, earlier, models, model_store)


def count_decisions_by_day(client: Client, days: int) -> pd.DataFrame:
    """Return the columns `day`, `verdict`, `decisions` (a count) and `ratios` (a sum)."""
    return monitoring.count_decisions_by_day(client.database, days)
