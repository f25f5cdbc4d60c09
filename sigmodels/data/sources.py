"""Resolving a data source, as given on the command line, to its signature files."""

import os
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path, PurePath
from typing import Protocol

import platformdirs

from sigmodels.data import layouts
from sigmodels.data.containers import ARCHIVE_SUFFIXES, S3_SCHEME, Archive, Directory, S3Prefix
from sigmodels.data.layouts import LABELS, Attribution, is_pattern, normalize_name
from sigmodels.data.spreadsheets import read_table
from sigmodels.documents.reading import FileContent
from sigmodels.documents.regions import Region
from sigmodels.errors import BadInputError, InkproofError
from sigmodels.files import escape_file_name

ENROLLED = "enrolled"
"""The name of the signers' database as a source. `signers.training_data` opens it."""


class Container(Protocol):
    @property
    def path(self) -> PurePath: ...

    def read(self, names: Collection[str]) -> Iterator[tuple[str, FileContent]]: ...


@dataclass(frozen=True)
class Source:
    container: Container
    signatures: list[tuple[str, Attribution]]
    stray_file_count: int = 0

    def format_path(self, name: str) -> str:
        """Return a file's path, starting at the source's name and safe to print and store."""
        return escape_file_name(str(Path(self.container.path.name, name)))


@dataclass(frozen=True)
class Download:
    """A public data set that can be given by name."""

    file_name: str
    url: str
    sha256: str

    def fetch_archive(self) -> Path:
        """Return the cached archive, downloading it if it is missing or fails its checksum."""
        import pooch

        cache = platformdirs.user_cache_path("inkproof")
        try:
            return Path(pooch.retrieve(self.url, f"sha256:{self.sha256}", self.file_name, cache))
        except ValueError:
            message = "its checksum is not the expected one"
        except OSError as error:
            message = str(error)
        raise InkproofError(
            f"{self.url} could not be downloaded: {message}. Fetch it manually and give its path."
        )


DOWNLOADS = {
    "cedar": Download(
        "cedar.rar",
        "https://cedar.buffalo.edu/NIJ/data/signatures.rar",
        "f74b859352783b82399c1be48078b79ad637160ba11f16baf92911dd5568f4d6",
    )
}


def resolve_sources(arguments: Iterable[str]) -> list[str]:
    """Normalise each argument to an absolute path, an S3 URI or a known name, with no repeats."""
    uris = []
    for argument in arguments:
        path = Path(argument).expanduser()
        if argument.startswith(S3_SCHEME):
            uris.append(argument.rstrip("/"))
        elif argument and (path.parent if is_pattern(path.name) else path).exists():
            uris.append(os.path.normpath(path.absolute()))
        elif argument.lower() in {*DOWNLOADS, ENROLLED}:
            uris.append(argument.lower())
        else:
            raise BadInputError(f"{argument or 'An empty path'} does not exist.")
    return list(dict.fromkeys(uris))


def open_source(uri: str) -> Source:
    """List and attribute the signature files at a `uri` from `resolve_sources`.

    Raises:
        BadInputError: The source is unreadable or ambiguous, or has no signature images.
    """
    pattern = None
    if is_pattern(uri.rpartition("/")[2]):
        uri, _, pattern = uri.rpartition("/")
    path = DOWNLOADS[uri].fetch_archive() if uri in DOWNLOADS else Path(uri)
    suffix = next(filter(path.name.lower().endswith, ARCHIVE_SUFFIXES), None)
    if uri.startswith(S3_SCHEME):
        source = _read_layout(prefix := S3Prefix(uri), prefix.path, pattern)
    elif path.is_dir():
        source = _read_layout(Directory(path), path, pattern)
    elif suffix:
        source = _read_layout(Archive(path), path.with_name(path.name[: -len(suffix)]), pattern)
    elif path.suffix.lower() in {".csv", ".tsv", ".txt", ".xlsx"}:
        source = Source(Directory(path.parent), list(_read_signature_table(path)))
    else:
        raise BadInputError(
            f"{path} is not a directory, a zip, tar or rar archive, or a spreadsheet."
        )
    if not source.signatures:
        raise BadInputError(
            f"{uri} holds no signature images. Arrange them as WRITER/genuine/ and "
            "WRITER/forged/, list them in a CSV file, or give a pattern for their names, as in "
            "DIRECTORY/{writer}_{label}_*."
        )
    return source


def _read_layout(
    container: Directory | Archive | S3Prefix, root: PurePath, pattern: str | None
) -> Source:
    names = container.list_names()
    if pattern:
        attributions = layouts.attribute_by_pattern(pattern, root.parts, names)
    else:
        attributions = layouts.attribute_files(root.parts, names)
    return Source(container, list(attributions.items()), len(names) - len(attributions))


def _read_signature_table(path: Path) -> Iterator[tuple[str, Attribution]]:
    """Yield each row's path, which is absolute or relative to the table, and its attribution."""
    dataset = layouts.to_dataset_path(path.with_suffix("").parts)
    for line, row in read_table(path, ("path", "writer", "label"), ("page", "box")):
        if not (label := LABELS.get(normalize_name(row["label"]))):
            raise BadInputError(
                f"{path}, line {line}: the label is {row['label']!r}. Write genuine or forged."
            )
        try:
            region = Region.from_strings(row["page"], row["box"])
        except BadInputError as error:
            raise BadInputError(f"{path}, line {line}: {error}") from None
        attribution = Attribution(dataset, normalize_name(row["writer"]), label, region)
        yield row["path"].replace("\\", "/"), attribution
