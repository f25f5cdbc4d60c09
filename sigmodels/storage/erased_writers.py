"""The blocklist of erased writers, which holds only hashes."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Self

from sigmodels.data.identity import is_same_person
from sigmodels.data.manifest import ManifestEntry, Sample, Samples
from sigmodels.files import compute_sha256
from sigmodels.storage.blobs import BlobStore
from sigmodels.types import FrozenModel

_BLOB_NAME = "erased.json"


class ErasedWriters(FrozenModel):
    images: frozenset[str] = frozenset()
    """Pixel hashes."""
    names: frozenset[str] = frozenset()
    """SHA-256 hashes of `DATASET/NAME`."""

    @classmethod
    def load(cls, blobs: BlobStore) -> Self:
        return cls.model_validate_json(blobs[_BLOB_NAME].read() or "{}")

    def merge_into(self, blobs: BlobStore) -> None:
        """Add these hashes to the blocklist in `blobs`."""

        def merge_content(content: bytes | None) -> bytes:
            stored = ErasedWriters.model_validate_json(content or "{}")
            union = {"images": stored.images | self.images, "names": stored.names | self.names}
            return self.model_copy(update=union).model_dump_json().encode()

        blobs[_BLOB_NAME].update(merge_content)

    def find_writers(self, signatures: Iterable[ManifestEntry | Sample]) -> set[str]:
        """Return the writers of `signatures` whose images identify them as erased."""
        images_by_writer = defaultdict(set)
        for signature in signatures:
            images_by_writer[signature.writer].add(signature.image)
        return {
            writer
            for writer, images in images_by_writer.items()
            if is_same_person(
                len(images & self.images), len(images), compute_sha256(writer) in self.names
            )
        }

    def filter_samples(self, samples: Samples) -> Samples:
        """Return `samples` without erased writers and erased images."""
        erased_writers = self.find_writers(samples.samples)
        return Samples.from_samples(
            sample
            for sample in samples.samples
            if sample.writer not in erased_writers and sample.image not in self.images
        )
