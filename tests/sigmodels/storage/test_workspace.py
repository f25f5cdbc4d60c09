import resource
import shutil
import signal
import threading
from pathlib import Path

import pytest

from sigmodels.errors import BadInputError
from sigmodels.files import write_atomic
from sigmodels.registry.model_store import ModelStore
from sigmodels.registry.names import VERIFIER_MODEL_NAME
from sigmodels.storage.workspace import Workspace, initialize_atomically
from tests.support.models import register_bundle, write_bundle


def test_the_option_wins_over_the_variable(tmp_path, monkeypatch):
    monkeypatch.setenv("INKPROOF_HOME", str(tmp_path / "home"))
    assert Workspace.from_path(None).root == tmp_path / "home"
    assert Workspace.from_path(tmp_path / "given").root == tmp_path / "given"


def test_a_directory_with_conflicting_content_is_refused(tmp_path):
    (tmp_path / "scratch").mkdir()
    with pytest.raises(BadInputError, match="not a workspace"):
        Workspace(tmp_path).create()


@pytest.mark.parametrize("destination", ["elsewhere/it's née", "site/inside"])
def test_a_copy_of_a_workspace_uses_its_own_files_and_not_the_originals(
    model_store, tmp_path, destination
):
    version = register_bundle(model_store, write_bundle(tmp_path / "bundle"))
    staged = shutil.copytree(model_store.workspace.root, tmp_path / "backup")
    copy = ModelStore.from_workspace(Workspace(Path(shutil.move(staged, tmp_path / destination))))
    assert copy.registry.load_model(version).bundle == model_store.registry.read_bundle(version)
    copy.registry.delete_version(version, VERIFIER_MODEL_NAME)
    assert not [*copy.workspace.mlflow.rglob("bundle.json")]
    assert model_store.registry.load_model(version)


def test_a_second_run_is_notified_and_waits(tmp_path):
    workspace = Workspace(tmp_path)
    notified = threading.Event()
    events = []

    def run_second():
        with workspace.acquire_lock(notified.set):
            events.append("second")

    with workspace.acquire_lock(pytest.fail):
        (thread := threading.Thread(target=run_second)).start()
        assert notified.wait(30)
        events.append("first")
    thread.join()
    assert events == ["first", "second"]


def test_only_an_interrupted_initialization_starts_over(tmp_path):
    directory = tmp_path / "database"
    with pytest.raises(KeyboardInterrupt), initialize_atomically(directory):  # noqa: PT012
        (directory / "partial").touch()
        raise KeyboardInterrupt
    with initialize_atomically(directory):
        (directory / "complete").touch()
    with pytest.raises(KeyboardInterrupt), initialize_atomically(directory):
        raise KeyboardInterrupt
    with initialize_atomically(directory):
        assert [file.name for file in directory.iterdir()] == ["complete"]


def test_a_write_that_fails_midway_leaves_the_old_file(tmp_path):
    write_atomic(tmp_path / "file", b"old")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1000, limits[1]))
    try:
        with pytest.raises(OSError, match=str(tmp_path / "file")):
            write_atomic(tmp_path / "file", bytes(5000))
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert [file.read_bytes() for file in tmp_path.iterdir()] == [b"old"]
