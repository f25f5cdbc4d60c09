"""The checks that references pass before they are stored."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from sigmodels.data.spreadsheets import read_table
from sigmodels.documents.document import Document
from sigmodels.documents.sample import SignatureSample
from sigmodels.errors import BadInputError, format_list
from sigmodels.inference.model import VerificationModel
from sigmodels.inference.reasons import Flag, ReasonCode, render_reason
from sigmodels.inference.references import MAX_REFERENCES, check_reference_count
from sigmodels.signers.database import Database
from sigmodels.signers.history import SignatureHistory
from sigmodels.signers.ids import normalize_id, read_enrolment_key, resolve_signer_id
from sigmodels.signers.store import DuplicateSignerError, SignerStore


class UnconfirmedError(BadInputError):
    """The operation needs a confirmation, and did not get it."""


@dataclass(frozen=True)
class Enroller:
    """Checks references, and stores all of them or none.

    Attributes:
        database: The signers' database.
        model: Compares the references with each other.
        confirm: Receives a warning, and returns whether to store the references regardless.
        actor: The name under which changes are logged.
    """

    database: Database
    model: VerificationModel
    confirm: Callable[[str], bool]
    actor: str

    @property
    def signers(self) -> SignerStore:
        return SignerStore(self.database)

    def enrol_signer(self, signer: str, documents: Sequence[Document]) -> list[str]:
        """Store a new signer, and return a note on each signature that was excluded."""
        signer = self.signers.require_new(signer)
        samples, notes = self._check_documents(signer, documents, [])
        self.signers.enrol(signer, samples, self.actor)
        return notes

    def add_references(self, signer: str, documents: Sequence[Document]) -> list[str]:
        """Add references to `signer`, and return a note on each signature that was excluded."""
        with self.database.connect() as connection:
            signer = resolve_signer_id(connection, signer)
            enrolment = read_enrolment_key(connection, signer)
        enrolled = self.signers.load_references(signer).active
        samples, notes = self._check_documents(signer, documents, enrolled)
        self.reject_forgeries(signer, samples)
        self.signers.add_references(signer, samples, self.actor, enrolment)
        return notes

    def enrol_if_new(self, signer: str, documents: Sequence[Document]) -> list[str] | None:
        """Like `enrol_signer`, but return None if `signer` already has all of these signatures."""
        try:
            return self.enrol_signer(signer, documents)
        except DuplicateSignerError:
            active, retired = self.signers.load_references(signer)
            samples, _ = self.model.select_references(documents)
            if self.model.copy_detector.deduplicate(samples, active + retired)[0]:
                raise
            return None

    def reject_forgeries(
        self,
        signer: str,
        samples: Sequence[SignatureSample],
        except_key: tuple[str, int] | None = None,
    ) -> None:
        """Raise if a sample is a known forgery, other than the kept signature `except_key`."""
        history = SignatureHistory.from_database(self.database.connect, signer).select_forgeries(
            except_key
        )
        for sample in samples:
            if match := history.find_original(sample, self.model.copy_detector):
                raise BadInputError(
                    f"{sample.name} is the signature of decision {match.original.name}, which "
                    "was found to be forged. Nothing was stored."
                )

    def check_samples(
        self,
        signer: str,
        samples: Sequence[SignatureSample],
        enrolled: Sequence[SignatureSample],
        selection_notes: Sequence[str] | None = None,
    ) -> tuple[list[SignatureSample], list[str]]:
        """Check new references against each other and against the `enrolled` ones.

        Args:
            signer: The id that messages name.
            samples: The new references.
            enrolled: The signer's active references.
            selection_notes: Given if `samples` were selected from files with several signatures.

        Returns:
            The samples without duplicates, and notes for the user.

        Raises:
            UnconfirmedError: There is a warning, and `confirm` returned False.
        """
        samples, duplicates = self.model.copy_detector.deduplicate(samples, enrolled)
        notes = [
            render_reason(
                Flag(ReasonCode.DUPLICATE_REFERENCE, {"reference": name, "original": original})
            )
            for name, original in duplicates
        ]
        if not samples:
            return [], notes
        check_reference_count(len(samples) + len(enrolled))
        flags = {flag.code: flag for flag in self.model.check_references([*samples, *enrolled])}
        if occluded := flags.get(ReasonCode.OCCLUDED_REFERENCE):
            raise BadInputError(
                f"{occluded.parameters['reference']} cannot be a reference. Print or a stamp "
                "covers too much of it to be taken out."
            )
        warnings = [
            f"{sample.name} fits none of the other references of {signer!r}."
            for sample in self.model.find_outlier_references(samples, enrolled)
        ]
        if two_writers := flags.get(ReasonCode.REFERENCES_OF_TWO_WRITERS):
            warnings.append(render_reason(two_writers))
        if selection_notes is not None:
            names = format_list([sample.name for sample in samples], MAX_REFERENCES)
            listing = f"A file has several signatures. These would be stored for {signer!r}:{names}"
            warnings = [listing, *selection_notes, *warnings]
        separator = " " if selection_notes is None else "\n"
        if warnings and not self.confirm(separator.join(warnings)):
            advice = (
                "Nothing was stored. Leave out what is not theirs, or confirm that all of it is."
            )
            raise UnconfirmedError(separator.join([*warnings, advice]))
        if too_simple := flags.get(ReasonCode.REFERENCES_TOO_SIMPLE):
            notes.append(f"{render_reason(too_simple)} Each verification will go to review.")
        return samples, notes

    def _check_documents(
        self, signer: str, documents: Sequence[Document], enrolled: Sequence[SignatureSample]
    ) -> tuple[list[SignatureSample], list[str]]:
        samples, exclusions = self.model.select_references(documents, enrolled)
        selection_notes = [render_reason(flag) for flag in exclusions]
        has_several = len(samples) + len(exclusions) > len(documents)
        samples, notes = self.check_samples(
            signer, samples, enrolled, selection_notes if has_several else None
        )
        return samples, selection_notes + notes


def read_roster(path: Path) -> dict[str, list[Document]]:
    """Read a spreadsheet with the columns `signer` and `path`, and optionally `page` and `box`."""
    roster: dict[str, list[Document]] = {}
    for line, row in read_table(path, ("signer", "path"), ("page", "box")):
        try:
            document = Document.from_row(path.parent, row["path"], row["page"], row["box"])
        except BadInputError as error:
            raise BadInputError(f"{path}, line {line}: {error}") from None
        roster.setdefault(normalize_id(row["signer"]), []).append(document)
    if not roster:
        raise BadInputError(f"{path} lists nobody.")
    return roster
