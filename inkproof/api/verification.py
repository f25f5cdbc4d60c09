"""Verifying one document. The command, the service and the app all call `verify`."""

from collections.abc import Iterable, Sequence

from pydantic import Field

from inkproof.api.client import Client
from inkproof.api.detection import BoxCoordinates
from inkproof.api.inputs import BoxLike, ImageLike, ModelName, to_document, to_reference_documents
from sigmodels.documents.document import Document
from sigmodels.documents.reading import encode_png
from sigmodels.documents.sample import SignatureSample
from sigmodels.errors import BadInputError
from sigmodels.host import get_current_user
from sigmodels.inference.decision import Decision, DocumentDecision
from sigmodels.inference.decision_rule import Verdict
from sigmodels.inference.model import VerificationModel
from sigmodels.inference.references import PreparedReferences
from sigmodels.types import FrozenModel


class JudgedSignature(FrozenModel):
    """One of the signatures in a questioned document."""

    page: int
    """Its page, from 1."""
    box: BoxCoordinates
    """Its position on that page."""
    confidence: float
    """The segmenter's confidence that it is a signature."""
    verdict: Verdict | None
    """Its own verdict. It is empty for one among several that does not resemble the references."""


class Verification(Decision):
    """The decision on one questioned document."""

    model: str
    """The name of the model that decided."""
    page: int
    """The page of the signature that caused the verdict, from 1."""
    box: BoxCoordinates
    """That signature's left, top, right and bottom, in fractions of the page."""
    signatures: list[JudgedSignature]
    """Every signature that was detected."""
    decision: str | None = None
    """The id of the record. It is empty unless the signer is enrolled."""
    retry_of: str | None = None
    """The decision that this one repeats, if it is a retry."""
    by_evidence: bool = Field(exclude=True)
    """Whether the likelihood ratio gave the verdict. It is not in the JSON."""
    panels: dict[str, bytes] = Field(exclude=True, repr=False)
    """With `explain`, the PNG images that explain it, by title. They are not in the JSON."""

    @property
    def explanation(self) -> bytes | None:
        """With `explain`, the panels as one PNG."""
        from sigmodels.reports.explanation import compose_panels

        return compose_panels(self.verdict, self.panels) if self.panels else None


def verify(
    client: Client,
    questioned: ImageLike,
    references: ImageLike | Iterable[ImageLike] | None = None,
    *,
    signer: str | None = None,
    item: str | None = None,
    page: int | None = None,
    box: BoxLike | None = None,
    explain: bool = False,
    caller: str | None = None,
    model: ModelName | VerificationModel = None,
) -> Verification:
    """Compare the signatures in a document with `references`, or with an enrolled `signer`'s.

    Args:
        questioned: A signature, or a whole document.
        references: 1 to 50 genuine signatures. Nothing is recorded.
        signer: An enrolled signer's id, in place of `references`. The decision is recorded.
        item: Your own number for the document, to record with the decision.
        page: The only page to search, from 1.
        box: The only region to search: left, top, right and bottom, in fractions of the page.
        explain: Whether to render the result's `panels`.
        caller: The name to record with the decision. Default: your user name.
        model: The model to use. Default: the champion.

    Raises:
        BadInputError: A file or an argument cannot be used, or the signer is not enrolled.
    """
    if (signer is None) == (references is None):
        raise BadInputError("Give either references or a signer.")
    if item and signer is None:
        raise BadInputError("An item number is recorded with a decision, so it needs a signer.")
    document = to_document(questioned, "The questioned image", page, box)
    model = client.load_model(model)
    if signer is not None:
        caller = caller or f"python: {get_current_user()}"
        return _verify_for_signer(client, model, document, signer, caller, item, explain)
    assert references is not None
    samples = document.require_signatures()
    reference_samples, prepared = prepare_references(model, to_reference_documents(references))
    result = model.verify_samples(samples, prepared)
    return Verification(
        **dict(result.decision),
        model=model.name,
        page=result.deciding.sample.page,
        box=result.deciding.sample.box,
        signatures=[
            JudgedSignature(
                page=sample.page, box=sample.box, confidence=sample.confidence, verdict=verdict
            )
            for sample, verdict in zip(samples, result.verdicts, strict=True)
        ],
        by_evidence=result.by_evidence,
        panels=_render_panels(model, document, result, reference_samples) if explain else {},
    )


def prepare_references(
    model: VerificationModel, documents: Sequence[Document]
) -> tuple[list[SignatureSample], PreparedReferences]:
    """Return the signer's signatures in `documents`, and the same encoded for `model`."""
    samples, notes = model.select_references(documents)
    return samples, model.prepare_references(samples, notes=notes)


def _verify_for_signer(
    client: Client,
    model: VerificationModel,
    document: Document,
    signer: str,
    caller: str,
    item: str | None,
    explain: bool,
) -> Verification:
    """The result is read from the stored record, so the two cannot disagree."""
    from sigmodels.signers.decisions import DecisionLog  # SQLAlchemy is slow to import.
    from sigmodels.signers.store import SignerStore

    database = client.database
    references = SignerStore(database).load_references(signer).active if explain else []
    recorded = DecisionLog(database).verify(model, document, signer, caller, item)
    fields = {name: value for name, value in recorded.record if name in Verification.model_fields}
    return Verification(
        **fields,
        references=recorded.reference_count,
        signatures=[JudgedSignature(**signature) for signature in recorded.signatures],
        by_evidence=recorded.by_evidence,
        panels=_render_panels(model, document, recorded.result, references) if explain else {},
    )


def _render_panels(
    model: VerificationModel,
    document: Document,
    result: DocumentDecision | None,
    references: Sequence[SignatureSample],
) -> dict[str, bytes]:
    from sigmodels.reports.explanation import render_panels

    if result is None or result.deciding_index is None:
        return {"No signature was found on this page": encode_png(document.render_thumbnail())}
    return render_panels(model, document, result.deciding, references)
