"""Drift detection: whether the decisions of a recent period differ from an earlier period's."""

import re
from collections import Counter
from datetime import datetime, timedelta
from itertools import groupby
from typing import NamedTuple

import numpy as np
import pandas as pd
import sqlalchemy as sql
from scipy import stats

from sigmodels.documents.reading import read_grey
from sigmodels.documents.sample import SignatureSample
from sigmodels.errors import BadInputError
from sigmodels.inference.model import VerificationModel
from sigmodels.signers.database import Database
from sigmodels.signers.schema import (
    decisions,
    get_utc_now,
    kept_signatures,
    outcomes,
    unreadable_files,
)
from sigmodels.signers.store import SignerStore
from sigmodels.types import FrozenModel

MIN_DECISIONS = 20
MAX_DECISIONS = 200_000
MAX_RESCORED = 2000
FAMILY_WISE_ERROR_RATE = 0.03
"""The fraction of unchanged periods that raise an alarm, over all metrics together."""
MIN_PERCENT_CHANGE = 1
MIN_LOG10_RATIO_CHANGE = 0.1
"""A smaller change is not reported, however significant it is."""
RATIO_METRIC = "mean log10 likelihood ratio"
_IS_NO_RETRY = decisions.c.retry_of.is_(None)


class DriftMetric(FrozenModel):
    name: str
    earlier: float
    recent: float
    moved: bool

    def format_cells(self) -> tuple[str, str, str]:
        """Return the name and the two values as table cells."""
        template = "{:.2f}" if self.name == RATIO_METRIC else "{:.1f}%"
        return self.name.capitalize(), template.format(self.earlier), template.format(self.recent)

    def describe_change(self) -> str:
        _, earlier, recent = self.format_cells()
        direction = "rose" if self.recent > self.earlier else "fell"
        return f"The {self.name} {direction} from {earlier} to {recent}."


class VerdictChange(FrozenModel):
    """The kept signatures that get verdict `now` from the served model, `then` from another."""

    now: str
    then: str
    decisions: int
    found_genuine: int
    found_forged: int


class Period(NamedTuple):
    start: datetime
    end: datetime
    decisions: pd.DataFrame
    unreadable_count: int
    overturned_count: int


def read_periods(
    database: Database, recent: str | int, earlier: str | int
) -> tuple[Period, Period]:
    """Return the earlier and the recent period. A length is as in 7d or 12h, or a row count."""
    with database.connect() as connection:
        recent_period = _read_period(connection, get_utc_now(), recent)
        return _read_period(connection, recent_period.start, earlier), recent_period


def _read_period(connection: sql.Connection, end: datetime, length: str | int) -> Period:
    if not (match := re.fullmatch(r"([1-9]\d{0,4})\s*([dh]?)", str(length).strip().lower())):
        raise BadInputError(
            f"{length!r} is no period. Give days as 7d, hours as 12h, or a number of decisions."
        )
    count = int(match[1])
    unit = {"d": timedelta(days=1), "h": timedelta(hours=1)}.get(match[2])
    start = end - count * unit if unit else datetime.min
    max_rows = MAX_DECISIONS if unit else count
    columns = decisions.c["time", "signer", "verdict", "log10_likelihood_ratio", "bitonal", "model"]
    rows = connection.execute(
        sql.select(*columns)
        .where(decisions.c.time >= start, decisions.c.time < end, _IS_NO_RETRY)
        .order_by(decisions.c.time.desc())
        .limit(max_rows)
    ).all()
    if len(rows) == max_rows:
        start = rows[-1].time
    unreadable_count = connection.scalars(
        sql.select(sql.func.count()).where(
            unreadable_files.c.time >= start, unreadable_files.c.time < end
        )
    ).one()
    overturned_count = connection.scalars(
        sql.select(sql.func.count(sql.distinct(decisions.c.id)))
        .join(outcomes)
        .where(outcomes.c.time >= start, outcomes.c.time < end, decisions.c.verdict != "review")
        .where(outcomes.c.outcome != decisions.c.verdict)
        # A genuine signature elsewhere in the document does not overturn `forged`.
        .where((outcomes.c.position == 0) | (outcomes.c.outcome == "forged"))
    ).one()
    table = pd.DataFrame(rows, columns=["time", "signer", "verdict", "ratio", "bitonal", "model"])
    return Period(start, end, table, unreadable_count, overturned_count)


def compare_periods(earlier: Period, recent: Period) -> list[DriftMetric]:
    """Test each metric for a change, with a Bonferroni correction.

    Returns:
        The metrics, or none if either period has fewer than `MIN_DECISIONS` decisions.
    """
    totals = np.array([len(earlier.decisions), len(recent.decisions)])
    if totals.min() < MIN_DECISIONS:
        return []
    table = pd.concat(
        [earlier.decisions.assign(recent=False), recent.decisions.assign(recent=True)],
        ignore_index=True,
    )
    series = {
        f"share of {verdict} verdicts": 100 * (table["verdict"] == verdict).astype(float)
        for verdict in ("genuine", "review", "forged")
    }
    series[RATIO_METRIC] = table["ratio"].astype(float)
    series["share of 1-bit scans"] = 100 * table["bitonal"].astype(float)
    unreadable = np.array([earlier.unreadable_count, recent.unreadable_count])
    overturned = np.array([earlier.overturned_count, recent.overturned_count])
    proportions = {
        "share of unreadable files": (unreadable, totals + unreadable),
        "share of overturned verdicts": (overturned, totals),
    }
    alpha = FAMILY_WISE_ERROR_RATE / (len(series) + len(proportions))
    metrics = []
    for name, values in series.items():
        observations = table[["signer", "recent"]].assign(value=values).dropna(subset="value")
        if observations["recent"].nunique() == 2:
            before, after = observations.groupby("recent")["value"].mean()
            min_change = MIN_LOG10_RATIO_CHANGE if name == RATIO_METRIC else MIN_PERCENT_CHANGE
            moved = abs(after - before) >= min_change and _compute_p_value(observations) < alpha
            metrics.append(DriftMetric(name=name, earlier=before, recent=after, moved=moved))
    for name, (counts, denominators) in proportions.items():
        before, after = 100 * counts / denominators
        moved = stats.fisher_exact(np.column_stack([counts, totals])).pvalue < alpha
        metrics.append(DriftMetric(name=name, earlier=before, recent=after, moved=moved))
    return metrics


def _compute_p_value(observations: pd.DataFrame) -> float:
    """Run a two-sided t-test on the difference of means, with errors clustered by signer."""
    by_period = observations.groupby("recent")["value"]
    residuals = observations["value"] - by_period.transform("mean")
    influence = residuals / by_period.transform("size") * np.where(observations["recent"], 1, -1)
    by_signer = influence.groupby(observations["signer"].fillna("")).sum()
    clustered_variance = (by_signer**2).sum() * len(by_signer) / max(len(by_signer) - 1, 1)
    independent_variance = observations["value"].var() * (1 / by_period.size()).sum()
    standard_error = np.sqrt(max(clustered_variance, independent_variance))
    statistic = abs(by_period.mean().diff().iloc[1]) / standard_error
    return float(2 * stats.t.sf(statistic, max(len(by_signer) - 1, 30)))


def rescore_signatures(
    database: Database, period: Period, served: VerificationModel, challenger: VerificationModel
) -> list[VerdictChange]:
    """Verify the newest kept signatures of `period` with both models, and record nothing."""
    latest_outcome = (
        sql.select(outcomes.c.outcome)
        .filter_by(decision=decisions.c.id, position=0)
        .order_by(outcomes.c.number.desc())
        .limit(1)
    )
    query = (
        sql.select(decisions.c.signer, latest_outcome.label("outcome"), kept_signatures.c.png)
        .join_from(decisions, kept_signatures)
        .where(decisions.c.time >= period.start, decisions.c.instructive)
        .where(kept_signatures.c.position == 0, kept_signatures.c.png.is_not(None))
        .order_by(decisions.c.time.desc())
        .limit(MAX_RESCORED)
    )
    with database.connect() as connection:
        rows = sorted(connection.execute(query), key=lambda row: row.signer)
    counts = Counter[tuple[str, str, str | None]]()
    for signer, signer_rows in groupby(rows, lambda row: row.signer):
        if not (references := SignerStore(database).load_references(signer).active):
            continue  # Version 0.1 could retire a signer's last reference.
        prepared = [(model, model.prepare_references(references)) for model in (served, challenger)]
        for row in signer_rows:
            sample = SignatureSample.from_crop("", read_grey(row.png))
            now, then = (model.verify_samples([sample], template) for model, template in prepared)
            if not now.deciding.copy_of:  # Otherwise it has become a reference since.
                counts[now.decision.verdict, then.decision.verdict, row.outcome] += 1
    return [
        VerdictChange(
            now=pair[0],
            then=pair[1],
            decisions=sum(count for key, count in counts.items() if key[:2] == pair),
            found_genuine=counts[*pair, "genuine"],
            found_forged=counts[*pair, "forged"],
        )
        for pair in sorted({key[:2] for key in counts})
    ]


def count_decisions_by_day(database: Database, days: int) -> pd.DataFrame:
    """Return the columns `day`, `verdict`, `decisions` (a count) and `ratios` (a sum)."""
    groups = sql.func.date(decisions.c.time), decisions.c.verdict
    query = (
        sql.select(*groups, sql.func.count(), sql.func.sum(decisions.c.log10_likelihood_ratio))
        .where(decisions.c.time >= get_utc_now() - timedelta(days), _IS_NO_RETRY)
        .group_by(*groups)
    )
    with database.connect() as connection:
        rows = connection.execute(query).all()
    table = pd.DataFrame(rows, columns=["day", "verdict", "decisions", "ratios"])
    return table.assign(day=table["day"].astype(str))
