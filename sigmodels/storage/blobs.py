"""Named byte strings under one URI: a local directory, or a bucket that pods share."""

import posixpath
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

import fsspec
from fsspec.implementations.local import LocalFileSystem

from sigmodels.errors import InkproofError
from sigmodels.files import write_atomic

_CONFLICT_CODES = "PreconditionFailed", "ConditionalRequestConflict"
"""S3's error codes for a conditional write that lost a race."""


class BlobStore:
    def __init__(self, uri: str) -> None:
        self._filesystem, self._root = fsspec.url_to_fs(uri, use_listings_cache=False)

    def __getitem__(self, name: str) -> "Blob":
        return Blob(self._filesystem, posixpath.join(self._root, name))

    def list_sizes(self, directory: str = "") -> dict[str, int]:
        """Return the size in bytes of every blob under `directory`, by name."""
        prefix = posixpath.join(self._root, directory).rstrip("/")
        entries = self._filesystem.find(prefix, detail=True)
        return {
            posixpath.relpath(path, self._root): details["size"]
            for path, details in entries.items()
            if details["type"] == "file" and path != prefix  # S3 lists an empty prefix itself.
        }


@dataclass(frozen=True)
class Blob:
    filesystem: fsspec.AbstractFileSystem
    path: str

    def exists(self) -> bool:
        return self.filesystem.exists(self.path)

    def get_modified_time(self) -> datetime:
        return self.filesystem.modified(self.path)

    def read(self) -> bytes | None:
        try:
            return self.filesystem.cat_file(self.path)
        except FileNotFoundError:
            return None

    def read_required(self) -> bytes:
        if (content := self.read()) is None:
            raise InkproofError(f"{self.path} is missing from the artifact store.")
        return content

    def delete(self) -> None:
        with suppress(FileNotFoundError):
            self.filesystem.rm_file(self.path)

    def write(self, content: bytes) -> None:
        if isinstance(self.filesystem, LocalFileSystem):
            write_atomic(Path(self.path), content)
        else:
            self.filesystem.pipe_file(self.path, content)  # Object stores write atomically.

    def update(self, transform: Callable[[bytes | None], bytes]) -> None:
        """Replace the content with `transform(content)`, and retry after a concurrent write.

        A local directory has no concurrent writers, as the workspace's run lock excludes them.
        """
        if isinstance(self.filesystem, LocalFileSystem):
            return self.write(transform(self.read()))
        while True:
            try:
                precondition = {"IfMatch": self.filesystem.info(self.path)["ETag"]}
            except FileNotFoundError:
                precondition = {"IfNoneMatch": "*"}
            content = transform(self.read())
            try:  # Only a single-part upload accepts a precondition.
                return self.filesystem.pipe_file(
                    self.path, content, chunksize=len(content), **precondition
                )
            except OSError as error:
                if not any(code in str(error.__cause__) for code in _CONFLICT_CODES):
                    raise
