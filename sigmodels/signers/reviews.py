"""Recording a reviewer's finding, and applying it to kept signatures and references."""

from dataclasses import dataclass
from typing import Any

import sqlalchemy as sql

from sigmodels.documents.reading import read_grey
from sigmodels.documents.sample import SignatureSample
from sigmodels.errors import BadInputError
from sigmodels.imaging.skeleton import Skeleton
from sigmodels.inference.copies.retrieval import compute_fingerprint
from sigmodels.inference.references import MAX_REFERENCES
from sigmodels.signers.database import Database
from sigmodels.signers.enrolment import Enroller
from sigmodels.signers.ids import MAX_ID_LENGTH, lock_signer, validate_text
from sigmodels.signers.records import (
    DecisionDetails,
    Finding,
    SignatureRecord,
    read_decision_details,
    read_decision_row,
    read_findings,
    read_signature_outcomes,
    read_signature_records,
)
from sigmodels.signers.schema import decisions, get_utc_now, kept_signatures, outcomes
from sigmodels.signers.store import (
    insert_references,
    log_change,
    read_reference_rows,
    update_reference,
)
from sigmodels.types import Label

MAX_NOTE_LENGTH = 4000


class ConcurrentFindingError(BadInputError):
    pass


@dataclass(frozen=True)
class _Subject:
    """The signature that a finding is about."""

    decision: sql.Row[Any]
    signature: SignatureRecord
    findings: list[Finding]

    @classmethod
    def from_database(
        cls, connection: sql.Connection, decision: str, number: int | None
    ) -> "_Subject":
        row = read_decision_row(connection, decision)
        if row.signer is None:
            raise BadInputError(f"The signer of decision {row.id} has been erased.")
        if row.retry_of:
            row = read_decision_row(connection, row.retry_of)
        findings = read_findings(connection, row.id)
        if number is None:
            number = findings[-1].signature if findings else 1
        signatures = _list_signatures(row)
        if number not in range(1, len(signatures) + 1):
            raise BadInputError(
                f"Decision {row.id} has no signature {number!r}. It has {len(signatures)}."
            )
        return cls(row, signatures[number - 1], findings)

    @property
    def key(self) -> dict[str, Any]:
        """The primary key in `kept_signatures`."""
        return {"decision": self.decision.id, "position": self.signature.position}

    def is_source_of(self, reference: sql.Row[Any]) -> bool:
        return _is_source(self.decision.id, self.signature, reference)


def add_finding(
    database: Database,
    decision: str,
    outcome: Label,
    reviewer: str,
    *,
    note: str = "",
    signature: int | None = None,
    findings_seen: int | None = None,
    supervisor: bool = True,
    enroller: Enroller | None = None,
) -> tuple[DecisionDetails, list[str]]:
    """Record a finding on one signature of a decision.

    Args:
        database: The signers' database.
        decision: The decision's id. A finding on a retry applies to the first decision.
        outcome: What the reviewer found.
        reviewer: The reviewer's name.
        note: The reviewer's note.
        signature: The signature's number. The default is that of the last finding, or else 1.
        findings_seen: If given, the decision must have exactly this many findings.
        supervisor: Whether the finding may add, retire or restore references.
        enroller: If given, the signature becomes a reference once it passes these checks.

    Returns:
        The updated decision, and a sentence on each consequence.
    """
    if outcome not in {"genuine", "forged"}:
        raise BadInputError(f"The outcome must be genuine or forged, not {outcome!r}.")
    if enroller and outcome != "genuine":
        raise BadInputError("Only a genuine signature can become a reference.")
    if enroller and not supervisor:
        raise BadInputError("Only a supervisor can add a reference.")
    note = validate_text(note, "A note", MAX_NOTE_LENGTH).strip()
    validate_text(reviewer, "A reviewer's name", MAX_ID_LENGTH)
    with database.connect() as connection:
        subject = _Subject.from_database(connection, decision, signature)
    samples, notes = _check_new_reference(enroller, subject) if enroller else ([], [])
    with database.transaction() as connection:
        lock_signer(connection, subject.decision.signer)
        subject = _Subject.from_database(connection, decision, subject.signature.position + 1)
        previous = [
            f"{last.reviewer} had found it {last.outcome}, at {last.time[:16]} UTC."
            for last in subject.findings[-1:]
        ]
        if findings_seen not in {None, len(subject.findings)}:
            raise ConcurrentFindingError(
                " ".join(
                    ["It has changed since you opened it.", *previous, "Nothing was recorded."]
                )
            )
        _insert_finding(connection, subject, outcome, reviewer, note)
        notes = previous + notes + _update_references(connection, subject, reviewer, supervisor)
        if enroller:
            notes += _add_reference(connection, subject, samples, reviewer)
        return read_decision_details(connection, decision), notes


def _list_signatures(row: sql.Row[Any]) -> list[SignatureRecord]:
    """Return the signatures of `row` by position. Schema 2 recorded no location."""
    unlocated = SignatureRecord(0, 1, (), row.questioned_image, False)
    return sorted(read_signature_records(row)) or [unlocated]


def _is_source(decision_id: str, signature: SignatureRecord, reference: sql.Row[Any]) -> bool:
    """Return whether `reference` was made from `signature`, by a reviewer or from the same file."""
    if (reference.decision, reference.position) == (decision_id, signature.position):
        return True
    # A pasted copy of a reference is not trainable, and says nothing against that reference.
    return signature.is_trainable and reference.image == signature.image


def _insert_finding(
    connection: sql.Connection, subject: _Subject, outcome: Label, reviewer: str, note: str
) -> None:
    decision_id = subject.decision.id
    finding = {"reviewer": reviewer, "outcome": outcome, "note": note, "time": get_utc_now()}
    connection.execute(
        outcomes.insert().values(number=len(subject.findings) + 1, **subject.key, **finding)
    )
    has_forgery = "forged" in read_signature_outcomes(connection, decision_id).values()
    connection.execute(
        decisions.update()
        .where((decisions.c.id == decision_id) | (decisions.c.retry_of == decision_id))
        .values(outcome="forged" if has_forgery else "genuine", waiting=None)
    )
    values: dict[str, Any] = {"forged": outcome == "forged"}
    if not subject.signature.is_judged:  # The finding says that it was meant as the signer's.
        query = sql.select(kept_signatures.c.shape).filter_by(**subject.key)
        if skeleton := connection.scalar(query):
            values["fingerprint"] = compute_fingerprint(Skeleton.from_bytes(skeleton))
    connection.execute(kept_signatures.update().filter_by(**subject.key).values(values))


def _is_found_forged(connection: sql.Connection, reference: sql.Row[Any]) -> bool:
    """Return whether any decision has a standing `forged` finding on the source of `reference`."""
    query = decisions.select().filter_by(signer=reference.signer, outcome="forged", retry_of=None)
    return any(
        read_signature_outcomes(connection, row.id).get(signature.position) == "forged"
        for row in connection.execute(query).all()
        for signature in _list_signatures(row)
        if _is_source(row.id, signature, reference)
    )


def _update_references(
    connection: sql.Connection, subject: _Subject, reviewer: str, supervisor: bool
) -> list[str]:
    """Dispute and retire, or clear and restore, the references that were made from `subject`."""
    signer = subject.decision.signer
    rows = read_reference_rows(connection, signer)
    active_count = sum(not row.retired for row in rows)
    notes = []
    for row in filter(subject.is_source_of, rows):
        prefix = f"Reference {row.number} was this signature"
        is_forged = _is_found_forged(connection, row)
        if is_forged and not row.retired and supervisor and active_count > 1:
            update_reference(connection, row, disputed=True, retired=get_utc_now())
            log_change(connection, signer, row.number, "retired", reviewer)
            active_count -= 1
            notes.append(f"{prefix}, and is retired.")
        elif is_forged and not row.retired:
            update_reference(connection, row, disputed=True)
            action = "retires it" if active_count > 1 else "adds another reference and retires it"
            notes.append(f"{prefix}. No verdict is genuine until a supervisor {action}.")
        elif is_forged or not row.disputed:
            continue
        elif not row.retired:
            update_reference(connection, row, disputed=None)
            notes.append(f"{prefix}, and is no longer disputed.")
        elif supervisor and active_count < MAX_REFERENCES:
            update_reference(connection, row, disputed=None, retired=None)
            log_change(connection, signer, row.number, "restored", reviewer)
            active_count += 1
            notes.append(f"{prefix}, and is restored.")
        else:
            cause = (
                f"{active_count} are in use" if supervisor else "only a supervisor can restore it"
            )
            notes.append(f"{prefix}. It stays retired, because {cause}.")
    return notes


def _check_new_reference(
    enroller: Enroller, subject: _Subject
) -> tuple[list[SignatureSample], list[str]]:
    """Run the checks of enrolment on the kept crop, outside the write lock."""
    signer = subject.decision.signer
    with enroller.database.connect() as connection:
        rows = read_reference_rows(connection, signer)
        crop = connection.scalar(sql.select(kept_signatures.c.png).filter_by(**subject.key))
    if any(subject.is_source_of(row) and (row.disputed or not row.retired) for row in rows):
        return [], []
    if crop is None or not subject.signature.is_trainable:
        cause = "its crop is not kept" if crop is None else "it is a copy, cut off or covered"
        if "no_signature" in (subject.decision.reason_codes or ()):
            cause = "no signature was found"
        raise BadInputError(f"It cannot become a reference, as {cause}. Nothing was recorded.")
    sample = SignatureSample.from_crop(f"decision {subject.decision.id}", read_grey(crop))
    enrolled = enroller.signers.load_references(signer).active
    enroller.reject_forgeries(signer, [sample], (subject.decision.id, subject.signature.position))
    return enroller.check_samples(signer, [sample], enrolled)


def _add_reference(
    connection: sql.Connection, subject: _Subject, samples: list[SignatureSample], reviewer: str
) -> list[str]:
    signer = subject.decision.signer
    for row in read_reference_rows(connection, signer):
        if subject.is_source_of(row) and not row.retired:
            return [f"It is reference {row.number} already."]
    if not samples:
        return []
    number = insert_references(connection, signer, samples, reviewer, **subject.key)
    return [f"It is now reference {number}."]
