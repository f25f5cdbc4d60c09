"""The signers' database on a PostgreSQL server of its own, which listens on a Unix socket."""

import os
import shutil
import subprocess
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from uuid import uuid4

import pytest
import sqlalchemy as sql

from sigmodels.documents.document import Document
from sigmodels.inference.starter import load_starter
from sigmodels.signers.database import POSTGRES_TIMEOUTS, Database, DatabaseError
from sigmodels.signers.decisions import DecisionLog
from sigmodels.signers.ids import lock_signer
from sigmodels.signers.reviews import add_finding
from sigmodels.signers.settings import delete_expired_signatures, write_settings
from sigmodels.signers.store import SignerStore
from sigmodels.signers.training_data import (
    complete_erasure,
    count_resolved_cases,
    list_pending_erasures,
    open_enrolled_source,
)
from tests.support.migration import assert_migration_survives_kill, create_schema_2, create_schema_4
from tests.support.signatures import encode_image, make_sample, make_scan


@pytest.fixture(scope="module")
def server_url(tools):
    user = "nobody" if os.geteuid() == 0 else None  # PostgreSQL refuses to run as root.
    with tempfile.TemporaryDirectory(prefix="inkproof-") as directory:
        if user:
            shutil.chown(directory, user)
        data_directory = Path(directory, "data")

        def run_pg_ctl(*arguments):
            command = [tools / "bin/pg_ctl", "--silent", "-D", data_directory, *arguments]
            subprocess.run(command, user=user, cwd=directory, check=True)

        run_pg_ctl("init", "-o", "--no-sync --username=postgres --auth=trust --encoding=UTF8")
        run_pg_ctl("start", "-l", f"{directory}/log", "-o", f"-F -h '' -k {directory}")
        yield sql.make_url(f"postgresql+psycopg://postgres@/postgres?host={directory}")
        run_pg_ctl("stop", "--mode=immediate")


@pytest.fixture
def url(server_url):
    name = f"test_{uuid4().hex}"
    with sql.create_engine(server_url, isolation_level="AUTOCOMMIT").connect() as connection:
        connection.exec_driver_sql(f"CREATE DATABASE {name}")
    return server_url.set(database=name)


@pytest.fixture
def database(url):
    database = Database(url)
    for signer in "ada", "bo":
        samples = [make_sample(1, number) for number in range(1, 6)]
        SignerStore(database).enrol(signer, samples, "a test")
    return database


def verify_sample(database, signer="ada", item=None):
    document = Document("", encode_image(make_scan(1, 7)))
    return DecisionLog(database).verify(load_starter(), document, signer, "a test", item).record


@pytest.mark.parametrize("create_schema", [create_schema_2, create_schema_4])
def test_a_released_database_migrates_whole_after_a_kill(url, create_schema):
    assert_migration_survives_kill(url.render_as_string(), url, create_schema)


def test_replicas_that_start_together_migrate_once(url):
    create_schema_4(sql.create_engine(url))
    with ThreadPoolExecutor(4) as pool:
        databases = list(pool.map(Database, [url] * 4))
    assert [SignerStore(database).count_references() for database in databases] == [{"ada": 5}] * 4


def test_a_stale_row_lock_gives_an_error_and_blocks_no_other_signer(url, database):
    with sql.create_engine(url).begin() as stale_connection:
        lock_signer(stale_connection, "ada")
        with pytest.raises(DatabaseError, match="lock timeout"):
            verify_sample(database)
        assert verify_sample(database, "bo").verdict == "genuine"
    assert verify_sample(database).verdict == "genuine"


def test_the_server_ends_a_slow_statement_and_an_idle_transaction(url, database, monkeypatch):
    monkeypatch.setitem(POSTGRES_TIMEOUTS, "statement_timeout", "1s")
    with pytest.raises(DatabaseError, match="statement timeout"), database.connect() as connection:
        connection.exec_driver_sql("SELECT pg_sleep(60)")
    monkeypatch.setitem(POSTGRES_TIMEOUTS, "idle_in_transaction_session_timeout", "1s")

    def stall_with_lock():
        with database.transaction() as stalled_connection:
            lock_signer(stalled_connection, "ada")
            with sql.create_engine(url).begin() as other_connection:
                other_connection.exec_driver_sql("SET lock_timeout = '60s'")
                lock_signer(other_connection, "ada")

    with pytest.raises(DatabaseError, match="idle-in-transaction timeout"):
        stall_with_lock()


def test_a_signer_goes_through_presentments_findings_expiry_and_erasure(database):
    with ThreadPoolExecutor(4) as pool:
        records = list(pool.map(lambda item: verify_sample(database, item=item), "abcd"))
    first, *later = sorted(records, key=lambda record: record.time)
    assert [record.verdict for record in (first, *later)] == ["genuine", *["review"] * 3]
    assert verify_sample(database, item=first.item).retry_of == first.decision
    add_finding(database, first.decision, "forged", "cy")
    assert verify_sample(database).reason_codes[0] == "previously_found_forged"
    assert len(open_enrolled_source(database, "cluster").signatures) == 11
    assert count_resolved_cases(database) == (0, 0)
    with database.transaction() as connection:
        write_settings(connection, keep_days=0)
    delete_expired_signatures(database)
    assert len(open_enrolled_source(database).signatures) == 10
    store = SignerStore(database)
    removed = store.remove("ada", "cy")
    assert (removed.references, removed.decisions) == (5, 6)
    assert [(change.action, change.actor) for change in store.list_changes(None, 1)] == [
        ("erased", "cy")
    ]
    complete_erasure(database, removed.writer, "cluster")
    assert list_pending_erasures(database) == {}
    database.require_writable()
