"""The real data sets in `INKPROOF_TEST_DATA`, ingested once into a cache."""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace
from functools import cache, cached_property
from pathlib import Path
from typing import Literal, NamedTuple

import platformdirs

from sigmodels.data.dataset import ImageDataset
from sigmodels.data.ingestion import ingest_sources
from sigmodels.data.manifest import Samples
from sigmodels.data.sources import open_source
from sigmodels.data.validation import select_usable_samples
from sigmodels.imaging.preprocessing import OUTLINE_PREPROCESSING
from sigmodels.seeds import derive_seed
from sigmodels.storage.blobs import BlobStore
from sigmodels.storage.images import ImageStore
from steps.provenance import compute_ingestion_code_hash

CACHE = BlobStore(str(platformdirs.user_cache_path("inkproof") / "benchmarks"))
STORE = ImageStore(CACHE, compute_ingestion_code_hash())
DATASET_TITLES = {
    "cedar": "CEDAR",
    "dutch": "Dutch",
    "bengali": "Bengali",
    "utsig": "UTSig",
    "hansig": "HanSig",
}
LAST_TUNING_PERSON = {"bengali": 50, "utsig": 59, "hansig": 180}
"""People with a higher number are excluded from all training and tuning. CEDAR and Dutch are too
small for a fixed split, so a model that is trained on them is measured in folds."""


class Subset(NamedTuple):
    """Limits that apply before ingestion. None is no limit, and a subset contains smaller ones."""

    person_count: int | None = None
    """With a limit, only each person's first name is loaded."""
    genuine_count: int | None = None
    forged_count: int | None = None


ALL_SIGNATURES = Subset()


@dataclass(frozen=True)
class Corpus:
    scans: Samples

    @classmethod
    def from_parts(cls, parts: Iterable["Corpus"]) -> "Corpus":
        return cls(Samples(samples=tuple(scan for part in parts for scan in part.scans.samples)))

    @cached_property
    def dataset(self) -> ImageDataset:
        """The preprocessed images and their bitonal versions, in the order of `scans`."""
        samples = STORE.preprocess_samples(self.scans, OUTLINE_PREPROCESSING, bitonal=True)
        return STORE.load_dataset(samples)

    @property
    def writers(self) -> list[str]:
        return sorted(self.scans.group_by_writer(), key=_parse_numbers)

    def select_writers(self, writers: Collection[str]) -> "Corpus":
        samples = tuple(scan for scan in self.scans.samples if scan.writer in writers)
        return Corpus(Samples(samples=samples))

    def exclude_writers(self, other: "Corpus") -> "Corpus":
        return self.select_writers(set(self.writers) - set(other.writers))

    def select_fold(self, index: int, fold_count: int) -> "Corpus":
        """Return every `fold_count`-th person, with all the names that they sign."""
        writers = self.writers
        people = sorted({_parse_numbers(writer)[0] for writer in writers})
        selected = set(people[index % fold_count :: fold_count])
        return self.select_writers(
            {name for name in writers if _parse_numbers(name)[0] in selected}
        )

    def limit_signatures(self, genuine_count: int = 12, forged_count: int = 8) -> "Corpus":
        """Return the first signatures of each writer, where using all would take too long."""
        selected = set()
        for samples in self.scans.group_by_writer().values():
            for label, count in ("genuine", genuine_count), ("forged", forged_count):
                selected.update([scan for scan in samples.samples if scan.label == label][:count])
        return Corpus(Samples(samples=tuple(filter(selected.__contains__, self.scans.samples))))


def get_data_directory() -> Path:
    return Path(os.environ["INKPROOF_TEST_DATA"]).absolute()


def load_corpus(name: str, subset: Subset = ALL_SIGNATURES) -> Corpus:
    """Load the tuning and the test writers of a key of `DATASET_TITLES`."""
    return _ingest_corpus(name, "all", subset)


def load_tuning_corpus(name: str, subset: Subset = ALL_SIGNATURES) -> Corpus:
    """Load the writers that training and tuning may use."""
    return _ingest_corpus(name, "tuning" if name in LAST_TUNING_PERSON else "all", subset)


def load_test_corpus(name: str, subset: Subset = ALL_SIGNATURES) -> Corpus:
    """Load the writers that results are reported on."""
    return _ingest_corpus(name, "test" if name in LAST_TUNING_PERSON else "all", subset)


@cache
def _ingest_corpus(name: str, part: Literal["all", "tuning", "test"], subset: Subset) -> Corpus:
    source = open_source(str(get_data_directory() / name))
    names_by_person = defaultdict(list)
    for writer in sorted({entry.name for _, entry in source.signatures}, key=_parse_numbers):
        person = _parse_numbers(writer)[0]
        if part == "all" or (person > LAST_TUNING_PERSON[name]) == (part == "test"):
            names_by_person[person].append(writer)
    people = list(names_by_person.values())[: subset.person_count]
    name_limit = None if subset.person_count is None else 1
    writers = {writer for names in people for writer in names[:name_limit]}
    limits = {"genuine": subset.genuine_count, "forged": subset.forged_count}
    counts: Counter[tuple[str, str]] = Counter()
    signatures = []
    # In file order, a limit would select a single forger and a single session.
    for path, entry in sorted(source.signatures, key=lambda item: derive_seed(item[0])):
        counts[entry.name, entry.label] += 1
        limit = limits[entry.label]
        if entry.name in writers and (limit is None or counts[entry.name, entry.label] <= limit):
            signatures.append((path, entry))
    manifest = ingest_sources([replace(source, signatures=signatures)], STORE.ingest)
    return Corpus(select_usable_samples(manifest)[0])


def _parse_numbers(writer: str) -> tuple[int, ...]:
    """Return the person's number, followed in HanSig by the number of the signed name."""
    return tuple(map(int, re.findall(r"\d+", writer.rpartition("/")[2])))
