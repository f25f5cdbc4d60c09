"""The data source `enrolled`, and the record of which stacks hold a copy of each signer."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple
from uuid import uuid4

import sqlalchemy as sql

from sigmodels.data.layouts import Attribution
from sigmodels.data.sources import ENROLLED, Source, open_source
from sigmodels.documents.reading import FileContent
from sigmodels.errors import BadInputError, UnusableImageError
from sigmodels.signers.database import Database
from sigmodels.signers.erasure import request_scrub
from sigmodels.signers.records import read_signature_records
from sigmodels.signers.schema import (
    decisions,
    erasures,
    kept_signatures,
    outcomes,
    references,
    signers,
    training_copies,
)
from sigmodels.signers.settings import delete_expired_signatures
from sigmodels.storage.workspace import Workspace

UNKNOWN_STACK = "unknown"
"""The stack of a copy that was made under schema 4, which recorded none."""


class CaseCounts(NamedTuple):
    reviewed: int
    """The cases whose verdict was `review`."""
    audited: int
    """The automatic verdicts that were sampled for audit."""


class PendingErasure(NamedTuple):
    images: list[str]
    """The pixel hashes of the signer's images."""
    stacks: frozenset[str]
    """The stacks that still hold them."""


@dataclass(frozen=True)
class _CropReader:
    database: Database
    queries: dict[str, sql.Select[Any]]
    path: Path = Path(ENROLLED)

    def read(self, names: Collection[str]) -> Iterator[tuple[str, FileContent]]:
        for name in names:
            with self.database.connect() as connection:
                content = connection.scalar(self.queries[name])
            yield name, content or UnusableImageError("was erased while it was being read")


def open_sources(
    uris: Sequence[str], workspace: Workspace, stack: str | None = None
) -> list[Source]:
    """Open data sources, of which one may be `enrolled`. See `open_enrolled_source` for `stack`."""
    return [
        open_enrolled_source(Database.from_workspace(workspace), stack)
        if uri == ENROLLED
        else open_source(uri)
        for uri in uris
    ]


def open_enrolled_source(database: Database, stack: str | None = None) -> Source:
    """List the active references and the resolved signatures, under the signers' pseudonyms.

    Args:
        database: The signers' database.
        stack: The stack that will store the images, which later erasures must then cover.

    Returns:
        A source with no signer id, no model verdict and no copy of a signature.
    """
    delete_expired_signatures(database)
    with database.transaction() as connection:
        # The row locks keep an erasure from finishing before the copies are recorded.
        rows = connection.execute(signers.select().order_by("id").with_for_update()).all()
        writers = {row.id: row.writer or uuid4().hex[:16] for row in rows}
        for row in rows:
            if row.writer is None:
                connection.execute(
                    signers.update().filter_by(id=row.id).values(writer=writers[row.id])
                )
        if stack is not None:
            _record_copies(connection, writers.values(), stack)
    with database.connect() as connection:
        cases = _read_resolved_cases(connection)
        reference_rows = connection.execute(
            sql.select(signers.c.writer, *references.c["number", "decision", "position"])
            .join(references)
            .where(references.c.retired.is_(None), references.c.disputed.is_(None))
        ).all()
    queries: dict[str, sql.Select[Any]] = {}
    listing = []
    listed_writers = set(writers.values())
    case_keys = {(case.id, case.position) for case in cases}
    for row in reference_rows:
        if row.writer in listed_writers and (row.decision, row.position) not in case_keys:
            name = f"{row.writer}/reference-{row.number}"
            queries[name] = (
                sql.select(references.c.png)
                .join(signers)
                .where(signers.c.writer == row.writer, references.c.number == row.number)
            )
            listing.append((name, Attribution((ENROLLED,), row.writer, "genuine")))
    for case in cases:
        if case.writer in listed_writers:
            suffix = f"-{case.position + 1}" if case.position else ""
            name = f"{case.writer}/decision-{case.id}{suffix}"
            queries[name] = sql.select(kept_signatures.c.png).filter_by(
                decision=case.id, position=case.position
            )
            weight = 1 / (case.chance or 1)
            listing.append((name, Attribution((ENROLLED,), case.writer, case.label, weight=weight)))
    if not listing:
        raise BadInputError(f"There is no data in {ENROLLED}: nobody is enrolled.")
    return Source(_CropReader(database, queries), listing)


def count_resolved_cases(database: Database) -> CaseCounts:
    """Count the cases in `enrolled` that were queued, by the reason for which they were."""
    with database.connect() as connection:
        verdicts = [case.verdict for case in _read_resolved_cases(connection) if case.chance]
    return CaseCounts(verdicts.count("review"), len(verdicts) - verdicts.count("review"))


def list_pending_erasures(database: Database) -> dict[str, PendingErasure]:
    """Return the erased signers whom a stack still holds, by their pseudonyms."""
    query = sql.select(erasures, training_copies.c.stack).join(
        training_copies, training_copies.c.writer == erasures.c.writer
    )
    pending: dict[str, PendingErasure] = {}
    with database.connect() as connection:
        for writer, images, stack in connection.execute(query):
            stacks = pending[writer].stacks if writer in pending else frozenset()
            pending[writer] = PendingErasure(images, stacks | {stack})
    return pending


def complete_erasure(database: Database, writer: str, stack: str) -> None:
    """Record that `stack` no longer holds `writer`. The last stack ends the pending erasure."""

    def delete_copy(connection: sql.Connection) -> None:
        connection.execute(training_copies.delete().filter_by(writer=writer, stack=stack))
        has_copy = sql.exists().where(training_copies.c.writer == writer)
        if connection.execute(erasures.delete().filter_by(writer=writer).where(~has_copy)).rowcount:
            request_scrub(connection)

    database.run_erasure(delete_copy)


def assign_unknown_copies(database: Database, stacks: Collection[str]) -> None:
    """Replace each copy on `UNKNOWN_STACK` by one on each of `stacks`."""
    unknown_copies = training_copies.delete().filter_by(stack=UNKNOWN_STACK)
    with database.transaction() as connection:
        writers = connection.scalars(unknown_copies.returning(training_copies.c.writer)).all()
        for stack in stacks:
            _record_copies(connection, writers, stack)


def _record_copies(connection: sql.Connection, writers: Collection[str], stack: str) -> None:
    recorded = connection.scalars(sql.select(training_copies.c.writer).filter_by(stack=stack))
    if rows := [{"writer": writer, "stack": stack} for writer in {*writers} - {*recorded}]:
        connection.execute(training_copies.insert(), rows)


def _read_resolved_cases(connection: sql.Connection) -> list[sql.Row[Any]]:
    """Return the latest finding on each trainable kept crop, as its decision row with `label`."""
    kept = kept_signatures.c
    query = (
        sql.select(decisions, signers.c.writer, kept.position, outcomes.c.outcome.label("label"))
        .select_from(outcomes.join(decisions).join(signers))
        .join(
            kept_signatures,
            (kept.decision == outcomes.c.decision) & (kept.position == outcomes.c.position),
        )
        .where(kept.png.is_not(None))
        .order_by(outcomes.c.time, outcomes.c.number)
    )
    cases = {}
    for row in connection.execute(query):
        for signature in read_signature_records(row):
            if signature.position == row.position and signature.is_trainable:
                cases[row.signer, signature.image] = row  # One image may have several decisions.
    return sorted(cases.values(), key=lambda case: case.time)
