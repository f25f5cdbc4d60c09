"""Signers' databases of the released schemas, and a migration that is killed halfway."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import sqlalchemy as sql
from alembic.autogenerate import compare_metadata
from alembic.operations import Operations
from alembic.runtime.migration import MigrationContext

from sigmodels.documents.document import Document
from sigmodels.documents.reading import compute_pixel_hash, encode_png
from sigmodels.inference.starter import load_starter
from sigmodels.signers import schema
from sigmodels.signers.database import Database
from sigmodels.signers.decisions import DecisionLog
from sigmodels.signers.migrations.versions import v4_reviews
from sigmodels.signers.records import DecisionFilter, iterate_decisions
from sigmodels.signers.reviews import add_finding
from tests.support.signatures import make_scan

SCHEMA_2 = """
CREATE TABLE schema_version (version INTEGER NOT NULL);
CREATE TABLE signers (id TEXT NOT NULL PRIMARY KEY);
CREATE TABLE signer_references (
    signer TEXT NOT NULL, number INTEGER NOT NULL, name TEXT NOT NULL, added {time} NOT NULL,
    retired {time}, image TEXT, png {binary} NOT NULL, PRIMARY KEY (signer, number),
    FOREIGN KEY (signer) REFERENCES signers (id) ON DELETE CASCADE);
CREATE TABLE templates (
    signer TEXT NOT NULL PRIMARY KEY, basis TEXT NOT NULL, content {binary} NOT NULL,
    FOREIGN KEY (signer) REFERENCES signers (id) ON DELETE CASCADE);
CREATE TABLE decisions (
    id TEXT NOT NULL PRIMARY KEY, time {time} NOT NULL, signer TEXT, caller TEXT NOT NULL,
    questioned_image TEXT NOT NULL, reference_images JSON NOT NULL, score {double},
    log10_likelihood_ratio {double}, accept_above {double}, reject_below {double},
    verdict TEXT NOT NULL, model TEXT NOT NULL, bundle_checksum TEXT NOT NULL,
    FOREIGN KEY (signer) REFERENCES signers (id) ON DELETE SET NULL);
CREATE INDEX ix_decisions_time ON decisions (time);
CREATE INDEX ix_decisions_signer ON decisions (signer);
INSERT INTO schema_version VALUES (2);
INSERT INTO signers VALUES ('ada')
"""
ENROLMENT_TIME = schema.get_utc_now().replace(2026, 1, 1, microsecond=0)


def create_schema_2(engine, transform=lambda grey: grey):
    """Create a database in which `ada` has five references and two decisions."""
    crops = [transform(make_scan(1, number)) for number in range(1, 6)]
    references = [
        {
            "signer": "ada",
            "number": number,
            "name": f"{number}.png",
            "added": ENROLMENT_TIME,
            "image": compute_pixel_hash(crop),
            "png": encode_png(crop),
        }
        for number, crop in enumerate(crops, 1)
    ]
    decision = dict.fromkeys(["caller", "questioned_image", "model", "bundle_checksum"], "old")
    decision |= {"signer": "ada", "time": ENROLMENT_TIME}
    decision["reference_images"] = [reference["image"] for reference in references]
    types = {"time": sql.DateTime(), "binary": sql.LargeBinary(), "double": sql.Double()}
    script = SCHEMA_2.format(**{name: types[name].compile(engine.dialect) for name in types})
    with engine.begin() as connection:
        for statement in script.split(";"):
            connection.exec_driver_sql(statement)
        connection.execute(schema.references.insert(), references)
        connection.execute(
            schema.decisions.insert(),
            [decision | {"id": verdict, "verdict": verdict} for verdict in ("genuine", "review")],
        )


def create_schema_4(engine):
    """Create the same database under schema 4."""
    create_schema_2(engine)
    with engine.begin() as connection, Operations.context(MigrationContext.configure(connection)):
        v4_reviews.upgrade()
        connection.execute(schema.version.update().values(version=4))


def read_rows(engine, tables):
    with engine.connect() as connection:
        return [sorted(connection.execute(table.select()), key=repr) for table in tables]


def assert_migration_survives_kill(url, location, create_schema=create_schema_2):
    """`location` is the database of `url`, in the form that `Database` takes."""
    engine = sql.create_engine(url)
    create_schema(engine)
    released = sql.MetaData()
    released.reflect(engine)
    tables = [table for table in released.sorted_tables if table.name != "schema_version"]
    expected_rows = read_rows(engine, tables)
    killed = subprocess.run([sys.executable, "-m", __name__, url], cwd=Path(__file__).parents[2])
    assert killed.returncode == -signal.SIGKILL
    assert set(sql.inspect(engine).get_table_names()) == set(released.tables)
    database = Database(location)
    assert read_rows(engine, tables) == expected_rows
    with engine.connect() as connection:
        assert compare_metadata(MigrationContext.configure(connection), schema.metadata) == []
    queue = iterate_decisions(database, DecisionFilter(waiting=True))
    assert [record.decision for record in queue] == ["review"]
    assert len(add_finding(database, "review", "forged", "a test")[0].references) == 5
    document = Document("", encode_png(make_scan(1, 7)))
    recorded = DecisionLog(database).verify(load_starter(), document, "ada", "a test", "1")
    assert recorded.record.verdict == "genuine"


if __name__ == "__main__":

    @sql.event.listens_for(sql.Engine, "after_cursor_execute")
    def kill_process(connection, cursor, statement, *_):
        if "CREATE TABLE training_copies" in statement:
            os.kill(os.getpid(), signal.SIGKILL)

    url = sql.make_url(sys.argv[1])
    Database(url if "postgres" in url.drivername else Path(url.database))
