"""Alembic revisions of the signers' database, whose ids are the schema versions.

The table `schema_version` replaces Alembic's version table, because every release reads it to
refuse a newer database. This package is imported only when a database is out of date.
"""

import threading
from pathlib import Path

import sqlalchemy as sql
from alembic.operations import Operations
from alembic.runtime.migration import MigrationContext
from alembic.script import ScriptDirectory

_OPERATIONS_LOCK = threading.Lock()
"""`alembic.op` is a process-wide proxy."""


def upgrade_schema(connection: sql.Connection, current_version: int) -> None:
    """Apply every revision after `current_version`, in the transaction of `connection`."""
    scripts = ScriptDirectory(Path(__file__).parent)
    revisions = list(scripts.iterate_revisions("head", str(current_version)))
    with _OPERATIONS_LOCK, Operations.context(MigrationContext.configure(connection)):
        for revision in reversed(revisions):
            revision.module.upgrade()
