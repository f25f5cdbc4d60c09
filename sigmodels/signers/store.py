"""Enrolled signers and their references, as lossless crops that serve any later model."""

from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Literal, NamedTuple

import sqlalchemy as sql

from sigmodels.documents.reading import compute_pixel_hash, encode_png, read_grey
from sigmodels.documents.sample import SignatureSample, extract_samples
from sigmodels.documents.scan import Scan
from sigmodels.errors import BadInputError, NoSignatureError
from sigmodels.inference.references import check_reference_count
from sigmodels.signers.database import Database
from sigmodels.signers.erasure import RemovedSigner, erase_signer
from sigmodels.signers.ids import (
    MAX_ID_LENGTH,
    UnknownSignerError,
    compute_enrolment_key,
    find_id_variants,
    lock_signer,
    normalize_id,
    normalize_new_id,
    resolve_signer_id,
    validate_signer_id,
    validate_text,
)
from sigmodels.signers.schema import (
    erased_signers,
    get_utc_now,
    references,
    signer_changes,
    signers,
)
from sigmodels.types import FrozenModel

Action = Literal["added", "retired", "restored", "erased"]


class DuplicateSignerError(BadInputError):
    def __init__(self, signer: str) -> None:
        super().__init__(f"{signer!r} is enrolled already. Add references to that signer instead.")


class Reference(FrozenModel):
    """One of a signer's reference signatures."""

    number: int
    """Its number, which counts from 1 and never changes."""
    name: str
    """The name of the file that it came from."""
    added: datetime
    """When it was stored."""
    retired: datetime | None
    """When it was retired, if it is."""
    added_by: str | None
    """Who added it. Version 0.1 did not record this."""
    retired_by: str | None
    """Who retired it, if it is retired."""
    disputed: bool
    """Whether a reviewer found it forged. While it is in use, no verdict is `genuine`."""


class SignerChange(FrozenModel):
    """One entry in the log of changes to signers."""

    time: datetime
    """When the change was made."""
    actor: str
    """Who made it."""
    action: Action
    """A reference was `added`, `retired` or `restored`, or a signer was `erased`."""
    signer: str | None
    """The signer's id. It is None once the signer is erased."""
    reference: int | None
    """The reference's number. It is None for an erasure."""


class StoredReferences(NamedTuple):
    active: list[SignatureSample]
    retired: list[SignatureSample]

    @classmethod
    def from_rows(cls, rows: Sequence[sql.Row[Any]]) -> "StoredReferences":
        stored = cls([], [])
        for row in rows:
            crop = read_grey(row.png)
            if not row.separated:  # The first release kept rules and captions in a crop.
                with suppress(NoSignatureError):
                    crop = extract_samples(Scan(crop), assume_signature=True)[0].crop
            sample = SignatureSample.from_crop(f"{row.number} ({row.name})", crop)
            (stored.retired if row.retired else stored.active).append(sample)
        return stored


class SignerStore:
    """Reads and changes signers. Every change is logged under the name of its `actor`."""

    def __init__(self, database: Database) -> None:
        self._database = database

    def require_new(self, signer: str) -> str:
        """Return the id that `enrol` would store, or raise `DuplicateSignerError`."""
        signer = normalize_new_id(signer)
        with self._database.connect() as connection:
            if variants := find_id_variants(connection, signer):
                raise DuplicateSignerError(variants[0])
        return signer

    def resolve_id(self, signer: str) -> str:
        """Return the stored id that `signer` refers to."""
        with self._database.connect() as connection:
            return resolve_signer_id(connection, signer)

    def enrol(self, signer: str, samples: Sequence[SignatureSample], actor: str) -> None:
        """Store a new signer with `samples` as their references."""
        signer = self.require_new(signer)
        with self._database.transaction() as connection:
            try:
                connection.execute(signers.insert().values(id=signer))
            except sql.exc.IntegrityError:
                raise DuplicateSignerError(signer) from None
            insert_references(connection, signer, samples, actor)
            first = read_reference_rows(connection, signer)[0]
            key = compute_enrolment_key(signer, first.image, first.added)
            connection.execute(signers.update().where(signers.c.id == signer).values(enrolment=key))

    def add_references(
        self,
        signer: str,
        samples: Sequence[SignatureSample],
        actor: str,
        enrolment: str | None = None,
    ) -> None:
        """Add references to `signer`, provided that their enrolment key is still `enrolment`."""
        with self._database.transaction() as connection:
            lock_signer(connection, signer, enrolment)
            insert_references(connection, signer, samples, actor)

    def retire_reference(self, signer: str, reference: str, actor: str) -> Reference:
        """Retire the active reference whose number or file name is `reference`, and return it."""
        with self._database.transaction() as connection:
            signer = resolve_signer_id(connection, signer)
            lock_signer(connection, signer)
            active = [row for row in read_reference_rows(connection, signer) if not row.retired]
            matches = [row for row in active if str(row.number) == reference]
            matches = matches or [row for row in active if row.name == Path(reference).name]
            if len(matches) != 1:
                choices = ", ".join(f"{row.number} ({row.name})" for row in active)
                raise BadInputError(
                    f"{reference!r} does not name one reference of {signer!r} in use. "
                    f"Give the number of one of: {choices}."
                )
            if len(active) == 1:
                raise BadInputError(
                    f"That is the last reference of {signer!r}. Add another first, or remove them."
                )
            # Without `disputed`, no later correction of a finding restores it.
            update_reference(connection, matches[0], retired=get_utc_now(), disputed=None)
            log_change(connection, signer, matches[0].number, "retired", actor)
            return _list_references(connection, signer)[matches[0].number - 1]

    def remove(self, signer: str, actor: str) -> RemovedSigner:
        """Erase the signer with exactly this id. Resolving a variant could erase someone else."""
        signer = validate_signer_id(signer)
        validate_text(actor, "A user's name", MAX_ID_LENGTH)
        return self._database.run_erasure(
            lambda connection: erase_signer(connection, signer, actor)
        )

    def load_references(self, signer: str) -> StoredReferences:
        """Decode and trace the references of `signer`."""
        return StoredReferences.from_rows(self._read_rows(signer))

    def read_reference_crops(self, signer: str) -> dict[int, bytes]:
        """Return each reference as a PNG, by its number."""
        return {row.number: row.png for row in self._read_rows(signer)}

    def list_references(self, signer: str) -> list[Reference]:
        """Return the active and retired references of `signer`, in the order of their numbers."""
        with self._database.connect() as connection:
            return _list_references(connection, resolve_signer_id(connection, signer))

    def count_references(
        self, after: str = "", limit: int | None = None, search: str = ""
    ) -> dict[str, int]:
        """Return the number of active references of each signer, ordered by id."""
        signer = references.c.signer
        query = (
            sql.select(signer, sql.func.count() - sql.func.count(references.c.retired))
            .where(signer > after, signer.icontains(normalize_id(search), autoescape=True))
            .group_by(signer)
            .order_by(signer)
            .limit(limit)
        )
        with self._database.connect() as connection:
            return dict(connection.execute(query).tuples().all())

    def list_changes(self, signer: str | None, limit: int | None) -> list[SignerChange]:
        """Return the changes to `signer`, or all changes and erasures, the newest first."""
        query = sql.select(*signer_changes.c["time", "actor", "action", "signer", "reference"])
        with self._database.connect() as connection:
            if signer is None:
                erasure = *erased_signers.c["time", "actor"], sql.literal("erased")
                changes: Any = query.union_all(sql.select(*erasure, sql.null(), sql.null()))
            else:
                changes = query.where(
                    signer_changes.c.signer == resolve_signer_id(connection, signer)
                )
            order: Any = sql.desc("time"), sql.desc("reference")
            rows = connection.execute(changes.order_by(*order).limit(limit)).all()
        return [SignerChange(**row._asdict() | {"time": _to_utc_second(row.time)}) for row in rows]

    def _read_rows(self, signer: str) -> Sequence[sql.Row[Any]]:
        with self._database.connect() as connection:
            signer = resolve_signer_id(connection, signer)
            return read_reference_rows(connection, signer, with_images=True)


def read_reference_rows(
    connection: sql.Connection, signer: str, with_images: bool = False
) -> Sequence[sql.Row[Any]]:
    """Return the reference rows of `signer` by number, with the column `png` only on request."""
    columns = [column for column in references.c if with_images or column.name != "png"]
    query = sql.select(*columns).where(references.c.signer == signer)
    if rows := connection.execute(query.order_by(references.c.number)).all():
        return rows
    raise UnknownSignerError(signer)


def insert_references(
    connection: sql.Connection,
    signer: str,
    samples: Sequence[SignatureSample],
    actor: str,
    **source: str | int,
) -> int:
    """Insert `samples` under the signer's lock, and return the last reference number.

    `source` is the `decision` and `position` of the kept signature that a sample comes from.
    """
    counts = sql.select(sql.func.count(), sql.func.count(references.c.retired))
    total, retired_count = connection.execute(counts.where(references.c.signer == signer)).one()
    check_reference_count(total - retired_count + len(samples))
    for number, sample in enumerate(samples, total + 1):
        connection.execute(
            references.insert().values(
                signer=signer,
                number=number,
                name=Path(sample.name).name,
                added=get_utc_now(),
                image=compute_pixel_hash(sample.crop),
                png=encode_png(sample.crop),
                separated=True,
                **source,
            )
        )
        log_change(connection, signer, number, "added", actor)
    return total + len(samples)


def update_reference(connection: sql.Connection, row: sql.Row[Any], **values: Any) -> None:
    """Set `values` in the reference that `row` was read from."""
    key = references.c.signer == row.signer, references.c.number == row.number
    connection.execute(references.update().where(*key).values(values))


def log_change(
    connection: sql.Connection, signer: str, reference: int, action: Action, actor: str
) -> None:
    """Append an entry to `signer_changes`."""
    validate_text(actor, "A user's name", MAX_ID_LENGTH)
    connection.execute(
        signer_changes.insert().values(
            time=get_utc_now(), actor=actor, action=action, signer=signer, reference=reference
        )
    )


def _list_references(connection: sql.Connection, signer: str) -> list[Reference]:
    changes = connection.execute(
        signer_changes.select()
        .where(signer_changes.c.signer == signer)
        .order_by(signer_changes.c.id)
    )
    actors = {(change.reference, change.action): change.actor for change in changes}
    return [
        Reference(
            number=row.number,
            name=row.name,
            added=_to_utc_second(row.added),
            retired=row.retired and _to_utc_second(row.retired),
            added_by=actors.get((row.number, "added")),
            retired_by=row.retired and actors.get((row.number, "retired")),
            disputed=bool(row.disputed),
        )
        for row in read_reference_rows(connection, signer)
    ]


def _to_utc_second(time: datetime) -> datetime:
    return time.replace(microsecond=0, tzinfo=UTC)
