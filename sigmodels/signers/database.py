"""The database of signers and decisions: SQLite in a workspace, or PostgreSQL for replicas."""

import os
import shutil
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from functools import lru_cache
from pathlib import Path
from typing import Any, TypeVar

import filelock
import sqlalchemy as sql

from sigmodels.errors import BadInputError, InkproofError
from sigmodels.signers import schema, sqlite_scrub
from sigmodels.signers.erasure import erase_signer, list_restored_signers, request_scrub
from sigmodels.signers.schema import SCHEMA_VERSION
from sigmodels.storage.workspace import Workspace

URL_VARIABLE = "INKPROOF_DATABASE_URL"
MIN_FREE_BYTES = 2_000_000
"""The space for one template and one decision, with SQLite's journal."""
POSTGRES_TIMEOUTS = {
    "lock_timeout": "5s",
    "statement_timeout": "30s",
    "idle_in_transaction_session_timeout": "30s",
}
_POSTGRES_OPTIONS = {"connect_timeout": 10, "tcp_user_timeout": 30_000, "keepalives_idle": 30}
_DISK_FULL_ERRORS = "SQLITE_FULL", "SQLITE_IOERR_WRITE"
"""SQLite reports an exhausted quota as the second."""
_RELEASED_VERSIONS = 2, 4
_MIGRATION_LOCK_ID = 1

Result = TypeVar("Result")


class DatabaseError(InkproofError):
    """The database is unreachable, locked or damaged."""


class DiskFullError(DatabaseError):
    def __init__(self, name: str) -> None:
        super().__init__(f"{name} cannot be written: the disk is full. Free some space.")


class Database:
    """A connection pool that threads share.

    Opening it migrates the schema, and finishes any erasure that was interrupted or that a
    restored backup has undone.

    Args:
        location: The path of an SQLite file, or the URL of a PostgreSQL database.
    """

    def __init__(self, location: Path | sql.URL) -> None:
        self._name = str(location)  # A URL prints without its password.
        self._is_sqlite = isinstance(location, Path)
        self._write_lock = threading.RLock()
        self._engine = sql.create_engine(
            sql.URL.create("sqlite", database=self._name)
            if isinstance(location, Path)
            else location,
            hide_parameters=True,
            pool_pre_ping=not self._is_sqlite,
            max_overflow=-1,
            connect_args={} if self._is_sqlite else _POSTGRES_OPTIONS,
        )
        if self._is_sqlite:
            sql.event.listen(self._engine, "connect", _configure_sqlite)
        self._run_deletion(self._prepare_schema)
        with suppress(filelock.Timeout, DatabaseError):  # The request for a scrub then remains.
            self._run_scrub(blocking=False)

    @classmethod
    def from_workspace(cls, workspace: Workspace) -> "Database":
        """Return the database of `workspace`, or that of `URL_VARIABLE`, opened once a process."""
        if not (url := os.environ.get(URL_VARIABLE)):
            workspace.create()
            if not workspace.signers.exists():
                workspace.signers.touch(0o600)  # Signatures are personal data.
            return _open_database(workspace.signers, workspace.signers.stat().st_ino)
        if not url.startswith(("postgresql://", "postgresql+psycopg://")):
            raise BadInputError(f"{URL_VARIABLE} must begin with postgresql://.")
        return _open_database(sql.make_url(url).set(drivername="postgresql+psycopg"))

    @staticmethod
    def exists_for(workspace: Workspace) -> bool:
        """Return whether `from_workspace` would open an existing database."""
        return bool(os.environ.get(URL_VARIABLE)) or workspace.signers.exists()

    @contextmanager
    def connect(self) -> Iterator[sql.Connection]:
        """Yield a connection for reading, which blocks no writer between its statements."""
        with self._translate_errors(), self._engine.begin() as connection:
            if not self._is_sqlite:
                _set_timeouts(connection, POSTGRES_TIMEOUTS)
            yield connection

    @contextmanager
    def transaction(self, writes: bool = True, journal: bool = True) -> Iterator[sql.Connection]:
        """Yield a connection in a transaction, which commits unless the block raises.

        Args:
            writes: Whether to take SQLite's write lock.
            journal: False keeps SQLite's journal in memory, which is not crash-safe.
        """
        # A thread lock wakes its waiters at once, while SQLite's busy handler polls.
        write_lock = self._write_lock if writes and self._is_sqlite else nullcontext()
        with write_lock, self.connect() as connection:
            if self._is_sqlite:
                if not journal:
                    connection.detach()  # No later transaction may inherit the journal mode.
                    connection.exec_driver_sql("PRAGMA journal_mode = MEMORY")
                connection.exec_driver_sql("BEGIN IMMEDIATE" if writes else "BEGIN")
            yield connection

    def run_erasure(self, delete: Callable[[sql.Connection], Result]) -> Result:
        """Run `delete` in a transaction, even on a full disk, and scrub what it has deleted."""
        result = self._run_deletion(delete)
        self._run_scrub(blocking=True)
        return result

    def require_writable(self) -> None:
        """Raise `DatabaseError` if a decision could not be recorded now."""
        with self.transaction() as connection, connection.begin_nested() as savepoint:
            # An insert waits for no row lock, so one replica's probe cannot block another's.
            connection.execute(schema.unreadable_files.insert(), {"time": schema.get_utc_now()})
            savepoint.rollback()
        if self._is_sqlite and shutil.disk_usage(self._name).free < MIN_FREE_BYTES:
            raise DiskFullError(self._name)

    def _run_deletion(self, delete: Callable[[sql.Connection], Result]) -> Result:
        """Deleting overwrites pages in place, so only SQLite's journal needs free space."""
        try:
            with self.transaction() as connection:
                return delete(connection)
        except DiskFullError:
            with self.transaction(journal=False) as connection:
                return delete(connection)

    def _run_scrub(self, blocking: bool) -> None:
        """Run `sqlite_scrub` if an erasure has requested it."""
        with self.connect() as connection:
            if not (self._is_sqlite and connection.exec_driver_sql("PRAGMA user_version").scalar()):
                return
        with filelock.FileLock(f"{self._name}.lock", mode=0o600, blocking=blocking):
            command = [sys.executable, "-I", "-S", sqlite_scrub.__file__, self._name]
            process = subprocess.run(command, capture_output=True, text=True)
        if process.returncode:
            cause = process.stderr.strip().rpartition("\n")[2] or "the process was killed"
            raise DatabaseError(
                f"The rows are deleted, but the free space in {self._name} could not be "
                f"overwritten: {cause}. The next command that opens it tries again."
            )

    @contextmanager
    def _translate_errors(self) -> Iterator[None]:
        try:
            yield
        except sql.exc.DatabaseError as error:
            if getattr(error.orig, "sqlite_errorname", None) in _DISK_FULL_ERRORS:
                raise DiskFullError(self._name) from None
            # PostgreSQL's second line quotes the row, which is personal data.
            cause = str(error.orig).partition("\n")[0]
            raise DatabaseError(f"{self._name} cannot be used: {cause}.") from None

    def _prepare_schema(self, connection: sql.Connection) -> None:
        has_tombstones = sql.inspect(connection).has_table(schema.erased_signers.name)
        if not has_tombstones or _read_version(connection) != SCHEMA_VERSION:
            self._migrate_schema(connection)
        for signer, actor in list_restored_signers(connection):
            erase_signer(connection, signer, actor)

    def _migrate_schema(self, connection: sql.Connection) -> None:
        if not self._is_sqlite:  # Replicas start together, and wait for the one that migrates.
            _set_timeouts(connection, {"lock_timeout": "10min", "statement_timeout": "10min"})
            connection.execute(sql.select(sql.func.pg_advisory_xact_lock(_MIGRATION_LOCK_ID)))
        version = _read_version(connection)
        if version is None:
            schema.metadata.create_all(connection)
        elif version in _RELEASED_VERSIONS:
            from sigmodels.signers.migrations import upgrade_schema  # Alembic is slow to import.

            upgrade_schema(connection, version)
            if version == 2:  # Revision 4 deletes the hashes of erased signers.
                request_scrub(connection)
        elif version > SCHEMA_VERSION:
            raise InkproofError(f"{self._name} was made by a newer Inkproof. Upgrade to open it.")
        elif version < SCHEMA_VERSION:
            raise InkproofError(
                f"{self._name} has schema version {version}, which no release wrote. "
                "Enrol its signers again."
            )
        schema.erased_signers.create(connection, checkfirst=True)
        connection.execute(schema.version.delete())
        connection.execute(schema.version.insert().values(version=SCHEMA_VERSION))


@lru_cache(16)
def _open_database(location: Path | sql.URL, inode: int | None = None) -> Database:
    """`inode` is in the cache key, so that a replaced file is opened again."""
    return Database(location)


def _read_version(connection: sql.Connection) -> int | None:
    if not sql.inspect(connection).has_table(schema.version.name):
        return None
    return connection.scalars(sql.select(schema.version)).one()


def _set_timeouts(connection: sql.Connection, timeouts: dict[str, str]) -> None:
    """Set PostgreSQL timeouts for this transaction only, which also works through a pooler."""
    calls = [sql.func.set_config(name, value, True) for name, value in timeouts.items()]
    connection.execute(sql.select(*calls))


def _configure_sqlite(connection: Any, _: Any) -> None:
    connection.isolation_level = None  # `transaction` issues BEGIN, so that it covers DDL too.
    for pragma in "foreign_keys = ON", "secure_delete = ON", "busy_timeout = 60000":
        connection.execute(f"PRAGMA {pragma}")
