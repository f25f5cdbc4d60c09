"""Review settings, stored in the database for all interfaces, and the expiry that they control."""

from datetime import timedelta
from typing import Any

import sqlalchemy as sql
from pydantic import Field, ValidationError

from sigmodels.errors import BadInputError
from sigmodels.signers.database import Database
from sigmodels.signers.schema import decisions, get_utc_now, kept_signatures, settings
from sigmodels.types import FrozenModel

EXPIRY_BATCH_SIZE = 200
"""The most rows that one transaction expires."""

_KEY = sql.tuple_(kept_signatures.c.decision, kept_signatures.c.position)
_IS_EXPIRED = (kept_signatures.c.kept_since <= sql.bindparam("cutoff")) & ~sql.exists().where(
    decisions.c.id == kept_signatures.c.decision, decisions.c.waiting
)
_LOCK_EXPIRED = (
    sql.select(*_KEY.clauses)
    .where(_IS_EXPIRED)
    .limit(EXPIRY_BATCH_SIZE)
    .with_for_update(skip_locked=True, of=kept_signatures)
)


class ReviewSettings(FrozenModel):
    """How long verified signatures are kept, and how many automatic verdicts are audited."""

    keep_days: int = Field(400, ge=0, le=36_500)
    """For how many days each verified signature is kept. An open review never expires."""
    audit_percent: float = Field(0, ge=0, le=100)
    """The percentage of automatic verdicts that is queued, at random, for a reviewer."""


def read_settings(connection: sql.Connection, **overrides: Any) -> ReviewSettings:
    """Return the stored settings, with `overrides` validated and applied."""
    stored = {row.name: row.value for row in connection.execute(settings.select())}
    try:
        return ReviewSettings(**stored | overrides)
    except ValidationError as error:
        messages = [f"{detail['loc'][0]}: {detail['msg']}." for detail in error.errors()]
        raise BadInputError(" ".join(messages)) from None


def write_settings(connection: sql.Connection, **values: Any) -> ReviewSettings:
    """Validate and store `values`, and return all settings."""
    updated = read_settings(connection, **values)
    connection.execute(settings.delete().where(settings.c.name.in_(values)))
    for name in values:
        connection.execute(settings.insert().values(name=name, value=getattr(updated, name)))
    return updated


def count_expired_signatures(connection: sql.Connection, keep_days: int) -> int:
    """Return how many crops a retention period of `keep_days` would delete now."""
    query = sql.select(sql.func.count()).select_from(kept_signatures).where(_IS_EXPIRED)
    return connection.scalars(query, {"cutoff": get_utc_now() - timedelta(keep_days)}).one()


def expire_batch(connection: sql.Connection, keep_days: int) -> int:
    """Delete up to `EXPIRY_BATCH_SIZE` expired signatures, and return their number.

    A known forgery loses only its crop, so that a copy of it is still detected.
    """
    cutoff = get_utc_now() - timedelta(keep_days)
    keys = [tuple(row) for row in connection.execute(_LOCK_EXPIRED, {"cutoff": cutoff})]
    if keys:
        # The first condition lets SQLite use the primary key.
        in_batch = kept_signatures.c.decision.in_([key[0] for key in keys]) & _KEY.in_(keys)
        connection.execute(kept_signatures.delete().where(in_batch, ~kept_signatures.c.forged))
        connection.execute(
            kept_signatures.update().where(in_batch).values(png=None, kept_since=None)
        )
    return len(keys)


def delete_expired_signatures(database: Database) -> None:
    """Delete all expired signatures, in transactions that are short enough for verification."""
    expired_count = EXPIRY_BATCH_SIZE
    while expired_count == EXPIRY_BATCH_SIZE:
        with database.transaction() as connection:
            expired_count = expire_batch(connection, read_settings(connection).keep_days)
