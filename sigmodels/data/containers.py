"""Directories, archives and S3 prefixes, as collections of named files.

An archive is read in memory and never extracted, so no entry name can reach the file system.
"""

import os
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Any

from sigmodels.documents.reading import (
    FILE_TOO_LARGE_MESSAGE,
    MAX_FILE_BYTES,
    FileContent,
    read_file,
)
from sigmodels.errors import BadInputError, UnusableImageError
from sigmodels.parallel import map_threaded

S3_SCHEME = "s3://"
ARCHIVE_SUFFIXES = (".zip", ".rar", ".tar", ".tar.gz", ".tgz", ".tar.bz2", ".tar.xz")
MAX_ARCHIVE_ENTRIES = 1_000_000
MAX_EXPANDED_BYTES = 50_000_000_000
MAX_EXPANSION_RATIO = 200
ALWAYS_ALLOWED_BYTES = 250_000_000
"""Any archive may expand to this size, since blank bitmaps compress very well."""


def is_hidden(name: str) -> bool:
    return name.startswith((".", "~$")) or name in {"__MACOSX", "@eaDir"}


@dataclass(frozen=True)
class Directory:
    path: Path

    def list_names(self) -> list[str]:
        def raise_error(error: OSError) -> None:
            raise BadInputError(f"{error.filename} cannot be listed: {error.strerror}.")

        names = []
        for location, children, files in os.walk(self.path, onerror=raise_error, followlinks=True):
            directory = Path(location)
            if directory.is_symlink() and any(map(directory.samefile, directory.parents)):
                children.clear()  # A symlink cycle.
                continue
            children[:] = [child for child in children if not is_hidden(child)]
            names += [(directory / file).relative_to(self.path).as_posix() for file in files]
        return sorted(names)

    def read(self, names: Collection[str]) -> Iterator[tuple[str, FileContent]]:
        return ((name, read_file(self.path / name)) for name in names)


@dataclass(frozen=True)
class Archive:
    path: Path

    def list_names(self) -> list[str]:
        with self._open_entries() as entries:
            names = [name for name, _ in entries]
        if len(set(names)) < len(names):
            raise BadInputError(f"{self.path} has two entries with the same name. Pack it again.")
        return sorted(names)

    def read(self, names: Collection[str]) -> Iterator[tuple[str, FileContent]]:
        max_bytes = self._compute_max_bytes()
        total_bytes = 0
        with self._open_entries() as entries:
            for name, entry in entries:
                if name not in names:
                    continue
                content = bytearray()
                for block in entry.get_blocks(1 << 16):  # The size in a header may be false.
                    total_bytes += len(block)
                    self._check_expansion(total_bytes, max_bytes)
                    if len(content) <= MAX_FILE_BYTES:
                        content += block
                if len(content) > MAX_FILE_BYTES:
                    yield name, UnusableImageError(FILE_TOO_LARGE_MESSAGE)
                else:
                    yield name, bytes(content)

    @contextmanager
    def _open_entries(self) -> Iterator[Iterator[tuple[str, Any]]]:
        import libarchive  # It loads a system library that only archives need.

        try:
            with libarchive.file_reader(str(self.path)) as archive:
                yield self._iter_files(archive)
        except libarchive.ArchiveError as error:
            raise BadInputError(f"{self.path} cannot be read as an archive: {error.msg}") from None

    def _iter_files(self, archive: Any) -> Iterator[tuple[str, Any]]:
        max_bytes = self._compute_max_bytes()
        total_bytes = 0
        for count, entry in enumerate(archive, 1):
            name = PurePosixPath(os.fsdecode(entry.pathname).replace("\\", "/"))
            if name.is_absolute() or ".." in name.parts:
                raise BadInputError(f"{self.path} is refused: its entry {name} points outside it.")
            if count > MAX_ARCHIVE_ENTRIES:
                raise BadInputError(f"{self.path} has over {MAX_ARCHIVE_ENTRIES:,} entries.")
            total_bytes += entry.size or 0
            self._check_expansion(total_bytes, max_bytes)
            if entry.isreg and not entry.islnk:
                yield str(name), entry

    def _compute_max_bytes(self) -> int:
        max_bytes = max(MAX_EXPANSION_RATIO * self.path.stat().st_size, ALWAYS_ALLOWED_BYTES)
        return min(max_bytes, MAX_EXPANDED_BYTES)

    def _check_expansion(self, total_bytes: int, max_bytes: int) -> None:
        if total_bytes > max_bytes:
            raise BadInputError(
                f"{self.path} expands to more than {max_bytes // 10**6:,} MB, the limit for an "
                "archive of its size. If you trust it, extract it and give the directory."
            )


class S3Prefix:
    def __init__(self, uri: str) -> None:
        import fsspec

        self.path = PurePosixPath(uri.removeprefix(S3_SCHEME))
        self._uri = uri
        self._filesystem = fsspec.filesystem("s3", use_listings_cache=False)
        self._sizes: dict[str, int] = {}

    def list_names(self) -> list[str]:
        try:
            objects = self._filesystem.find(f"{self.path}/", detail=True)
        except Exception as error:  # botocore's exceptions have no narrower common base.
            raise BadInputError(f"{self._uri} cannot be listed: {error}") from None
        for key, details in objects.items():
            name = key.removeprefix(f"{self.path}/")
            if not key.endswith("/") and not any(map(is_hidden, name.split("/")[:-1])):
                self._sizes[name] = details["size"]
        return sorted(self._sizes)

    def read(self, names: Collection[str]) -> Iterator[tuple[str, FileContent]]:
        return map_threaded(self._fetch_object, names, len(names))

    def _fetch_object(self, name: str) -> tuple[str, FileContent]:
        if self._sizes[name] > MAX_FILE_BYTES:
            return name, UnusableImageError(FILE_TOO_LARGE_MESSAGE)
        try:
            return name, self._filesystem.cat_file(f"{self.path}/{name}")
        except (FileNotFoundError, PermissionError) as error:
            return name, UnusableImageError(f"cannot be opened: {error}")
