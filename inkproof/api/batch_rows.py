"""Verifying one row of a batch: assessment in any worker, and then recording in row order."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path
from typing import NamedTuple
from uuid import UUID, uuid5

from inkproof.api.batch_journal import JournalEntry
from inkproof.api.client import Client
from inkproof.api.verification import prepare_references
from sigmodels.documents.document import Document
from sigmodels.errors import BadInputError
from sigmodels.files import compute_sha256
from sigmodels.inference.decision import Decision
from sigmodels.inference.model import VerificationModel
from sigmodels.inference.references import PreparedReferences
from sigmodels.signers.decisions import DecisionLog, PendingDecision, RecordedDecision
from sigmodels.signers.records import DecisionRecord

REFERENCE_CACHE_SIZE = 16


class Row(NamedTuple):
    line: int
    cells: list[str]
    journal_entry: JournalEntry | None


class Answer(NamedTuple):
    """The columns that a batch adds to a row. None is an empty cell."""

    verdict: str | None = None
    log10_likelihood_ratio: float | None = None
    references: int | None = None
    reasons: str | None = None
    model: str | None = None
    decision: str | None = None
    error: str | None = None
    reason_codes: str | None = None

    @classmethod
    def from_error(cls, line: int, error: BadInputError) -> "Answer":
        return cls(error=f"Line {line}: {error}")


class PendingRow(NamedTuple):
    """A signer's row that is assessed, and not yet recorded."""

    line: int
    pending: PendingDecision
    item: str | None
    decision_id: str
    superseded_ids: list[str]


@dataclass(frozen=True)
class RowVerifier:
    """Verifies the rows of one batch. It can be pickled until its first use."""

    client: Client
    model: VerificationModel
    run_id: UUID
    caller: str
    directory: Path
    columns: Sequence[str]
    reference_columns: Sequence[int]

    def assess_row(self, row: Row) -> Answer | JournalEntry | PendingRow:
        """Do all the work on `row` that does not depend on the order of the rows.

        Returns:
            The answer, an entry with the answer for the journal, or a row for `record_row`.
        """
        cells = dict(zip(self.columns, row.cells, strict=False))
        signer, page, box = (cells.get(name, "") for name in ("signer", "page", "box"))
        references = tuple(filter(None, (row.cells[index] for index in self.reference_columns)))
        try:
            if any(row.cells[len(self.columns) :]):
                raise BadInputError("There are more cells than columns. Put the box in quotes.")
            if not cells["questioned"] or bool(signer) == bool(references):
                raise BadInputError("Give a questioned file, and either a signer or references.")
            document = Document.from_row(self.directory, cells["questioned"], page, box)
            if signer:
                return self._assess_for_signer(row.line, document, signer, cells.get("item"))
            return self._verify_with_references(row, document.load_content(), references)
        except BadInputError as error:
            return Answer.from_error(row.line, error)

    def record_row(self, row: PendingRow) -> Answer:
        """Decide and record `row`. Call it in row order, so the first presentment stays first."""
        try:
            recorded = self._log.record(
                self.model,
                row.pending,
                caller=self.caller,
                item=row.item,
                decision_id=row.decision_id,
                supersedes=row.superseded_ids,
            )
        except BadInputError as error:
            return Answer.from_error(row.line, error)
        return self._to_answer(recorded.record, recorded.reference_count, row.decision_id)

    def _assess_for_signer(
        self, line: int, document: Document, signer: str, item: str | None
    ) -> Answer | PendingRow:
        """Reuse the row's last record if its file, model and signer still stand."""
        earlier_ids: list[str] = []
        last: RecordedDecision | None = None
        while recorded := self._log.find(decision_id := self._derive_id(line, len(earlier_ids))):
            earlier_ids.append(decision_id)
            last = recorded
        if (
            last
            and last.record.signer
            and last.record.bundle_checksum == self.model.checksum
            and last.document_checksum == document.load_content().compute_checksum()
        ):
            return self._to_answer(last.record, last.reference_count, earlier_ids[-1])
        pending = self._log.assess(self.model, document, signer)
        return PendingRow(line, pending, item, decision_id, earlier_ids)

    def _derive_id(self, line: int, attempt: int) -> str:
        return str(uuid5(self.run_id, f"{line}.{attempt}" if attempt else str(line)))

    def _verify_with_references(
        self, row: Row, document: Document, references: tuple[str, ...]
    ) -> Answer | JournalEntry:
        """Reuse the row's journal entry if its files and model still stand."""
        files = [Document.from_row(self.directory, path).load_content() for path in references]
        checksums = [file.compute_checksum() for file in (document, *files)]
        fingerprint = compute_sha256(ascii([self.run_id, self.model.checksum, checksums]))
        if row.journal_entry and row.journal_entry.fingerprint == fingerprint:
            return Answer(*row.journal_entry.answer)._replace(model=self.model.name)
        samples = document.require_signatures()
        prepared = self._prepare_cached(references, tuple(checksums[1:]))
        decision = self.model.verify_samples(samples, prepared).decision
        answer = self._to_answer(decision, decision.references)
        if any(Path(file.name).name in str(answer.reasons) for file in (document, *files)):
            return answer  # The journal holds no file name, so a resumed batch repeats this row.
        return JournalEntry(row.line, fingerprint, list(answer._replace(model=None)))

    def _to_answer(
        self,
        result: Decision | DecisionRecord,
        reference_count: int,
        decision_id: str | None = None,
    ) -> Answer:
        return Answer(
            verdict=result.verdict,
            log10_likelihood_ratio=result.log10_likelihood_ratio,
            references=reference_count,
            reasons=" ".join(result.reasons),
            model=self.model.name,
            decision=decision_id,
            reason_codes=" ".join(result.reason_codes),
        )

    @cached_property
    def _log(self) -> DecisionLog:
        return DecisionLog(self.client.database)

    @cached_property
    def _prepare_cached(self) -> Callable[[tuple[str, ...], tuple[str, ...]], PreparedReferences]:
        @lru_cache(REFERENCE_CACHE_SIZE)
        def prepare_files(paths: tuple[str, ...], checksums: tuple[str, ...]) -> PreparedReferences:
            documents = [Document.from_row(self.directory, path) for path in paths]
            return prepare_references(self.model, documents)[1]

        return prepare_files
