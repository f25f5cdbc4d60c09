"""The lineage index: the writers and image hashes that each step artifact lists."""

import json
from typing import Any, Self

from sigmodels.data.manifest import Sample
from sigmodels.storage.blobs import BlobStore
from sigmodels.types import FrozenModel

_DIRECTORY = "lineage"


class ArtifactLineage(FrozenModel):
    """The index entry of one artifact.

    An artifact with no `writers`, such as a network, derives from all inputs of its step.
    """

    writers: frozenset[str] = frozenset()
    """Names or ledger ids. A writer whose files were all rejected has no `samples`."""
    samples: tuple[Sample, ...] = ()
    is_source: bool = False
    """Whether the artifact lists the user's files, so that `samples` has names and raw scans."""
    model_version: int | None = None
    """The registered verifier version, if the artifact is that number."""

    @classmethod
    def from_json(cls, *documents: bytes | str) -> Self:
        """Collect each serialized `Sample` and `ManifestEntry` in `documents`, at any depth."""
        objects: list[dict[str, Any]] = []
        for document in documents:
            json.loads(document, object_hook=objects.append)
        rows = [row for row in objects if {"label", "image"} <= row.keys()]
        writers = [row.get("writer") or f"{row['dataset']}/{row['name']}" for row in rows]
        samples = tuple(
            Sample(
                writer=writer, label=row["label"], image=row["image"], bitonal=row.get("bitonal")
            )
            for writer, row in zip(writers, rows, strict=True)
            if row["image"]
        )
        is_source = any("path" in row for row in rows)
        return cls(writers=frozenset(writers), samples=samples, is_source=is_source)

    @property
    def images(self) -> set[str]:
        return {image for row in self.samples for image in (row.image, row.bitonal) if image}

    def exclude_person(self, writers: set[str], images: set[str]) -> Self:
        """Return a copy without these `writers`, and without these `images` under any writer."""
        samples = tuple(
            row for row in self.samples if row.writer not in writers and row.image not in images
        )
        return self.model_copy(update={"writers": self.writers - writers, "samples": samples})


def get_artifact_key(uri: str) -> str:
    """Return the artifact's path in the artifact store, which survives a move of the workspace.

    ZenML's layout is `STEP/OUTPUT/STEP_RUN_ID/SUFFIX`.
    """
    return "/".join(uri.replace("\\", "/").split("/")[-4:])


class LineageIndex:
    """One `ArtifactLineage` for each artifact key. An entry can outlive its artifact."""

    def __init__(self, blobs: BlobStore) -> None:
        self._blobs = blobs

    def load_entries(self) -> dict[str, ArtifactLineage]:
        """Return all entries by artifact key."""
        return {
            name.removeprefix(f"{_DIRECTORY}/").removesuffix(".json"): (
                ArtifactLineage.model_validate_json(self._blobs[name].read_required())
            )
            for name in self._blobs.list_sizes(_DIRECTORY)
            if name.endswith(".json")
        }

    def save_entry(self, key: str, lineage: ArtifactLineage) -> None:
        content = lineage.model_dump_json(exclude_defaults=True)
        self._blobs[f"{_DIRECTORY}/{key}.json"].write(content.encode())

    def delete_entry(self, key: str) -> None:
        self._blobs[f"{_DIRECTORY}/{key}.json"].delete()
