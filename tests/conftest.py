import logging
import os
import shutil
from pathlib import Path

import pytest
from hypothesis import settings

from pipelines.environment import isolate_environment

isolate_environment()
# Tests restore workspaces from snapshots, which a pooled connection would not notice.
os.environ["MLFLOW_SQLALCHEMYSTORE_POOLCLASS"] = "NullPool"
# Tests compare weights bit for bit, which needs a number of threads that stays the same.
os.environ.setdefault("OMP_NUM_THREADS", str(os.cpu_count()))
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


@pytest.fixture
def caplog(caplog, monkeypatch):
    """Capture Inkproof's logger directly, because importing ZenML reconfigures the root logger."""
    logger = logging.getLogger("inkproof")
    monkeypatch.setattr(logger, "handlers", [caplog.handler])
    monkeypatch.setattr(logger, "propagate", False)
    caplog.set_level(logging.WARNING, logger.name)
    return caplog


@pytest.fixture(scope="session")
def real_data():
    if "INKPROOF_TEST_DATA" not in os.environ:
        pytest.skip("INKPROOF_TEST_DATA does not name a directory of real data sets")
    return Path(os.environ["INKPROOF_TEST_DATA"])


@pytest.fixture(scope="session")
def synthetic_data(tmp_path_factory):
    from sigmodels.synthetic.writers import write_dataset

    directory = tmp_path_factory.mktemp("data") / "people"
    write_dataset(directory, writers=15, genuine=6, forged=4)
    return directory


@pytest.fixture(scope="session")
def browser():
    from playwright.sync_api import sync_playwright

    if not (chromium := shutil.which("chromium") or shutil.which("google-chrome")):
        pytest.skip("Chromium is not on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture(scope="session")
def empty_registry(tmp_path_factory):
    from sigmodels.registry.client import Registry

    database = tmp_path_factory.mktemp("registry") / "mlflow.db"
    Registry(f"sqlite:///{database}").list_versions()
    return database


@pytest.fixture
def model_store(tmp_path, empty_registry):
    """A model store with an initialised, empty registry."""
    from sigmodels.registry.model_store import ModelStore
    from sigmodels.storage.workspace import Workspace

    (workspace := Workspace(tmp_path / "site")).create()
    workspace.mlflow.mkdir()
    shutil.copy(empty_registry, workspace.mlflow)
    return ModelStore.from_workspace(workspace)
