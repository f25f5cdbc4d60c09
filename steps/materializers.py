"""ZenML materializers: atomic files, no pickle, content hashes, and a lineage index entry.

The entry is written first, so that erasure also finds the files of a step that was killed.
"""

import json
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from zenml.enums import ArtifactType
from zenml.materializers.base_materializer import BaseMaterializer

from sigmodels.files import compute_checksums, compute_sha256
from sigmodels.storage.blobs import BlobStore
from sigmodels.storage.lineage import ArtifactLineage, LineageIndex, get_artifact_key
from sigmodels.types import FrozenModel
from steps.storage import get_blob_store

VALUE_FILE = "value.json"
CHECKSUMS_FILE = "files.json"


def _record_lineage(uri: str, lineage: ArtifactLineage) -> None:
    LineageIndex(get_blob_store()).save_entry(get_artifact_key(uri), lineage)


class ValueMaterializer(BaseMaterializer):
    """Stores a `FrozenModel` as JSON."""

    ASSOCIATED_TYPES = (FrozenModel,)
    ASSOCIATED_ARTIFACT_TYPE = ArtifactType.DATA

    def save(self, data: FrozenModel) -> None:
        content = data.model_dump_json()
        _record_lineage(self.uri, ArtifactLineage.from_json(content))
        BlobStore(self.uri)[VALUE_FILE].write(content.encode())

    def load(self, data_type: type[FrozenModel]) -> FrozenModel:
        return data_type.model_validate_json(BlobStore(self.uri)[VALUE_FILE].read_required())

    def compute_content_hash(self, data: FrozenModel) -> str:
        return compute_sha256(data.model_dump_json())


class NetworkMaterializer(BaseMaterializer):
    """Stores any object that has `save(directory)`. A subclass sets `from_directory`."""

    SKIP_REGISTRATION = True
    ASSOCIATED_ARTIFACT_TYPE = ArtifactType.MODEL
    from_directory: Callable[[Path], Any]

    def save(self, data: Any) -> None:
        _record_lineage(self.uri, ArtifactLineage())
        blobs = BlobStore(self.uri)
        with TemporaryDirectory() as directory:
            data.save(Path(directory))
            for path in Path(directory).iterdir():
                blobs[path.name].write(path.read_bytes())
            blobs[CHECKSUMS_FILE].write(json.dumps(compute_checksums(Path(directory))).encode())

    def load(self, data_type: type[Any]) -> Any:
        blobs = BlobStore(self.uri)
        with TemporaryDirectory() as directory:
            for name in json.loads(blobs[CHECKSUMS_FILE].read_required()):
                Path(directory, name).write_bytes(blobs[name].read_required())
            return type(self).from_directory(Path(directory))

    def compute_content_hash(self, data: Any) -> str:
        return compute_sha256(BlobStore(self.uri)[CHECKSUMS_FILE].read_required())
