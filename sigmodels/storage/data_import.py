"""Importing a user's files into the image store."""

from collections.abc import Sequence
from functools import partial

from sigmodels.data.ingestion import ingest_sources
from sigmodels.data.manifest import Manifest
from sigmodels.data.sources import Source
from sigmodels.files import compute_sha256
from sigmodels.progress import ProgressCallback, ignore_progress
from sigmodels.storage.blobs import BlobStore
from sigmodels.storage.erased_writers import ErasedWriters
from sigmodels.storage.images import ImageStore

SHARED_MANIFESTS = "manifests/"


def import_signatures(
    sources: Sequence[Source],
    blobs: BlobStore,
    code_version: str,
    progress: ProgressCallback = ignore_progress,
) -> Manifest:
    """Store the signatures of `sources`, except those of erased writers.

    Args:
        sources: The opened data sources.
        blobs: The stack's blob store.
        code_version: The hash of the ingestion code, under which derived data is cached.
        progress: Called after each file.

    Returns:
        The list of files. Those of erased writers are only counted.
    """
    store = ImageStore(blobs, code_version)
    blocklist = ErasedWriters.load(blobs)
    manifest = ingest_sources(sources, partial(store.ingest, blocklist=blocklist.images), progress)
    erased_writers = blocklist.find_writers(manifest.entries)
    erased_images = {
        entry.image for entry in manifest.entries if entry.writer in erased_writers and entry.image
    }
    # A new image of an erased writer is recognised only after all their files have been read.
    if new_images := erased_images - blocklist.images:
        names = frozenset(map(compute_sha256, erased_writers))
        ErasedWriters(images=new_images, names=names).merge_into(blobs)
    for image in erased_images:
        store.delete(image)
    entries = tuple(
        entry
        for entry in manifest.entries
        if entry.writer not in erased_writers and entry.image not in blocklist.images
    )
    return Manifest(
        entries=entries,
        stray_files=manifest.stray_files,
        erased_writers=len(erased_writers),
        erased_files=len(manifest.entries) - len(entries),
    )


def share_manifest(manifest: Manifest, blobs: BlobStore) -> list[str]:
    """Store `manifest`, and return source URIs from which a pod can load it without the files."""
    content = manifest.model_dump_json()
    name = f"{SHARED_MANIFESTS}{compute_sha256(content)}.json"
    blobs[name].write(content.encode())
    return [name]


def load_shared_manifest(uris: Sequence[str], blobs: BlobStore) -> Manifest | None:
    """Return the manifest for which `share_manifest` returned `uris`, or None for other URIs."""
    is_shared = len(uris) == 1 and uris[0].startswith(SHARED_MANIFESTS)
    return Manifest.model_validate_json(blobs[uris[0]].read_required()) if is_shared else None
