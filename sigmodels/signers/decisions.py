"""Decisions on enrolled signers. Each is recorded before it is returned."""

import math
from collections.abc import Collection, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from random import SystemRandom
from typing import Any, NamedTuple
from uuid import uuid4

import sqlalchemy as sql

from sigmodels.documents.document import Document, UnreadableDocumentError
from sigmodels.documents.reading import compute_pixel_hash, encode_png
from sigmodels.documents.regions import FULL_PAGE, Box
from sigmodels.files import compute_sha256
from sigmodels.inference.decision import Assessment, DocumentDecision
from sigmodels.inference.model import VerificationModel
from sigmodels.inference.reasons import Flag, ReasonCode
from sigmodels.signers.database import Database
from sigmodels.signers.history import SignatureHistory, encode_signature
from sigmodels.signers.ids import (
    lock_signer,
    normalize_item_number,
    read_enrolment_key,
    resolve_signer_id,
)
from sigmodels.signers.presentments import DocumentHistory, Request, get_item_number
from sigmodels.signers.records import DecisionRecord, SignatureRecord, read_signature_records
from sigmodels.signers.schema import (
    decisions,
    get_utc_now,
    kept_signatures,
    references,
    unreadable_files,
)
from sigmodels.signers.settings import expire_batch, read_settings
from sigmodels.signers.templates import SignerTemplate, load_template

_SELECT_DECISION = decisions.select().where(decisions.c.id == sql.bindparam("id"))
_SELECT_DISPUTED = sql.select(references.c.number).where(
    references.c.signer == sql.bindparam("signer"), references.c.disputed
)


class Detection(NamedTuple):
    """A signature, or the searched region of a page that has none, encoded for storage."""

    page: int
    box: Box
    confidence: float | None
    image: str
    columns: dict[str, bytes]


@dataclass(frozen=True)
class PendingDecision:
    """An assessed document that is not recorded yet. It can be sent to another process."""

    signer: str
    enrolment: str | None
    document_checksum: str
    selection: tuple[int | None, Box | None]
    template: SignerTemplate
    assessments: list[Assessment]
    detections: list[Detection]
    """One for each assessment, or the page if there is no assessment."""
    compared_decisions: frozenset[str]
    """The decisions whose kept signatures the assessments have been compared with."""


class RecordedDecision(NamedTuple):
    """A stored decision. For a retry, every field but `result` repeats the first decision."""

    record: DecisionRecord
    reference_count: int
    by_evidence: bool
    signatures: list[dict[str, Any]]
    """The `page`, `box`, `confidence` and `verdict` of each detected signature."""
    document_checksum: str | None
    result: DocumentDecision | None
    """The policy's output, for drawing an explanation. It is None from `DecisionLog.find`."""


@dataclass(frozen=True)
class DecisionLog:
    """Verifies documents against enrolled signers, and records the decisions."""

    database: Database

    def verify(
        self,
        model: VerificationModel,
        document: Document,
        signer: str,
        caller: str,
        item: str | None = None,
    ) -> RecordedDecision:
        """Run `assess`, then `record`."""
        item = normalize_item_number(item)
        return self.record(model, self.assess(model, document, signer), caller=caller, item=item)

    def assess(self, model: VerificationModel, document: Document, signer: str) -> PendingDecision:
        """Do the slow part of a verification, which holds no write lock.

        Args:
            model: Scores and checks the signatures.
            document: The questioned file, with its page and box selection.
            signer: The id of an enrolled signer.

        Returns:
            The signatures, compared with the references and with the kept signatures.
        """
        with self.database.connect() as connection:
            signer = resolve_signer_id(connection, signer)
            enrolment = read_enrolment_key(connection, signer)
        try:
            document = document.load_content()
            samples = document.find_signatures()
        except UnreadableDocumentError:
            with self.database.transaction() as connection:
                connection.execute(unreadable_files.insert(), {"time": get_utc_now()})
            raise
        template = load_template(self.database, model, signer, enrolment)
        checksum = document.compute_checksum()
        assessments = model.assess_signatures(samples, template.references)
        history = SignatureHistory.from_database(self.database.connect, signer)
        assessments = [
            history.flag_copy(assessment, model.copy_detector, checksum)
            for assessment in assessments
        ]
        detections = [
            Detection(
                sample.page,
                sample.box,
                sample.confidence,
                compute_pixel_hash(sample.crop),
                encode_signature(sample),
            )
            for sample in samples
        ]
        return PendingDecision(
            signer=signer,
            enrolment=enrolment,
            document_checksum=checksum,
            selection=(document.page, document.box),
            template=template,
            assessments=assessments,
            detections=detections or [_encode_page(document)],
            compared_decisions=history.decisions,
        )

    def record(
        self,
        model: VerificationModel,
        pending: PendingDecision,
        *,
        caller: str,
        item: str | None = None,
        decision_id: str | None = None,
        supersedes: Collection[str] = (),
    ) -> RecordedDecision:
        """Apply the policy and store the decision, under the signer's lock.

        Args:
            model: The model that `pending` was assessed with.
            pending: The result of `assess`.
            caller: Who requests the decision.
            item: The caller's number for the document.
            decision_id: The id of the new record. The default is a random UUID.
            supersedes: Earlier decisions that this request replaces. It is the same presentment.

        Raises:
            UnknownSignerError: The signer has been erased since `assess`.
        """
        item = normalize_item_number(item)
        decision_id = decision_id or str(uuid4())
        with self.database.transaction() as connection:
            lock_signer(connection, pending.signer, pending.enrolment)
            request = Request(caller, item, get_utc_now(), supersedes)
            result, retry_key, first = _apply_policy(connection, model, pending, request)
            values = {"id": decision_id, "time": request.time, "caller": caller, "item": item}
            if first:
                values |= {"retry_of": first.id, "waiting": None, "chance": None}
                connection.execute(decisions.insert(), first._asdict() | values)
            else:
                _insert_decision(connection, model, pending, result, retry_key=retry_key, **values)
            return _to_result(
                connection.execute(_SELECT_DECISION, {"id": decision_id}).one(), result
            )

    def find(self, decision_id: str) -> RecordedDecision | None:
        """Return the decision with `decision_id`, if it is recorded."""
        with self.database.connect() as connection:
            row = connection.execute(_SELECT_DECISION, {"id": decision_id}).first()
        return _to_result(row, None) if row else None


def _encode_page(document: Document) -> Detection:
    image = document.render_thumbnail()
    columns = {"fingerprint": b"", "shape": b"", "png": encode_png(image)}
    box = document.box or FULL_PAGE
    return Detection(int(document.page or 1), box, None, compute_pixel_hash(image), columns)


def _apply_policy(
    connection: sql.Connection, model: VerificationModel, pending: PendingDecision, request: Request
) -> tuple[DocumentDecision, str, sql.Row[Any] | None]:
    """Add the flags of the history and apply the policy.

    Returns:
        The policy's output, the retry key, and the decision of which `request` is a retry.
    """
    signer = pending.signer
    checksum = pending.document_checksum
    new_signatures = SignatureHistory.from_database(
        lambda: nullcontext(connection), signer, pending.compared_decisions
    )
    assessments = [
        new_signatures.flag_copy(assessment, model.copy_detector, checksum)
        for assessment in pending.assessments
    ]
    flags = [
        Flag(ReasonCode.DISPUTED_REFERENCE, {"reference": number})
        for number in connection.scalars(_SELECT_DISPUTED, {"signer": signer})
        if number in pending.template.images
    ]
    history = DocumentHistory.from_database(connection, signer, checksum)
    forgeries = [history.find_forgery(detection) for detection in pending.detections]
    for index, forgery in enumerate(forgeries):
        if forgery:
            flag = Flag(ReasonCode.PREVIOUSLY_FOUND_FORGED, {"decision": forgery})
            if assessments:
                assessments[index] = assessments[index].with_flag(flag)
            else:
                flags.append(flag)
    matches = [history.match_presentment(detection, request) for detection in pending.detections]
    if earlier := next((first for _, first in matches if first), None):
        item = get_item_number(earlier)
        parameters = {"decision": earlier[0].id} | ({"item": item} if item else {})
        flags.append(Flag(ReasonCode.SECOND_PRESENTMENT, parameters))
    # A finding since the first decision changes the key, so that no retry can ignore it.
    page, box = pending.selection
    selection = page and int(page), box and list(map(float, box))
    codes = [flag.code.value for flag in flags]
    retry_key = compute_sha256(repr([selection, pending.template.basis, codes, forgeries]))
    candidates = (row for current, _ in matches for row in current if not row.retry_of)
    first = next((row for row in candidates if row.retry_key == retry_key), None)
    return model.decide_document(assessments, pending.template.references, flags), retry_key, first


def _insert_decision(
    connection: sql.Connection,
    model: VerificationModel,
    pending: PendingDecision,
    result: DocumentDecision,
    **values: Any,
) -> None:
    """Insert a decision that is no retry, with the columns in `values`, and keep its signatures."""
    decision = result.decision
    settings = read_settings(connection)
    expire_batch(connection, settings.keep_days)
    probability = 1 if decision.verdict == "review" else settings.audit_percent / 100
    is_queued = SystemRandom().random() < probability
    signatures = _create_signature_records(pending.detections, result)
    deciding = signatures[result.deciding_index or 0]
    thresholds = model.bundle.rule.get_thresholds(decision.references)
    if result.assessments:
        score = result.deciding.score
        values["score"] = score if math.isfinite(score) else None
        values["bitonal"] = result.deciding.sample.bitonal
    values |= {
        "signer": pending.signer,
        "document": pending.document_checksum,
        "questioned_image": deciding.image,
        "page": deciding.page,
        "box": deciding.box,
        "instructive": deciding.is_trainable,
        "signatures": [signature._asdict() for signature in signatures],
        "reference_images": list(pending.template.images.values()),
        "reference_count": decision.references,
        "log10_likelihood_ratio": decision.log10_likelihood_ratio,
        "accept_above": thresholds.accept,
        "reject_below": thresholds.reject,
        "verdict": decision.verdict,
        "reasons": decision.reasons,
        "reason_codes": decision.reason_codes,
        "by_evidence": result.by_evidence,
        "model": model.name,
        "bundle_checksum": model.checksum,
        "waiting": is_queued or None,
        "chance": probability if is_queued else None,
    }
    connection.execute(decisions.insert(), values)
    if not (settings.keep_days or is_queued):
        return
    for detection, signature in zip(pending.detections, signatures, strict=True):
        row = {
            "decision": values["id"],
            "position": signature.position,
            "signer": pending.signer,
            "kept_since": values["time"],
            "document": pending.document_checksum,
            "page": detection.page,
            "box": detection.box,
            **detection.columns,
        }
        if not signature.is_judged:  # Another person's facsimile may recur on every document.
            row["fingerprint"] = b""
        connection.execute(kept_signatures.insert(), row)


def _create_signature_records(
    detections: Sequence[Detection], result: DocumentDecision
) -> list[SignatureRecord]:
    """Give the deciding signature position 0, and the others their order of detection."""
    deciding_index = result.deciding_index or 0
    order = sorted(range(len(detections)), key=lambda index: index != deciding_index)
    return [
        SignatureRecord(
            position=order.index(index),
            page=detection.page,
            box=detection.box,
            image=detection.image,
            is_trainable=bool(result.assessments) and result.is_trainable(index),
            confidence=detection.confidence,
            verdict=result.verdicts[index] if result.assessments else None,
        )
        for index, detection in enumerate(detections)
    ]


def _to_result(row: sql.Row[Any], result: DocumentDecision | None) -> RecordedDecision:
    return RecordedDecision(
        record=DecisionRecord.from_row(row),
        reference_count=row.reference_count or len(row.reference_images),
        by_evidence=bool(row.by_evidence),
        signatures=[
            {name: getattr(signature, name) for name in ("page", "box", "confidence", "verdict")}
            for signature in read_signature_records(row)
            if signature.confidence is not None
        ],
        document_checksum=row.document,
        result=result,
    )
