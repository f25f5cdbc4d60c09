import os
import shutil
from types import SimpleNamespace

import pytest

from tests.support import forking
from tests.support.command import TINY_CONFIG, run_inkproof
from tests.support.snapshots import create_snapshot


@pytest.fixture(scope="session")
def first_run(tmp_path_factory, synthetic_data):
    """Train once, with a conflicting `steps/` package and the user's own server settings."""
    root = tmp_path_factory.mktemp("trained")
    data = shutil.copytree(synthetic_data, root / "people")
    workspace = root / "work space"
    (data / "writer-01" / "genuine" / "<b>torn.png").write_bytes(b"torn")
    outside = {name: root / "outside" / name for name in ("cwd", "HOME", "TMPDIR")}
    for directory in *outside.values(), outside["cwd"] / "steps":
        directory.mkdir(parents=True)
    (outside["cwd"] / "steps" / "__init__.py").write_text("raise SystemExit('the wrong steps')")
    env = {
        key: value
        for key, value in os.environ.items()
        if not key.startswith(("XDG_", "TORCHINDUCTOR_"))
    } | {
        "HOME": str(outside["HOME"]),
        "TMPDIR": str(outside["TMPDIR"]),
        "HF_HOME": os.environ.get("HF_HOME", os.path.expanduser("~/.cache/huggingface")),  # noqa: PTH111
        "MLFLOW_TRACKING_URI": (root / "outside" / "user-mlflow").as_uri(),
        "ZENML_CONFIG_PATH": str(root / "outside" / "user-zenml"),
    }

    command = "train", data, "--config", TINY_CONFIG, "--workspace", workspace, "--json"

    def rerun_training(*arguments):
        return forking.run_inkproof(*command, *arguments).json

    result = run_inkproof(*command, cwd=outside["cwd"], env=env).json
    run = SimpleNamespace(
        root=root, data=data, workspace=workspace, rerun=rerun_training, result=result
    )
    return run, create_snapshot(root)


@pytest.fixture
def trained(first_run):
    run, restore = first_run
    restore()
    return run
