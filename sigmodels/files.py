"""Checksums and atomic file writes."""

import hashlib
import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

WEIGHTS_FILE = "weights.safetensors"
_TEMPORARY_DIRECTORIES: list[Path] = []


def compute_sha256(content: bytes | str) -> str:
    return hashlib.sha256(content.encode() if isinstance(content, str) else content).hexdigest()


def compute_checksums(directory: Path) -> dict[str, str]:
    """Return the SHA-256 of each file in `directory`, by file name."""
    files = sorted(path for path in directory.iterdir() if path.is_file())
    return {file.name: compute_sha256(file.read_bytes()) for file in files}


@contextmanager
def use_temporary_directory(directory: Path) -> Iterator[None]:
    """Stage atomic writes below `directory.parent` in `directory`, which is easy to clean up."""
    _TEMPORARY_DIRECTORIES.append(directory)
    try:
        yield
    finally:
        _TEMPORARY_DIRECTORIES.remove(directory)


def write_atomic(path: Path, content: bytes) -> None:
    with open_atomic(path) as file:
        file.write(content)


@contextmanager
def open_atomic(path: Path) -> Iterator[BinaryIO]:
    """Open a temporary file, and rename it to `path` if the block raises no exception."""
    path.parent.mkdir(parents=True, exist_ok=True)
    directory = next(
        (candidate for candidate in _TEMPORARY_DIRECTORIES if candidate.parent in path.parents),
        path.parent,
    )
    descriptor, name = tempfile.mkstemp(prefix=".draft-", dir=directory)
    temporary_path = Path(name)
    try:
        with os.fdopen(descriptor, "wb") as file:
            yield file
            file.flush()
            os.fsync(descriptor)
        temporary_path.replace(path)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from error
    finally:
        temporary_path.unlink(missing_ok=True)


def escape_file_name(name: str) -> str:
    """Return `name` with undecodable bytes as backslash escapes."""
    return os.fsencode(name).decode(errors="backslashreplace")
