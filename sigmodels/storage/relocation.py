"""Rewriting the absolute paths in MLflow's and ZenML's databases after a workspace has encoded.

Each database connection its previous path and changes in one transaction, so this is idempotent.
"""

import base64
import json
import sqlite3
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from pathlib import Path

import yaml

from sigmodels.files import write_atomic

MLFLOW_URIS = {
    "experiments": ["artifact_location"],
    "runs": ["artifact_uri"],
    "model_versions": ["source", "storage_location"],
}
ZENML_PATHS = {"artifact_version": ["uri"], "logs": ["uri"]}


def relocate_mlflow(database: Path, artifacts: Path) -> None:
    with _open_transaction(database) as connection:
        query = "SELECT artifact_location FROM experiments WHERE name = 'inkproof'"
        for (old_uri,) in connection.execute(query).fetchall():
            _replace_prefix(connection, MLFLOW_URIS, old_uri, artifacts.as_uri())


def relocate_zenml(directory: Path, artifacts: Path) -> None:
    for database in directory.glob("local_stores/*/zenml.db"):
        with _open_transaction(database) as connection:
            condition = "WHERE name = 'local' AND type = 'artifact_store'"
            query = f"SELECT configuration FROM stack_component {condition}"
            for (stored,) in connection.execute(query).fetchall():
                settings = json.loads(base64.b64decode(stored))
                _replace_prefix(connection, ZENML_PATHS, settings["path"], str(artifacts))
                encoded = base64.b64encode(json.dumps(settings | {"path": str(artifacts)}).encode())
                connection.execute(
                    f"UPDATE stack_component SET configuration = ? {condition}", [encoded]
                )
    if (file := directory / "config.yaml").exists():
        settings = yaml.safe_load(file.read_bytes())
        settings.pop("store", None)  # ZenML then uses the database beside this file.
        write_atomic(file, yaml.safe_dump(settings).encode())


@contextmanager
def _open_transaction(database: Path) -> Iterator[sqlite3.Connection]:
    with closing(sqlite3.connect(database, timeout=60)) as connection, connection:
        connection.execute("BEGIN IMMEDIATE")
        yield connection


def _replace_prefix(
    connection: sqlite3.Connection, columns: Mapping[str, list[str]], old: str, new: str
) -> None:
    for table, names in columns.items():
        for name in names:
            connection.execute(
                f"UPDATE {table} SET {name} = :new || substr({name}, length(:old) + 1) "
                f"WHERE substr({name} || '/', 1, length(:old) + 1) = :old || '/'",
                {"old": old, "new": new},
            )
