"""Lists of images by content hash, which steps exchange in place of pixels."""

from collections import defaultdict
from collections.abc import Callable, Iterable

from pydantic import Field

from sigmodels.files import compute_sha256
from sigmodels.types import FrozenModel, Label


class ManifestEntry(FrozenModel):
    """One ingested file. It has either an `image` hash or a `problem` message."""

    path: str
    dataset: str
    name: str
    label: Label
    image: str | None = None
    problem: str | None = None
    weight: float = Field(default=1, exclude_if=lambda weight: weight == 1)

    @property
    def writer(self) -> str:
        return f"{self.dataset}/{self.name}"


class Manifest(FrozenModel):
    entries: tuple[ManifestEntry, ...]
    stray_files: int = 0
    erased_writers: int = 0
    erased_files: int = 0
    """Erased writers' files are only counted, so that their names are not stored again."""


class Sample(FrozenModel):
    writer: str
    label: Label
    image: str
    bitonal: str | None = None
    """For training: the hash of the same signature after a simulated 1-bit cheque scan."""
    weight: float = Field(default=1, exclude_if=lambda weight: weight == 1)
    """The inverse of the sample's sampling probability."""

    @property
    def dataset(self) -> str:
        """Valid only before splitting, which replaces `writer` by an opaque id."""
        return self.writer.rpartition("/")[0]


class Samples(FrozenModel):
    """Usable, distinct images. It has no file names, so renaming a file does not change it."""

    samples: tuple[Sample, ...]

    @classmethod
    def from_samples(cls, samples: Iterable[Sample]) -> "Samples":
        return cls(samples=tuple(sorted(samples, key=lambda s: (s.writer, s.label, s.image))))

    def count_label(self, label: Label) -> int:
        return sum(sample.label == label for sample in self.samples)

    def select_genuine(self) -> "Samples":
        return Samples.from_samples(sample for sample in self.samples if sample.label == "genuine")

    def group_by_writer(self) -> dict[str, "Samples"]:
        return self._group_samples(lambda sample: sample.writer)

    def group_by_dataset(self) -> dict[str, "Samples"]:
        return dict(sorted(self._group_samples(lambda sample: sample.dataset).items()))

    def list_image_hashes(self) -> tuple[str, ...]:
        return tuple(sample.image for sample in self.samples)

    def compute_fingerprint(self) -> str:
        return compute_sha256(self.model_dump_json())

    def _group_samples(self, get_key: Callable[[Sample], str]) -> dict[str, "Samples"]:
        groups = defaultdict(list)
        for sample in self.samples:
            groups[get_key(sample)].append(sample)
        return {key: Samples.from_samples(samples) for key, samples in groups.items()}


class HoldoutSet(FrozenModel):
    """The labelled scans on which a promotion is decided."""

    scans: Samples
    datasets: dict[str, str]
    """The data set of each writer."""

    @classmethod
    def from_samples(cls, scans: Samples) -> "HoldoutSet":
        return cls(scans=scans, datasets={scan.writer: scan.dataset for scan in scans.samples})
