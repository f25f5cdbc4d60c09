"""Reading recorded decisions."""

from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from typing import Any, NamedTuple

import sqlalchemy as sql
from pydantic import ConfigDict, Field

from sigmodels.errors import BadInputError
from sigmodels.inference.decision_rule import Verdict
from sigmodels.signers.database import Database
from sigmodels.signers.ids import (
    MAX_ID_LENGTH,
    normalize_item_number,
    resolve_signer_id,
    validate_text,
)
from sigmodels.signers.schema import decisions, kept_signatures, outcomes, references
from sigmodels.types import FrozenModel, Label

PAGE_SIZE = 2000
"""The most rows that one query of `iterate_decisions` reads."""


class UnknownDecisionError(BadInputError):
    pass


class DecisionRecord(FrozenModel):
    """A decision on an enrolled signer. Erasure clears every field that could identify them."""

    decision: str
    """The record's id."""
    time: str
    """When it was made, in ISO 8601 and UTC."""
    signer: str | None
    """The signer's id."""
    item: str | None
    """The caller's number for the document."""
    verdict: Verdict
    """The verdict that was returned."""
    outcome: Label | None
    """`forged` if that is the latest finding on any of its signatures. None if unresolved."""
    waiting: bool
    """Whether it is in the review queue."""
    reasons: list[str]
    """The reasons that were returned, as sentences."""
    reason_codes: list[str]
    """The stable code of each reason. Decisions of version 0.1 have none."""
    page: int | None
    """The page of the deciding signature."""
    box: list[float] | None
    """That signature's left, top, right and bottom, in fractions of the page."""
    retry_of: str | None
    """The decision that this one repeats, if it was a retry."""
    caller: str
    """Who requested it, and through which interface."""
    questioned_image: str
    """The SHA-256 of the deciding signature's pixels."""
    reference_images: list[str]
    """The SHA-256 of each reference that was used."""
    score: float | None
    """The verifier's score, before calibration."""
    log10_likelihood_ratio: float | None
    """The log likelihood ratio that was returned."""
    accept_above: float | None
    """The upper threshold."""
    reject_below: float | None
    """The lower threshold."""
    model: str
    """The model's name."""
    bundle_checksum: str
    """The SHA-256 of that model's description."""

    @classmethod
    def from_row(cls, row: sql.Row[Any]) -> "DecisionRecord":
        fields = row._asdict() | {
            "decision": row.id,
            "time": format_timestamp(row.time),
            "waiting": bool(row.waiting),
            "reasons": row.reasons or [],
            "reason_codes": row.reason_codes or [],
        }
        return cls(**{name: fields[name] for name in cls.model_fields})


class Finding(FrozenModel):
    """One reviewer's finding. A correction is a new finding."""

    time: str
    """When it was recorded, in ISO 8601 and UTC."""
    reviewer: str
    """Who recorded it."""
    outcome: Label
    """`genuine` or `forged`."""
    note: str
    """The reviewer's note."""
    signature: int
    """The number of the signature that it is about."""


class UsedReference(FrozenModel):
    number: int
    name: str
    png: bytes = Field(exclude=True, repr=False)


class KeptSignature(FrozenModel):
    """One of the signatures in a decided document."""

    model_config = ConfigDict(ser_json_bytes="base64")

    number: int
    """Its number in the decision. Number 1 caused the verdict."""
    page: int
    """Its page, from 1."""
    box: list[float]
    """Its left, top, right and bottom, in fractions of the page."""
    verdict: Verdict | None
    """Its own verdict, if it has one."""
    outcome: Label | None
    """The latest finding on it."""
    png: bytes | None = Field(repr=False)
    """The crop, until it expires. In JSON it is in URL-safe base64."""


class DecisionDetails(DecisionRecord):
    """A decision with its images and findings."""

    model_config = ConfigDict(ser_json_bytes="base64")

    signature: bytes | None = Field(repr=False)
    """A PNG of the deciding signature, or of the page if it has none. In JSON, URL-safe base64."""
    signatures: list[KeptSignature]
    """Every signature in the document, the deciding one first."""
    references: list[UsedReference]
    """The `number` and `name` of each reference that was used."""
    findings: list[Finding]
    """Every finding, the oldest first."""


class SignatureRecord(NamedTuple):
    """An element of the column `decisions.signatures`, which outlives the kept crop."""

    position: int
    page: int
    box: Sequence[float]
    image: str
    is_trainable: bool
    confidence: float | None = None
    verdict: Verdict | None = None

    @property
    def is_judged(self) -> bool:
        """Whether it was treated as the signer's, and not as another person's."""
        return self.position == 0 or self.verdict is not None


class DecisionFilter(NamedTuple):
    signer: str | None = None
    since: datetime | None = None
    until: datetime | None = None
    verdict: str | None = None
    item: str | None = None
    waiting: bool = False
    """Selects only the review queue, and lists the oldest first."""


def iterate_decisions(
    database: Database, filters: DecisionFilter, limit: int | None = None, after: str | None = None
) -> Iterator[DecisionRecord]:
    """Yield the matching decisions, the newest first, holding no lock between pages.

    Args:
        database: The signers' database.
        filters: The conditions that a decision must meet.
        limit: The most decisions to yield.
        after: The id of the decision after which to continue.
    """
    columns = decisions.c
    query = decisions.select()
    with database.connect() as connection:
        if filters.signer is not None:
            query = query.where(columns.signer == resolve_signer_id(connection, filters.signer))
        last_row = None if after is None else read_decision_row(connection, after)
    if filters.verdict:
        query = query.where(columns.verdict == filters.verdict)
    if item := normalize_item_number(filters.item):
        query = query.where(columns.item == item)
    if filters.since:
        query = query.where(columns.time >= filters.since)
    if filters.until:
        query = query.where(columns.time < filters.until)
    if filters.waiting:
        query = query.where(columns.waiting == sql.true()).order_by(columns.time, columns.id)
    else:
        query = query.order_by(columns.time.desc(), columns.id.desc())
    key = sql.tuple_(columns.time, columns.id)
    while limit is None or limit > 0:
        row_count = min(limit or PAGE_SIZE, PAGE_SIZE)
        page_query = query.limit(row_count)
        if last_row:
            cursor = last_row.time, last_row.id
            page_query = page_query.where(key > cursor if filters.waiting else key < cursor)
        with database.connect() as connection:
            rows = connection.execute(page_query).all()
        yield from map(DecisionRecord.from_row, rows)
        if len(rows) < row_count:
            return
        last_row = rows[-1]
        limit = limit and limit - row_count


def read_decision_details(connection: sql.Connection, decision: str) -> DecisionDetails:
    """Read `decision`. A retry shows the signatures and findings of the first decision."""
    row = read_decision_row(connection, decision)
    first_id = row.retry_of or row.id
    crop_query = sql.select(*kept_signatures.c["position", "png"]).filter_by(decision=first_id)
    crops = dict(connection.execute(crop_query).tuples().all())
    signature_outcomes = read_signature_outcomes(connection, first_id)
    reference_query = (
        references.select()
        .where(references.c.signer == row.signer, references.c.image.in_(row.reference_images))
        .order_by(references.c.number)
    )
    return DecisionDetails(
        **dict(DecisionRecord.from_row(row)),
        signature=crops.get(0),
        signatures=[
            KeptSignature(
                number=signature.position + 1,
                page=signature.page,
                box=list(signature.box),
                verdict=signature.verdict,
                outcome=signature_outcomes.get(signature.position),
                png=crops.get(signature.position),
            )
            for signature in sorted(read_signature_records(row))
        ],
        references=[
            UsedReference(number=reference.number, name=reference.name, png=reference.png)
            for reference in connection.execute(reference_query)
        ],
        findings=read_findings(connection, first_id),
    )


def read_decision_row(connection: sql.Connection, decision: str) -> sql.Row[Any]:
    """Return the row of `decision`, ignoring the id's padding and letter case."""
    decision_id = validate_text(decision, "A decision's id", MAX_ID_LENGTH).strip().lower()
    if row := connection.execute(decisions.select().filter_by(id=decision_id)).first():
        return row
    raise UnknownDecisionError(f"There is no decision {decision!r}.")


def read_signature_records(row: sql.Row[Any]) -> list[SignatureRecord]:
    """Return the signatures of a decision row. Schema 4 recorded only the deciding one."""
    if row.signatures:
        return [SignatureRecord(**fields) for fields in row.signatures]
    if row.box:
        return [SignatureRecord(0, row.page, row.box, row.questioned_image, bool(row.instructive))]
    return []


def read_findings(connection: sql.Connection, decision_id: str) -> list[Finding]:
    """Return the findings on `decision_id`, the oldest first."""
    query = outcomes.select().filter_by(decision=decision_id).order_by(outcomes.c.number)
    return [
        Finding(
            time=format_timestamp(row.time),
            reviewer=row.reviewer,
            outcome=row.outcome,
            note=row.note,
            signature=row.position + 1,
        )
        for row in connection.execute(query)
    ]


def read_signature_outcomes(connection: sql.Connection, decision_id: str) -> dict[int, Label]:
    """Return the latest outcome of each resolved signature of `decision_id`, by position."""
    findings = read_findings(connection, decision_id)
    return {finding.signature - 1: finding.outcome for finding in findings}


def format_timestamp(time: datetime) -> str:
    return time.replace(tzinfo=UTC).isoformat()
