"""The review queue, and the record of decisions."""

from pathlib import Path
from typing import get_args

from inkproof.api.client import Client
from inkproof.api.inputs import DateLike, ModelName, PathLike, to_utc_datetime
from inkproof.api.output_files import open_output_file, write_output_file
from inkproof.api.signers import Confirmation, UnconfirmedError, create_enroller, get_confirmation
from sigmodels.data.spreadsheets import format_csv_line
from sigmodels.errors import BadInputError
from sigmodels.host import get_current_user
from sigmodels.inference.decision_rule import Verdict
from sigmodels.inference.model import VerificationModel
from sigmodels.signers.records import (
    DecisionDetails,
    DecisionFilter,
    DecisionRecord,
    Finding,
    KeptSignature,
    UnknownDecisionError,
    iterate_decisions,
    read_decision_details,
)
from sigmodels.signers.reviews import ConcurrentFindingError, add_finding
from sigmodels.signers.settings import (
    ReviewSettings,
    count_expired_signatures,
    delete_expired_signatures,
    read_settings,
    write_settings,
)
from sigmodels.types import Label

__all__ = [
    "ConcurrentFindingError",
    "DecisionDetails",
    "DecisionRecord",
    "Finding",
    "KeptSignature",
    "ReviewSettings",
    "UnknownDecisionError",
]

EXPORTED_COLUMNS = (
    *("decision", "time", "signer", "item", "verdict", "outcome", "log10_likelihood_ratio"),
    *("reasons", "page", "model", "accept_above", "reject_below", "caller", "retry_of"),
    "reason_codes",
)


class Resolution(DecisionDetails):
    """A decision, after a finding was added."""

    notes: list[str]
    """Side effects, such as a reference that was added, retired or restored."""


def list_reviews(
    client: Client, *, signer: str | None = None, limit: int | None = None, after: str | None = None
) -> list[DecisionRecord]:
    """Return the review queue, the oldest decision first.

    Args:
        signer: Selects one signer's decisions.
        limit: The most decisions to return.
        after: The id of the decision after which to continue.
    """
    filters = DecisionFilter(signer, waiting=True)
    return list(iterate_decisions(client.database, filters, limit, after))


def resolve(
    client: Client,
    decision: str,
    outcome: Label,
    *,
    note: str = "",
    signature: int | None = None,
    as_reference: bool = False,
    confirm: Confirmation = False,
    findings_seen: int | None = None,
    reviewer: str | None = None,
    supervisor: bool = True,
    model: ModelName | VerificationModel = None,
) -> Resolution:
    """Record a reviewer's finding. Any decision can be resolved, and a correction is a new finding.

    Args:
        decision: The decision's id.
        outcome: `genuine` or `forged`.
        note: The reviewer's note.
        signature: The number of the signature that the finding is about. The default is that of
            the previous finding, or else 1, the signature that caused the verdict.
        as_reference: Whether to add the genuine signature to the references.
        confirm: As for `enrol`, whose checks `as_reference` runs.
        findings_seen: If given, nothing is recorded unless the decision has this many findings.
        reviewer: The reviewer's name. The default is your user name.
        supervisor: False forbids the finding to add, retire or restore a reference.
        model: The model that checks a new reference. The default is the served model.

    Returns:
        The decision with all its findings.
    """
    reviewer = reviewer or get_current_user()
    details, notes = add_finding(
        client.database,
        decision,
        outcome,
        reviewer,
        note=note,
        signature=signature,
        findings_seen=findings_seen,
        supervisor=supervisor,
        enroller=create_enroller(client, confirm, model, reviewer) if as_reference else None,
    )
    return Resolution(**dict(details), notes=notes)


def list_decisions(
    client: Client,
    signer: str | None = None,
    *,
    since: DateLike | None = None,
    until: DateLike | None = None,
    verdict: Verdict | None = None,
    item: str | None = None,
    limit: int | None = None,
    after: str | None = None,
) -> list[DecisionRecord]:
    """Return the recorded decisions that match, the newest first.

    Args:
        signer: Selects one signer's decisions.
        since: The first date or time, in UTC unless it has a zone.
        until: The last date, inclusive, or the end time.
        verdict: Selects one verdict.
        item: Selects one item number.
        limit: The most decisions to return.
        after: The id of the decision after which to continue.
    """
    filters = _create_filter(signer, since, until, verdict, item)
    return list(iterate_decisions(client.database, filters, limit, after))


def export_decisions(
    client: Client,
    file: PathLike,
    signer: str | None = None,
    *,
    since: DateLike | None = None,
    until: DateLike | None = None,
    verdict: Verdict | None = None,
    item: str | None = None,
    limit: int | None = None,
) -> int:
    """Write the decisions that `list_decisions` selects to the CSV `file`, and return the count."""
    filters = _create_filter(signer, since, until, verdict, item)
    records = iterate_decisions(client.database, filters, limit)
    row_count = 0
    with open_output_file(Path(file), [client.workspace.signers]) as output:
        output.write(format_csv_line(EXPORTED_COLUMNS).encode("utf-8-sig"))
        for record in records:
            fields = dict(record)
            fields |= {name: " ".join(fields[name]) for name in ("reasons", "reason_codes")}
            output.write(format_csv_line(fields[name] for name in EXPORTED_COLUMNS).encode())
            row_count += 1
    return row_count


def show_decision(
    client: Client, decision: str, *, html: PathLike | None = None
) -> DecisionDetails:
    """Return one decision with its images and findings.

    Args:
        decision: The decision's id.
        html: A path to which the decision is also written, as one self-contained page.
    """
    with client.database.transaction(writes=False) as connection:
        details = read_decision_details(connection, decision)
    if html:
        from sigmodels.signers.decision_page import render_decision_page

        content = render_decision_page(details).encode()
        write_output_file(Path(html), content, [client.workspace.signers])
    return details


def review_settings(
    client: Client,
    *,
    keep_days: int | None = None,
    audit_percent: float | None = None,
    confirm: Confirmation = False,
) -> ReviewSettings:
    """Change the given settings for every interface, and return all settings.

    Args:
        keep_days: For how many days verified signatures are kept.
        audit_percent: The percentage of automatic verdicts that is queued for a reviewer.
        confirm: Whether a lower `keep_days` may delete signatures. A function receives the
            warning and returns the answer.
    """
    arguments = {"keep_days": keep_days, "audit_percent": audit_percent}
    values = {name: value for name, value in arguments.items() if value is not None}
    with client.database.connect() as connection:
        current = read_settings(connection)
        if not values:
            return current
        new_days = read_settings(connection, **values).keep_days
        deleted_count = count_expired_signatures(connection, new_days)
        deleted_count -= count_expired_signatures(connection, current.keep_days)
    if deleted_count > 0:
        warning = (
            f"Keeping signatures for {new_days} days deletes {deleted_count:,} of them now. "
            "This cannot be undone."
        )
        if not get_confirmation(confirm, warning):
            raise UnconfirmedError(f"{warning} Nothing was changed. Confirm it to go on.")
    with client.database.transaction() as connection:
        settings = write_settings(connection, **values)
    delete_expired_signatures(client.database)
    return settings


def _create_filter(
    signer: str | None,
    since: DateLike | None,
    until: DateLike | None,
    verdict: str | None,
    item: str | None,
) -> DecisionFilter:
    if verdict not in {None, *get_args(Verdict)}:
        raise BadInputError(f"The verdict must be genuine, review or forged, not {verdict!r}.")
    end = to_utc_datetime(until, end_of_day=True)
    return DecisionFilter(signer, to_utc_datetime(since), end, verdict, item)
