"""Reading a workspace's registry directly from SQLite. Importing MLflow takes over a second."""

import sqlite3
from contextlib import closing
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urlsplit
from urllib.request import url2pathname

from sigmodels.registry.names import MEASURED_TAG, VERIFIER_MODEL_NAME
from sigmodels.storage.workspace import Workspace

_QUERY = """
SELECT v.version, v.creation_time, v.source, coalesce(t.value, '[]')
FROM model_versions v
LEFT JOIN model_version_tags t ON (t.name, t.version, t.key) = (v.name, v.version, :tag)
WHERE v.name = :model AND v.current_stage != 'Deleted_Internal' AND v.version = coalesce(
    :number, (SELECT version FROM registered_model_aliases WHERE name = :model AND alias = :alias)
)
"""


class LocalVersion(NamedTuple):
    version: int
    creation_time: int
    bundle_directory: Path
    measurements_json: str


def find_local_version(workspace: Workspace, name: str) -> LocalVersion | None:
    """Return the version with the alias or number `name`."""
    workspace.check()
    number = int(name) if name.isdecimal() and len(name) < 10 else None
    values = {"model": VERIFIER_MODEL_NAME, "tag": MEASURED_TAG, "alias": name, "number": number}
    with closing(sqlite3.connect(workspace.mlflow / "mlflow.db", timeout=60)) as database:
        if not (row := database.execute(_QUERY, values).fetchone()):
            return None
    version, creation_time, source, measurements = row
    if source.startswith("file:"):
        source = url2pathname(urlsplit(source).path)
    return LocalVersion(version, creation_time, Path(source, "artifacts/bundle"), measurements)
