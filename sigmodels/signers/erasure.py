"""Deleting one signer's rows. Call these functions through `Database.run_erasure`."""

from typing import NamedTuple
from uuid import uuid4

import sqlalchemy as sql

from sigmodels.documents.reading import compute_pixel_hash, read_grey
from sigmodels.signers.ids import lock_signer
from sigmodels.signers.schema import (
    decisions,
    erased_signers,
    erasures,
    get_utc_now,
    kept_signatures,
    outcomes,
    references,
    signers,
    training_copies,
)

_IDENTIFYING_COLUMNS = (
    *("score", "item", "document", "page", "box", "reasons"),
    *("waiting", "signatures", "retry_key"),
)


class RemovedSigner(NamedTuple):
    references: int
    decisions: int
    writer: str | None
    """The signer's pseudonym in training data, if a stack holds a copy of their images."""


def erase_signer(connection: sql.Connection, signer: str, actor: str) -> RemovedSigner:
    """Delete a signer, anonymize their decisions, and leave a tombstone that names `actor`."""
    signer_row = lock_signer(connection, signer)
    images = connection.scalars(
        sql.select(references.c.image).where(references.c.signer == signer)
    ).all()
    writer = connection.scalar(
        sql.select(training_copies.c.writer).where(training_copies.c.writer == signer_row.writer)
    )
    is_signer = decisions.c.signer == signer
    if writer:
        resolved_crops = connection.scalars(
            sql.select(kept_signatures.c.png)
            .join(decisions)
            .where(is_signer, decisions.c.outcome.is_not(None))
        )
        hashes = [compute_pixel_hash(read_grey(crop)) for crop in resolved_crops if crop]
        connection.execute(erasures.insert().values(writer=writer, images=[*hashes, *images]))
    decision_ids = sql.select(decisions.c.id).where(is_signer)
    connection.execute(
        outcomes.update().where(outcomes.c.decision.in_(decision_ids)).values(note="")
    )
    anonymized = connection.execute(
        decisions.update()
        .where(is_signer)
        .values(questioned_image="", reference_images=[], **dict.fromkeys(_IDENTIFYING_COLUMNS))
    )
    connection.execute(signers.delete().where(signers.c.id == signer))
    enrolment = signer_row.enrolment or uuid4().hex
    if not connection.scalar(
        sql.select(sql.exists().where(erased_signers.c.enrolment == enrolment))
    ):
        tombstone = {"enrolment": enrolment, "time": get_utc_now(), "actor": actor}
        connection.execute(erased_signers.insert(), tombstone)
    request_scrub(connection)
    return RemovedSigner(len(images), anonymized.rowcount, writer)


def list_restored_signers(connection: sql.Connection) -> list[tuple[str, str]]:
    """Lock the signers who have a tombstone, and return each id with the actor who erased it."""
    query = (
        sql.select(signers.c.id, erased_signers.c.actor)
        .join(erased_signers, erased_signers.c.enrolment == signers.c.enrolment)
        .with_for_update(of=signers)
    )
    return list(connection.execute(query).tuples())


def request_scrub(connection: sql.Connection) -> None:
    """Increment SQLite's `user_version`, which `sqlite_scrub` resets once it has finished."""
    if connection.dialect.name == "sqlite":
        erasure_count = connection.exec_driver_sql("PRAGMA user_version").scalar_one()
        connection.exec_driver_sql(f"PRAGMA user_version = {erasure_count + 1}")
