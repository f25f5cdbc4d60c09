"""Splitting by writer. A writer's split is permanent within a workspace."""

from collections import Counter, defaultdict
from typing import Literal, Self, get_args

from pydantic import Field, model_validator

from sigmodels.data.layouts import get_person
from sigmodels.data.manifest import Samples
from sigmodels.errors import CheckFailedError
from sigmodels.files import compute_sha256
from sigmodels.seeds import derive_seed
from sigmodels.types import FrozenModel

Split = Literal["train", "validation", "test"]
SPLITS: tuple[Split, ...] = get_args(Split)
"""In order of decreasing exposure to a model."""
MIN_WRITERS_PER_SPLIT = 2

Stratum = Literal["single", "random", "skilled"]
"""The trials that a writer allows: none, random forgeries only, or skilled ones too."""


class SplitConfig(FrozenModel):
    validation: float = Field(0.2, gt=0)
    """The fraction of writers that the generator never sees. A verifier that is not cross-fitted
    is selected and calibrated on them alone."""
    test: float = Field(0.2, gt=0)
    """The fraction of writers on which the result is measured."""

    @model_validator(mode="after")
    def _validate_total(self) -> Self:
        if self.validation + self.test >= 1:
            raise ValueError("the validation and test fractions must add up to less than 1")
        return self

    def get_fraction(self, split: Split) -> float:
        return 1 - self.validation - self.test if split == "train" else getattr(self, split)


class SplitLedger(FrozenModel):
    """The split of every writer that a workspace has ingested, under an opaque id."""

    format_version: Literal[1] = 1
    sides: dict[str, Split] = Field(default_factory=dict)
    """The split of each id."""
    id_by_image: dict[str, str] = Field(default_factory=dict)
    id_by_name: dict[str, str] = Field(default_factory=dict)
    """The keys are hashes of names."""
    split_by_person: dict[str, Split] = Field(default_factory=dict, exclude_if=lambda v: not v)
    """For people who sign several names, and so are several writers. The keys are hashes."""

    def with_writers(self, samples: Samples, config: SplitConfig) -> "SplitLedger":
        """Return a ledger that also covers the writers of `samples`.

        Writers are recognised by their images. A recorded name with only new images may be another
        person, so it gets a new id. It may also be the same person, so it keeps that name's split.
        """
        writers = samples.group_by_writer()
        ids = self._match_ids(writers)
        matched_ids = set(ids.values())
        persons = {name: compute_sha256(key) for name in writers if (key := get_person(name))}
        splits = dict(self.sides)
        person_splits = dict(self.split_by_person)
        for name, writer_samples in writers.items():
            images = writer_samples.list_image_hashes()
            previous_ids = {self.id_by_image.get(image) for image in images}
            if name not in ids:
                ids[name] = compute_sha256(f"{len(self.sides)} {min(images)}")[:16]
                previous_ids |= {self.id_by_name.get(compute_sha256(name))} - matched_ids
            # Writers that turn out to be one person take the split with the most exposure.
            if previous := [self.sides[key] for key in previous_ids if key in self.sides]:
                splits[ids[name]] = split = min(previous, key=SPLITS.index)
                if person := persons.get(name):
                    previous_split = person_splits.get(person, split)
                    person_splits[person] = min(previous_split, split, key=SPLITS.index)

        counts: dict[Stratum, Counter[Split]] = defaultdict(Counter)

        def get_order(name: str) -> tuple[bool, str, int]:
            """Assign one data set after another, so that each is spread over all splits."""
            is_new = ids[name] not in splits and persons.get(name) not in person_splits
            return is_new, name.rpartition("/")[0], derive_seed(persons.get(name, ids[name]))

        for name in sorted(writers, key=get_order):
            stratum = _get_stratum(writers[name])
            default = "train" if stratum == "single" else _choose_split(counts[stratum], config)
            split = splits.get(ids[name], default)
            if person := persons.get(name):
                split = person_splits.setdefault(person, split)
            splits[ids[name]] = split
            counts[stratum][split] += 1
        return SplitLedger(
            sides=splits,
            id_by_image=self.id_by_image | {s.image: ids[s.writer] for s in samples.samples},
            id_by_name=self.id_by_name | {compute_sha256(name): ids[name] for name in writers},
            split_by_person=person_splits,
        )

    def _match_ids(self, writers: dict[str, Samples]) -> dict[str, str]:
        """Match names to recorded ids one to one, greedily by the number of shared images."""
        votes = Counter(
            (name, self.id_by_image[image])
            for name, samples in writers.items()
            for image in samples.list_image_hashes()
            if image in self.id_by_image
        )
        ids: dict[str, str] = {}
        matched_ids = set()
        for (name, writer_id), _ in votes.most_common():
            if name not in ids and writer_id not in matched_ids:
                ids[name] = writer_id
                matched_ids.add(writer_id)
        return ids

    def select_split(self, samples: Samples, split: Split) -> Samples:
        """Return the samples in `split`, with opaque ids in place of writer names.

        Raises:
            CheckFailedError: The split has too few writers for any trial.
        """
        selected = Samples.from_samples(
            sample.model_copy(update={"writer": self.id_by_image[sample.image]})
            for sample in samples.samples
            if self.sides[self.id_by_image[sample.image]] == split
        )
        strata = map(_get_stratum, selected.group_by_writer().values())
        if (count := sum(stratum != "single" for stratum in strata)) < MIN_WRITERS_PER_SPLIT:
            raise CheckFailedError(
                f"The {split} split needs {MIN_WRITERS_PER_SPLIT} writers with two genuine "
                f"signatures, and has {count}. Writers keep their first split in a workspace, so "
                "add writers or use a new workspace."
            )
        return selected


def _get_stratum(samples: Samples) -> Stratum:
    if samples.count_label("genuine") < 2:
        return "single"
    return "skilled" if samples.count_label("forged") else "random"


def _choose_split(counts: Counter[Split], config: SplitConfig) -> Split:
    """Fill every split to its minimum, then choose the one furthest below its target fraction."""
    smallest = min(SPLITS, key=lambda split: counts[split])
    if counts[smallest] < MIN_WRITERS_PER_SPLIT:
        return smallest
    total = counts.total() + 1
    return max(SPLITS, key=lambda split: config.get_fraction(split) * total - counts[split])
