"""The directory that holds all of Inkproof's state."""

import json
import os
import shutil
import sqlite3
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from uuid import uuid4

import filelock
import platformdirs

from sigmodels.errors import BadInputError, InkproofError
from sigmodels.files import use_temporary_directory, write_atomic

FORMAT_VERSION = 1
MARKER_FILE = "workspace.json"
_DIRECTORIES = "artifacts", "mlflow", "zenml", "reports", "scratch", "logs"


@dataclass(frozen=True)
class Workspace:
    root: Path

    @classmethod
    def from_path(cls, path: str | Path | None) -> "Workspace":
        """Use `path`, else `INKPROOF_HOME`, else the platform's user data directory."""
        path = path or os.environ.get("INKPROOF_HOME") or platformdirs.user_data_dir("inkproof")
        return cls(Path(path).expanduser().resolve())

    @property
    def artifacts(self) -> Path:
        return self.root / "artifacts"

    @property
    def mlflow(self) -> Path:
        return self.root / "mlflow"

    @property
    def zenml(self) -> Path:
        return self.root / "zenml"

    @property
    def reports(self) -> Path:
        return self.root / "reports"

    @property
    def scratch(self) -> Path:
        return self.root / "scratch"

    @property
    def logs(self) -> Path:
        return self.root / "logs"

    @property
    def stacks(self) -> Path:
        return self.root / "stacks"

    @property
    def federation(self) -> Path:
        return self.root / "federation"

    @property
    def batches(self) -> Path:
        return self.root / "batches"

    @property
    def signers(self) -> Path:
        return self.root / "signers.db"

    @property
    def champion_marker(self) -> Path:
        """A file outside the registry, which distinguishes a lost registry from an empty one."""
        return self.root / "had-champion"

    @property
    def schedule_log(self) -> Path:
        return self.root / "schedules.log"

    @property
    def demo(self) -> "Workspace":
        return Workspace(self.root / "demo")

    @property
    def tracking_uri(self) -> str:
        return f"sqlite:///{self.mlflow / 'mlflow.db'}"

    def has_runs(self) -> bool:
        return (self.mlflow / "mlflow.db").exists() and not _get_incomplete_marker(
            self.mlflow
        ).exists()

    def get_id(self) -> str:
        """Return the workspace's random id, which is created on first use and survives a move."""
        path = self.root / "workspace.id"
        if not path.exists():
            self.create()
            with filelock.FileLock(self.root / "move.lock", mode=0o600):
                if not path.exists():
                    write_atomic(path, uuid4().hex.encode())
        return path.read_text()

    def create(self) -> None:
        """Create the workspace, or check it if it exists."""
        if (self.root / MARKER_FILE).exists():
            self.check()
            return
        self._check_path()
        try:
            self.root.mkdir(parents=True, exist_ok=True)
            names = {path.name for path in self.root.iterdir()}
            if MARKER_FILE not in names and (conflicts := sorted(names & {*_DIRECTORIES, "demo"})):
                raise BadInputError(
                    f"{self.root} is not a workspace, but already contains {conflicts[0]}/. "
                    "Choose an empty directory."
                )
            if not names:
                self.root.chmod(0o700)
            self._write_marker()
        except (PermissionError, NotADirectoryError, FileExistsError) as error:
            raise BadInputError(f"{self.root} cannot be a workspace: {error.strerror}.") from None

    def check(self) -> None:
        """Check the format, and relocate after a move so that a copy never uses the original."""
        marker = json.loads((self.root / MARKER_FILE).read_bytes())
        if marker["format_version"] > FORMAT_VERSION:
            raise BadInputError(f"{self.root} was made by a newer Inkproof. Upgrade to open it.")
        if self.mlflow.exists() and marker["path"] != str(self.root):
            try:
                self._relocate()
            except (OSError, sqlite3.Error) as error:
                raise InkproofError(
                    f"{self.root} was last at {marker['path']}, and its records cannot be "
                    f"updated to the new path: {error}. It must be writable once."
                ) from error

    @contextmanager
    def acquire_lock(self, on_wait: Callable[[], None]) -> Iterator[None]:
        """Hold the run lock, calling `on_wait` first if another process holds it."""
        self.create()
        lock = filelock.FileLock(self.root / "run.lock", mode=0o600)
        try:
            lock.acquire(blocking=False)
        except filelock.Timeout:
            on_wait()
            lock.acquire()
        try:
            shutil.rmtree(self.scratch, ignore_errors=True)
            for directory in self.artifacts, self.reports, self.scratch, self.logs:
                directory.mkdir(mode=0o700, exist_ok=True)
            with use_temporary_directory(self.scratch):
                yield
        finally:
            lock.release()

    def _check_path(self) -> None:
        if set(self.root.as_posix()) & set("?#%"):
            raise BadInputError(f"{self.root} contains ?, # or %, which a database URL cannot.")

    def _write_marker(self) -> None:
        marker = {"format_version": FORMAT_VERSION, "path": str(self.root)}
        write_atomic(self.root / MARKER_FILE, json.dumps(marker).encode())

    def _relocate(self) -> None:
        from sigmodels.storage.relocation import relocate_mlflow, relocate_zenml

        self._check_path()
        with filelock.FileLock(self.root / "move.lock", mode=0o600):
            if self.has_runs():
                relocate_mlflow(self.mlflow / "mlflow.db", self.mlflow / "artifacts")
            if not _get_incomplete_marker(self.zenml).exists():
                relocate_zenml(self.zenml, self.artifacts)
            self._write_marker()


def _get_incomplete_marker(directory: Path) -> Path:
    return directory.with_suffix(".unfinished")


@contextmanager
def initialize_atomically(directory: Path) -> Iterator[None]:
    """Guard the initialization of a database's `directory`. An interrupted one starts over."""
    marker = _get_incomplete_marker(directory)
    if marker.exists() or not directory.exists():
        marker.touch()
        shutil.rmtree(directory, ignore_errors=True)
        directory.mkdir(mode=0o700)
    yield
    marker.unlink(missing_ok=True)
