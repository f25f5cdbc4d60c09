"""Excluding a manifest's unusable and duplicate files, and counting the rest."""

from collections import defaultdict

from pydantic import Field

from sigmodels.data.manifest import Manifest, ManifestEntry, Sample, Samples
from sigmodels.errors import CheckFailedError, format_list
from sigmodels.types import FrozenModel

MIN_WRITERS = 6
"""Two for each split, since a random forgery needs a second writer."""


class ValidationConfig(FrozenModel):
    max_unusable_share: float = Field(0.1, ge=0, le=1)
    """The maximum fraction of files that may be unusable. Duplicates do not count."""
    min_writers: int = Field(MIN_WRITERS, ge=MIN_WRITERS)
    """The minimum number of writers with two genuine signatures."""


class ExcludedFile(FrozenModel):
    path: str
    cause: str


class SignatureCounts(FrozenModel):
    writers: int
    genuine: int
    forged: int

    @classmethod
    def from_samples(cls, samples: Samples) -> "SignatureCounts":
        return cls(
            writers=len({sample.writer for sample in samples.samples}),
            genuine=samples.count_label("genuine"),
            forged=samples.count_label("forged"),
        )


class ValidationResult(FrozenModel):
    fingerprint: str
    total: SignatureCounts
    datasets: dict[str, SignatureCounts]
    rejected: tuple[ExcludedFile, ...]
    repeats: tuple[ExcludedFile, ...]
    stray_files: int
    erased_writers: int = 0
    erased_files: int = 0


class DataValidationError(CheckFailedError):
    def __init__(self, message: str, result: ValidationResult) -> None:
        super().__init__(message)
        self.result = result

    def __reduce__(self) -> tuple[type, tuple[str, ValidationResult]]:
        return type(self), (str(self), self.result)


def group_entries_by_image(manifest: Manifest) -> dict[str, list[ManifestEntry]]:
    groups = defaultdict(list)
    for entry in manifest.entries:
        if entry.image:
            groups[entry.image].append(entry)
    return groups


def find_conflicts(manifest: Manifest, *fields: str) -> list[list[ManifestEntry]]:
    """Return the entries of each image whose entries disagree on one of `fields`."""
    return [
        entries
        for entries in group_entries_by_image(manifest).values()
        if any(len({getattr(entry, field) for entry in entries}) > 1 for field in fields)
    ]


def select_usable_samples(manifest: Manifest) -> tuple[Samples, ValidationResult]:
    """Return one sample for each distinct image, and a report of the excluded files."""
    datasets = defaultdict(list)
    duplicates = []
    for image, (first, *others) in group_entries_by_image(manifest).items():
        sample = Sample(writer=first.writer, label=first.label, image=image, weight=first.weight)
        datasets[first.dataset].append(sample)
        for other in others:
            duplicates.append(ExcludedFile(path=other.path, cause=f"repeats {first.path}"))
    samples = Samples.from_samples(sample for dataset in datasets.values() for sample in dataset)
    return samples, ValidationResult(
        fingerprint=samples.compute_fingerprint(),
        total=SignatureCounts.from_samples(samples),
        datasets={
            name: SignatureCounts.from_samples(Samples.from_samples(datasets[name]))
            for name in sorted(datasets)
        },
        rejected=tuple(
            ExcludedFile(path=entry.path, cause=entry.problem)
            for entry in manifest.entries
            if entry.problem
        ),
        repeats=tuple(duplicates),
        stray_files=manifest.stray_files,
        erased_writers=manifest.erased_writers,
        erased_files=manifest.erased_files,
    )


def select_unambiguous_samples(manifest: Manifest) -> tuple[Samples, ValidationResult]:
    """Like `select_usable_samples`, but refuse conflicts, for data that skips the full suite."""
    if conflicts := find_conflicts(manifest, "writer", "label"):
        lines = [" = ".join(entry.path for entry in entries) for entries in conflicts]
        raise CheckFailedError(f"One image has two writers or two labels:{format_list(lines)}")
    return select_usable_samples(manifest)
