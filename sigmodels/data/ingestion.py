"""Reading several sources into one manifest."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence

from scipy.cluster.hierarchy import DisjointSet

from sigmodels.data.layouts import Parts
from sigmodels.data.manifest import Manifest, ManifestEntry
from sigmodels.data.sources import Source
from sigmodels.documents.reading import FileContent
from sigmodels.documents.regions import Region
from sigmodels.errors import UnusableImageError
from sigmodels.files import escape_file_name
from sigmodels.parallel import map_threaded
from sigmodels.progress import ProgressCallback, ignore_progress

FileKey = tuple[int, str, Region]
"""A source's index, a file's name in it, and the signature's region in that file."""


def ingest_sources(
    sources: Sequence[Source],
    ingest_file: Callable[[bytes, Region], str],
    progress: ProgressCallback = ignore_progress,
) -> Manifest:
    """Read every signature file of `sources`, in parallel.

    Args:
        sources: The opened sources.
        ingest_file: Processes a region of a file and returns the hash of its pixels. An
            `UnusableImageError` that it raises is recorded in the file's entry.
        progress: Called as files are finished.
    """

    def iter_contents() -> Iterator[tuple[FileKey, FileContent]]:
        for index, source in enumerate(sources):
            regions = defaultdict(set)
            for name, attribution in source.signatures:
                regions[name].add(attribution.region)
            for name, content in source.container.read(regions.keys()):
                yield from (((index, name, region), content) for region in regions[name])

    def process_file(item: tuple[FileKey, FileContent]) -> tuple[FileKey, dict[str, str]]:
        key, content = item
        try:
            if isinstance(content, UnusableImageError):
                raise content
            return key, {"image": ingest_file(content, key[2])}
        except UnusableImageError as error:
            return key, {"problem": str(error)}

    attributions = [attribution for source in sources for _, attribution in source.signatures]
    outcomes = dict(map_threaded(process_file, iter_contents(), len(attributions), progress))
    datasets = _shorten_dataset_names(attribution.dataset for attribution in attributions)
    entries = [
        ManifestEntry(
            path=source.format_path(name) + attribution.region.format_suffix(),
            dataset=datasets[attribution.dataset],
            name=escape_file_name(attribution.name),
            label=attribution.label,
            weight=attribution.weight,
            **outcomes[index, name, attribution.region],
        )
        for index, source in enumerate(sources)
        for name, attribution in source.signatures
    ]
    stray_count = sum(source.stray_file_count for source in sources)
    return Manifest(entries=_merge_copied_writers(entries), stray_files=stray_count)


def _shorten_dataset_names(paths: Iterable[Parts]) -> dict[Parts, str]:
    """Name each data set by the shortest suffix of its path that is unique."""
    names: dict[Parts, str] = {}
    remaining = set(paths)
    depth = 1
    while remaining:
        suffix_counts = Counter(path[-depth:] for path in remaining)
        for path in remaining:
            if suffix_counts[path[-depth:]] == 1:
                names[path] = escape_file_name("/".join(path[-depth:]))
        remaining -= names.keys()
        depth += 1
    return names


def _merge_copied_writers(entries: Sequence[ManifestEntry]) -> tuple[ManifestEntry, ...]:
    """Merge writers of different data sets that have the same name and share an image."""
    writers = DisjointSet((entry.dataset, entry.name) for entry in entries)
    first_writers: dict[tuple[str, str], tuple[str, str]] = {}
    for entry in entries:
        if entry.image:
            writer = entry.dataset, entry.name
            writers.merge(writer, first_writers.setdefault((entry.name, entry.image), writer))
    datasets = {writer: min(copies)[0] for copies in writers.subsets() for writer in copies}
    return tuple(
        entry.model_copy(update={"dataset": datasets[entry.dataset, entry.name]})
        for entry in entries
    )
