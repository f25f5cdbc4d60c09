import sqlite3
import subprocess
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from uuid import UUID

import numpy as np
import pytest
import sqlalchemy as sql

from sigmodels.documents.document import Document
from sigmodels.documents.reading import compute_pixel_hash, encode_png
from sigmodels.inference.starter import load_starter
from sigmodels.signers import schema
from sigmodels.signers.database import Database, DatabaseError
from sigmodels.signers.decisions import DecisionLog
from sigmodels.signers.erasure import erase_signer
from sigmodels.signers.records import DecisionFilter, iterate_decisions
from sigmodels.signers.store import SignerStore
from sigmodels.signers.training_data import (
    UNKNOWN_STACK,
    assign_unknown_copies,
    complete_erasure,
    list_pending_erasures,
    open_enrolled_source,
)
from tests.support.migration import create_schema_2, create_schema_4
from tests.support.signatures import make_sample, make_scan

ERASED = "the erased person"


@pytest.fixture
def path(tmp_path):
    return tmp_path / "signers.db"


def read_directory(path):
    return b"".join(sibling.read_bytes() for sibling in path.parent.iterdir())


def create_busy_database(path):
    """Insert interleaved rows for three signers, so that SQLite rebalances its B-trees often."""
    database = Database(path)
    signers = ["before", ERASED, "zulu"]
    for signer in signers:
        SignerStore(database).enrol(signer, [make_sample()], "a test")
    rng = np.random.default_rng(0)
    constants = dict.fromkeys(["caller", "questioned_image", "model", "bundle_checksum"], "")
    constants |= {"time": schema.get_utc_now(), "reference_images": [], "verdict": "genuine"}
    rows = [
        constants
        | {"id": str(UUID(bytes=rng.bytes(16))), "signer": signer}
        | {"item": f"{rng.integers(10**9)} {signer}"}
        for signer in signers * 1500
    ]
    with database.transaction() as connection:
        connection.execute(schema.decisions.insert(), rows)
    return database


def test_erasure_leaves_no_trace_in_any_file(path):
    database = Database(path)
    store = SignerStore(database)
    for writer, signer in enumerate(["before", ERASED, "after"]):
        store.enrol(signer, [make_sample(writer, 1), make_sample(writer, 2)], "a test")
    store.retire_reference(ERASED, "1", "a test")
    document = Document("", encode_png(make_scan(1, 3)))
    DecisionLog(database).verify(load_starter(), document, ERASED, "a test")
    images = [encode_png(make_sample(1, number).crop) for number in (1, 2)]
    fragments = [
        image[start : start + 40] for image in images for start in range(200, len(image) - 99, 500)
    ]
    assert np.mean([fragment in path.read_bytes() for fragment in fragments]) > 0.9
    store.remove(ERASED, "a test")
    hashes = [compute_pixel_hash(make_sample(1, number).crop).encode() for number in (2, 3)]
    content = read_directory(path)
    assert not any(fragment in content for fragment in [*fragments, *hashes, ERASED.encode()])
    assert store.count_references() == {"before": 2, "after": 2}
    assert [record.signer for record in iterate_decisions(database, DecisionFilter())] == [None]
    assert not sqlite3.connect(path).execute("select * from templates").fetchall()


def test_opening_finishes_an_erasure_that_was_killed_before_its_scrub(path):
    with create_busy_database(path).transaction() as connection:
        erase_signer(connection, ERASED, "a test")
    assert ERASED.encode() in path.read_bytes()  # `secure_delete` alone leaves stale cells.
    Database(path)
    assert ERASED.encode() not in read_directory(path)


@pytest.mark.parametrize("pragma", ["auto_vacuum = FULL", "journal_mode = WAL"])
def test_a_file_in_a_mode_that_the_user_has_set_is_also_scrubbed(path, pragma):
    create_busy_database(path)
    sqlite3.connect(path).executescript(f"PRAGMA {pragma}; VACUUM")
    SignerStore(Database(path)).remove(ERASED, "a test")
    assert ERASED.encode() not in read_directory(path)
    assert sqlite3.connect(path).execute("PRAGMA integrity_check").fetchall() == [("ok",)]


def test_erasure_scrubs_in_place_beside_a_writer(path):
    database = create_busy_database(path)
    with database.transaction() as connection:  # More than two chunks of the scrub.
        padding = {"signer": "zulu", "basis": "", "content": b"\x0d" * 40_000_000}
        connection.execute(schema.templates.insert(), padding)
    page_count = sqlite3.connect(path).execute("PRAGMA page_count").fetchone()
    rng = np.random.default_rng(0)
    with ThreadPoolExecutor(1) as pool:
        erasure = pool.submit(SignerStore(database).remove, ERASED, "a test")
        while not erasure.done():
            with database.transaction() as connection:
                connection.exec_driver_sql(
                    "update decisions set caller = caller || 'x' where rowid = ?",
                    (int(rng.integers(4500)),),
                )
    assert erasure.result().decisions == 1500
    assert ERASED.encode() not in read_directory(path)
    connection = sqlite3.connect(path)
    assert connection.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
    assert connection.execute("select content from templates").fetchone() == (padding["content"],)
    # A VACUUM, which locks out every verification, would have released the freed pages.
    assert connection.execute("PRAGMA page_count").fetchone() >= page_count
    assert connection.execute("PRAGMA user_version").fetchone() == (0,)


def test_a_failed_scrub_is_reported_and_repeated(path, monkeypatch):
    store = SignerStore(create_busy_database(path))
    with monkeypatch.context() as patch:
        failure = partial(subprocess.CompletedProcess, returncode=1, stderr="OSError: I/O error")
        patch.setattr(subprocess, "run", lambda command, **_: failure(command))
        with pytest.raises(DatabaseError, match="could not be overwritten: OSError"):
            store.remove(ERASED, "a test")
    Database(path)
    assert ERASED.encode() not in read_directory(path)


@pytest.mark.parametrize("create_schema", [create_schema_2, create_schema_4])
def test_a_restored_backup_does_not_bring_an_erased_signer_back(tmp_path, create_schema):
    paths = [tmp_path / "live.db", tmp_path / "restored.db"]
    live_engine, restored_engine = (sql.create_engine(f"sqlite:///{path}") for path in paths)
    create_schema(live_engine)
    create_schema(restored_engine)
    SignerStore(Database(paths[0])).remove("ada", "bo")
    with live_engine.connect() as source, restored_engine.begin() as target:
        schema.erased_signers.create(target)
        tombstone = source.execute(schema.erased_signers.select()).one()
        target.execute(schema.erased_signers.insert(), tombstone._asdict())
    store = SignerStore(Database(paths[1]))
    assert store.count_references() == {}
    changes = store.list_changes(None, None)
    assert [(change.action, change.actor) for change in changes] == [("erased", "bo")]
    store.enrol("ada", [make_sample(1, 1)], "bo")
    assert SignerStore(Database(paths[1])).count_references() == {"ada": 1}


def test_an_erasure_is_pending_until_every_stack_has_finished_it(path):
    database = Database(path)
    store = SignerStore(database)
    store.enrol("ada", [make_sample(1, 1)], "a test")
    for stack in "local", "local", UNKNOWN_STACK:
        open_enrolled_source(database, stack)
    store.enrol("never copied", [make_sample(2, 1)], "a test")
    open_enrolled_source(database)
    assert store.remove("never copied", "a test").writer is None
    writer = store.remove("ada", "a test").writer
    assign_unknown_copies(database, ["local", "cluster"])
    complete_erasure(database, writer, "local")
    image = compute_pixel_hash(make_sample(1, 1).crop)
    assert list_pending_erasures(database) == {writer: ([image], {"cluster"})}
    complete_erasure(database, writer, "cluster")
    assert list_pending_erasures(database) == {}
    assert image.encode() not in read_directory(path)
