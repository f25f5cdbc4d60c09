"""Enrolling signers, and managing their references."""

from collections.abc import Callable, Iterable
from pathlib import Path

from inkproof.api.client import Client
from inkproof.api.inputs import BoxLike, ImageLike, ModelName, PathLike, to_reference_documents
from sigmodels.errors import BadInputError
from sigmodels.host import get_current_user
from sigmodels.inference.model import VerificationModel
from sigmodels.signers.database import DatabaseError
from sigmodels.signers.enrolment import Enroller, UnconfirmedError, read_roster
from sigmodels.signers.ids import MAX_ID_LENGTH, UnknownSignerError, validate_text
from sigmodels.signers.store import DuplicateSignerError, Reference, SignerChange, SignerStore
from sigmodels.types import FrozenModel
from steps.progress import track_progress

__all__ = [
    "MAX_ID_LENGTH",
    "DatabaseError",
    "DuplicateSignerError",
    "Reference",
    "SignerChange",
    "UnconfirmedError",
    "UnknownSignerError",
    "validate_text",
]

Confirmation = bool | Callable[[str], bool]


class Enrolment(FrozenModel):
    """A signer, after a change to their references."""

    id: str
    """The id as it is stored."""
    references: int
    """How many references are in use."""
    notes: list[str]
    """Side effects, such as a duplicate file that was counted once."""


class RosterResult(FrozenModel):
    """The result for each signer in a roster."""

    enrolled: list[str]
    """The ids that were enrolled."""
    unchanged: list[str]
    """The ids that were already enrolled with the same signatures."""
    refused: dict[str, str]
    """The error message for each id that was refused."""
    notes: list[str]
    """The notes of all enrolments."""


def enrol(
    client: Client,
    signer: str,
    references: ImageLike | Iterable[ImageLike],
    *,
    page: int | None = None,
    box: BoxLike | None = None,
    confirm: Confirmation = False,
    model: ModelName | VerificationModel = None,
    actor: str | None = None,
) -> Enrolment:
    """Store a new signer with all of these genuine signatures, or store nothing.

    Args:
        signer: The new signer's id.
        references: One image or several.
        page: The page of each file to search, from 1.
        box: The region to search: left, top, right and bottom, in fractions of the page.
        confirm: Whether to store several signatures from one file, an outlier, or references
            that look like two people's. A function receives the warning and returns the answer.
        model: The model that checks the references. The default is the served model.
        actor: Who is logged as making the change. The default is your user name.

    Returns:
        The stored id and the number of references.
    """
    enroller = create_enroller(client, confirm, model, actor)
    notes = enroller.enrol_signer(signer, to_reference_documents(references, page, box))
    return _describe_enrolment(client, signer, notes)


def add_references(
    client: Client,
    signer: str,
    references: ImageLike | Iterable[ImageLike],
    *,
    page: int | None = None,
    box: BoxLike | None = None,
    confirm: Confirmation = False,
    model: ModelName | VerificationModel = None,
    actor: str | None = None,
) -> Enrolment:
    """Add genuine signatures to an enrolled signer, with the checks and arguments of `enrol`."""
    enroller = create_enroller(client, confirm, model, actor)
    notes = enroller.add_references(signer, to_reference_documents(references, page, box))
    return _describe_enrolment(client, signer, notes)


def enrol_roster(
    client: Client,
    file: PathLike,
    *,
    confirm: Confirmation = False,
    model: ModelName | VerificationModel = None,
    actor: str | None = None,
) -> RosterResult:
    """Enrol every signer in a spreadsheet, as `enrol` does. One refusal does not stop the rest.

    Args:
        file: A spreadsheet with the columns `signer` and `path`, and optionally `page` and `box`.
        confirm: As for `enrol`.
        model: As for `enrol`.
        actor: As for `enrol`.

    Returns:
        The signers who were enrolled, unchanged or refused.
    """
    roster = read_roster(Path(file))
    enroller = create_enroller(client, confirm, model, actor)
    results: dict[str, list[str] | None] = {}
    refused = {}
    with track_progress("Enrolling") as progress:
        for done, (signer, documents) in enumerate(roster.items(), 1):
            try:
                results[signer] = enroller.enrol_if_new(signer, documents)
            except BadInputError as error:
                refused[signer] = str(error)
            progress(done, len(roster))
    return RosterResult(
        enrolled=[signer for signer, notes in results.items() if notes is not None],
        unchanged=sorted(signer for signer, notes in results.items() if notes is None),
        refused=refused,
        notes=[note for notes in results.values() for note in notes or ()],
    )


def retire_reference(
    client: Client, signer: str, reference: int | str, *, actor: str | None = None
) -> Enrolment:
    """Stop using a reference. A copy of it is still detected.

    Args:
        signer: The signer's id.
        reference: The reference's number or file name. The last one in use is refused.
        actor: Who is logged as making the change. The default is your user name.

    Returns:
        The stored id and the number of references that remain.
    """
    store = SignerStore(client.database)
    retired = store.retire_reference(signer, str(reference), actor or get_current_user())
    return _describe_enrolment(client, signer, [f"Retired {retired.number} ({retired.name})."])


def list_signers(
    client: Client, *, after: str = "", limit: int | None = None, search: str = ""
) -> dict[str, int]:
    """Return the number of references in use for each signer, ordered by id.

    Args:
        after: The id after which to continue.
        limit: The most signers to return.
        search: Text that the id must contain, in any letter case.
    """
    return SignerStore(client.database).count_references(after, limit, search)


def list_references(client: Client, signer: str) -> list[Reference]:
    """Return the active and retired references of `signer`."""
    return SignerStore(client.database).list_references(signer)


def list_signer_changes(
    client: Client, signer: str | None = None, *, limit: int | None = None
) -> list[SignerChange]:
    """Return who added, retired or restored each reference and who erased, the newest first.

    Args:
        signer: The signer's id. The default lists all signers, with the erasures.
        limit: The most entries to return.
    """
    return SignerStore(client.database).list_changes(signer, limit)


def resolve_signer_id(client: Client, signer: str) -> str:
    """Return the stored id that `signer` refers to, or raise `UnknownSignerError`."""
    return SignerStore(client.database).resolve_id(signer)


def read_reference_crops(client: Client, signer: str) -> dict[int, bytes]:
    """Return each reference of `signer` as a PNG, by its number."""
    return SignerStore(client.database).read_reference_crops(signer)


def require_writable_database(client: Client) -> None:
    """Raise `DatabaseError` if a decision could not be recorded now."""
    client.database.require_writable()


def get_confirmation(confirm: Confirmation, warning: str) -> bool:
    return confirm(warning) if callable(confirm) else confirm


def create_enroller(
    client: Client, confirm: Confirmation, model: ModelName | VerificationModel, actor: str | None
) -> Enroller:
    return Enroller(
        database=client.database,
        model=client.load_model(model),
        confirm=lambda warning: get_confirmation(confirm, warning),
        actor=actor or get_current_user(),
    )


def _describe_enrolment(client: Client, signer: str, notes: list[str]) -> Enrolment:
    active_count = sum(not reference.retired for reference in list_references(client, signer))
    return Enrolment(id=resolve_signer_id(client, signer), references=active_count, notes=notes)
