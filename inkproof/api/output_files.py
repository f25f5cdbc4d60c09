"""Writing the output files that a user names."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from sigmodels.errors import BadInputError
from sigmodels.files import open_atomic


def write_output_file(path: Path, content: bytes, inputs: Iterable[Path]) -> None:
    """Write `content` atomically to `path`, which must not be one of `inputs`."""
    with open_output_file(path, inputs) as stream:
        stream.write(content)


def check_writable(path: Path, inputs: Iterable[Path]) -> None:
    """Raise `BadInputError` if `path` cannot be written, or is one of `inputs`."""
    with _translate_errors(path):
        # Unlike `Path.exists`, `os.path.exists` accepts a name that is too long.
        if path.exists() and any(map(path.samefile, filter(os.path.exists, inputs))):
            raise BadInputError(f"{path} is also an input. Choose another name for the result.")
        if path.is_dir():
            raise BadInputError(f"{path} cannot be written: it is a directory.")
        path.parent.mkdir(parents=True, exist_ok=True)
        if not os.access(path.parent, os.W_OK):
            raise BadInputError(f"{path} cannot be written: its directory is read-only.")


@contextmanager
def open_output_file(path: Path, inputs: Iterable[Path]) -> Iterator[BinaryIO]:
    """Open `path`, which must not be one of `inputs`, for an atomic write."""
    check_writable(path, inputs)
    with _translate_errors(path), open_atomic(path) as stream:
        yield stream


@contextmanager
def _translate_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except (PermissionError, NotADirectoryError, FileExistsError) as error:
        raise BadInputError(f"{path} cannot be written: {error.strerror}.") from None
