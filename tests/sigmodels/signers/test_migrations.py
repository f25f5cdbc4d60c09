import subprocess
import sys

import numpy as np
import pytest
import sqlalchemy as sql

from sigmodels.errors import InkproofError
from sigmodels.inference.starter import load_starter
from sigmodels.signers import schema
from sigmodels.signers.database import Database
from sigmodels.signers.reviews import add_finding
from sigmodels.signers.store import SignerStore
from sigmodels.signers.training_data import (
    UNKNOWN_STACK,
    PendingErasure,
    count_resolved_cases,
    list_pending_erasures,
)
from tests.support.migration import (
    ENROLMENT_TIME,
    assert_migration_survives_kill,
    create_schema_2,
    create_schema_4,
)
from tests.support.signatures import make_sample


@pytest.fixture
def path(tmp_path):
    return tmp_path / "signers.db"


@pytest.fixture
def engine(path):
    return sql.create_engine(f"sqlite:///{path}")


def insert_forged_finding(connection, reason):
    """Give the decision `review` a kept crop and a finding, as schema 4 stores them."""
    location = {"page": 1, "box": [0, 0, 1, 1], "document": "checksum"}
    connection.execute(
        schema.decisions.update()
        .filter_by(id="review")
        .values(outcome="forged", instructive=True, reasons=[reason], **location)
    )
    blobs = dict.fromkeys(["fingerprint", "shape", "png"], b"content")
    key = {"decision": "review", "position": 0, "signer": "ada"}
    connection.execute(schema.kept_signatures.insert(), key | location | blobs)
    finding = {"decision": "review", "number": 1, "time": ENROLMENT_TIME, "outcome": "forged"}
    connection.execute(schema.outcomes.insert(), finding | {"reviewer": "bo", "note": ""})


@pytest.mark.parametrize("create_schema", [create_schema_2, create_schema_4])
def test_a_released_database_migrates_whole_after_a_kill(path, create_schema):
    assert_migration_survives_kill(f"sqlite:///{path}", path, create_schema)


def test_alembic_is_imported_only_to_migrate(path, engine):
    program = (
        "import pathlib, sys; from sigmodels.signers.decisions import Database; "
        "Database(pathlib.Path(sys.argv[1])); print('alembic' in sys.modules)"
    )
    create_schema_4(engine)
    command = [sys.executable, "-c", program, path]
    assert [subprocess.check_output(command) for _ in range(2)] == [b"True\n", b"False\n"]


@pytest.mark.parametrize(("version", "message"), [(99, "newer Inkproof"), (1, "no release wrote")])
def test_an_unknown_schema_version_is_refused(path, version, message):
    with Database(path).transaction() as connection:
        connection.execute(schema.version.update().values(version=version))
    with pytest.raises(InkproofError, match=message):
        Database(path)


def test_a_rule_is_removed_from_a_crop_of_schema_2(path, engine):
    def add_rule(grey):
        grey = np.pad(grey, 40, mode="edge")
        grey[-60:-57] = 30
        return grey

    create_schema_2(engine, add_rule)
    references = SignerStore(Database(path)).load_references("ada").active
    assert load_starter().verify(make_sample(1, 7), references).verdict == "genuine"


@pytest.mark.parametrize(
    ("reason", "expected_count"),
    [("It is too weak.", 1), ("The signature at A is accepted, but the one at B may be", 0)],
)
def test_a_finding_that_schema_4_put_on_the_wrong_page_is_not_trained_on(
    path, engine, reason, expected_count
):
    create_schema_4(engine)
    with engine.begin() as connection:
        insert_forged_finding(connection, reason)
    assert count_resolved_cases(Database(path)).reviewed == expected_count


def test_a_correction_restores_a_reference_that_was_retired_under_schema_4(path, engine):
    create_schema_4(engine)
    with engine.begin() as connection:
        insert_forged_finding(connection, "It is too weak.")
        retire = schema.references.update().values(retired=ENROLMENT_TIME)
        connection.execute(retire.filter_by(number=4))
        connection.execute(retire.filter_by(number=5).values(decision="review"))
    add_finding(Database(path), "review", "genuine", "bo")
    references = SignerStore(Database(path)).list_references("ada")
    assert [reference.number for reference in references if reference.retired] == [4]


def test_any_stack_may_hold_a_writer_of_schema_4(path, engine):
    create_schema_4(engine)
    with engine.begin() as connection:
        connection.execute(schema.signers.update().values(writer="enrolled"))
        connection.execute(schema.erasures.insert().values(writer="erased", images=["hash"]))
    database = Database(path)
    expected = PendingErasure(["hash"], frozenset({UNKNOWN_STACK}))
    assert list_pending_erasures(database) == {"erased": expected}
    assert SignerStore(database).remove("ada", "bo").writer == "enrolled"
