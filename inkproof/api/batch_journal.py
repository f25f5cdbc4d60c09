"""The journal from which an interrupted batch resumes. It holds no file name, item or signer.

The first line has a hash of the spreadsheet and the id of the run. A row with a signer needs no
more: its decision's id is derived from the run's, and the database has the record. Each further
line is the JSON of a `JournalEntry`, for a row with references.
"""

import json
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple
from uuid import UUID, uuid4

from filelock import FileLock, Timeout

from sigmodels.errors import BadInputError
from sigmodels.files import compute_sha256
from sigmodels.storage.workspace import Workspace


class JournalEntry(NamedTuple):
    line: int
    fingerprint: str
    """A hash of the model and of the content of the row's files."""
    answer: list[Any]


@dataclass(frozen=True)
class Journal:
    """An open journal, with the `entries` of earlier attempts by line number."""

    stream: BinaryIO
    run_id: UUID
    is_resumed: bool
    entries: dict[int, JournalEntry]

    def append_entry(self, entry: JournalEntry) -> None:
        self.stream.write(json.dumps(entry._asdict()).encode() + b"\n")
        self.stream.flush()


@contextmanager
def open_journal(workspace: Workspace, output_path: Path, batch_key: str) -> Iterator[Journal]:
    """Open the journal of the batch that writes `output_path`, and delete it on success.

    A journal with another `batch_key` is started again.
    """
    workspace.create()
    workspace.batches.mkdir(0o700, exist_ok=True)
    path = workspace.batches / compute_sha256(bytes(output_path.resolve()))
    key_hash = compute_sha256(batch_key)
    try:
        with FileLock(path.with_suffix(".lock"), timeout=0), path.open("a+b") as stream:
            stream.seek(0)
            header = stream.readline()
            is_resumed = header.startswith(key_hash.encode()) and header.endswith(b"\n")
            # A kill can cut the last line short. Release 0.1 wrote lists, with file names in them.
            lines = [line for line in stream if is_resumed and line.endswith(b"}\n")]
            if not is_resumed:
                header = f"{key_hash} {uuid4()}\n".encode()
            stream.truncate(len(header) if is_resumed else 0)
            stream.writelines(lines if is_resumed else [header])
            stream.flush()
            entries = (JournalEntry(**json.loads(line)) for line in lines)
            run_id = UUID(header.split()[1].decode())
            yield Journal(stream, run_id, is_resumed, {entry.line: entry for entry in entries})
            path.unlink()
    except Timeout:
        raise BadInputError(f"Another batch is being verified into {output_path}.") from None


def truncate_journals(workspace: Workspace) -> None:
    """Cut each journal to its first line. Its batch still resumes, and records no row twice."""
    for path in workspace.batches.glob("*"):
        if not path.suffix:
            with suppress(FileNotFoundError), path.open("r+b") as stream:
                stream.truncate(len(stream.readline()))
