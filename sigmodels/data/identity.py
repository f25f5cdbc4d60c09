"""Resolving which writers, across all runs of a workspace, are the same person.

Shared images decide it, since two people can have the same name and a file can be misfiled.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from scipy.cluster.hierarchy import DisjointSet

from sigmodels.data.layouts import normalize_name
from sigmodels.data.manifest import ManifestEntry, Sample
from sigmodels.data.splits import SplitLedger
from sigmodels.errors import BadInputError, format_list
from sigmodels.files import compute_sha256

KEY_LENGTH = 16


class UnknownWriterError(BadInputError):
    """No run or ledger entry matches the requested writer."""


@dataclass(eq=False)
class Person:
    images: set[str]
    names: set[str] = field(default_factory=set)
    """`DATASET/NAME` in each run that is still stored."""
    hashed_names: set[str] = field(default_factory=set)
    ids: set[str] = field(default_factory=set)
    """The person's ids in the split ledger."""
    first_seen: str = "a run that has been pruned"


def is_same_person(shared_images: int, images: int, same_name: bool) -> bool:
    """Decide whether a writer with `images` images is a person with `shared_images` of them."""
    return shared_images > 1 or (shared_images == 1 and (same_name or images == 1))


def resolve_people(
    listings: Iterable[tuple[str, Sequence[ManifestEntry | Sample]]], ledger: SplitLedger
) -> list[Person]:
    """Cluster the writers of all runs and of the ledger into people.

    Args:
        listings: For each run, its description and its files or samples.
        ledger: Supplies the ids, and the people whose runs have been pruned.
    """
    writers: dict[tuple[str, frozenset[str]], Person] = {}
    for run_description, entries in listings:
        images_by_name = defaultdict(set)
        for entry in entries:
            if entry.image:
                images_by_name[entry.writer].add(entry.image)
        for name, images in images_by_name.items():
            writer = Person(images, {name}, {compute_sha256(name)}, first_seen=run_description)
            writers.setdefault((name, frozenset(images)), writer)
    clusters = DisjointSet(writers.values())
    index = _ImageIndex(writers.values())
    for writer in writers.values():
        for match in index.find_matches(writer):
            clusters.merge(writer, match)
    people = [_merge_people(cluster) for cluster in clusters.subsets()]

    index = _ImageIndex(people)
    for recorded in _list_ledger_people(ledger):
        matches = index.find_matches(recorded)
        if not matches:
            people.append(recorded)
        elif len(matches) == 1:
            matches[0].images |= recorded.images
            matches[0].hashed_names |= recorded.hashed_names
        for person in matches:  # An old ledger may have one id for several people of one name.
            person.ids |= recorded.ids
    return people


def find_person(query: str, people: Sequence[Person]) -> Person:
    """Find one person by `DATASET/NAME`, name, ledger id, or the key from an ambiguity error.

    Raises:
        UnknownWriterError: Nobody matches.
        BadInputError: Several people match.
    """

    def is_exact_match(person: Person) -> bool:
        keys = {image[:KEY_LENGTH] for image in person.images}
        return query in person.ids | keys or compute_sha256(query) in person.hashed_names

    def is_suffix_match(person: Person) -> bool:
        suffix = f"/{normalize_name(query)}"
        return any(f"/{normalize_name(name)}".endswith(suffix) for name in person.names)

    matches = [*filter(is_exact_match, people)] or [*filter(is_suffix_match, people)]
    if not matches:
        raise UnknownWriterError(
            f"No run has met a writer {query!r}. A run's writers.json in MLflow lists the names."
        )
    if len(matches) == 1:
        return matches[0]
    owner_counts = Counter(image for person in people for image in person.images)
    choices = sorted(
        f"{min(person.images, key=lambda image: (owner_counts[image], image))[:KEY_LENGTH]}: "
        f"{', '.join(sorted(person.names)) or query}, with {len(person.images)} images, "
        f"in {person.first_seen}"
        for person in matches
    )
    raise BadInputError(
        f"{query!r} names several writers, whose images differ. Nothing was erased. Give one of "
        f"these keys instead:{format_list(choices, max_entries=50)}"
    )


class _ImageIndex:
    def __init__(self, people: Iterable[Person]) -> None:
        self._owners = defaultdict(list)
        for person in people:
            for image in person.images:
                self._owners[image].append(person)

    def find_matches(self, query: Person) -> list[Person]:
        shared_counts = Counter(person for image in query.images for person in self._owners[image])
        return [
            other
            for other, count in shared_counts.items()
            if is_same_person(
                count, len(query.images), bool(query.hashed_names & other.hashed_names)
            )
        ]


def _merge_people(writers: set[Person]) -> Person:
    person = Person(set(), first_seen=min(writer.first_seen for writer in writers))
    for writer in writers:
        person.images |= writer.images
        person.names |= writer.names
        person.hashed_names |= writer.hashed_names
    return person


def _list_ledger_people(ledger: SplitLedger) -> list[Person]:
    people = {writer_id: Person(set(), ids={writer_id}) for writer_id in ledger.sides}
    for image, writer_id in ledger.id_by_image.items():
        people[writer_id].images.add(image)
    for hashed_name, writer_id in ledger.id_by_name.items():
        people[writer_id].hashed_names.add(hashed_name)
    return [person for person in people.values() if person.images]
