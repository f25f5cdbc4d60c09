"""Workspaces that released versions of Inkproof created, each in its own environment."""

import hashlib
import json
import shutil
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

from tests.support.forking import run_inkproof

RELEASES = "4be5009", "ce6a0f5"
REPOSITORY = Path(__file__).parents[2]
SCRIPT = Path(__file__).with_name("stored_by_release.py")


def install_release(commit, root):
    """Install `commit` with its own pins, sharing the libraries that are pinned alike today."""
    source = root / "source"
    environment = root / "environment"
    archive = root / "source.tar"
    subprocess.run(["git", "archive", f"--output={archive}", commit], cwd=REPOSITORY, check=True)
    shutil.unpack_archive(archive, source, filter="data")
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", environment], check=True)
    (site_packages,) = environment.glob("lib/*/site-packages")
    (site_packages / "shared.pth").write_text(str(Path(pytest.__file__).parents[1]))
    python = environment / "bin/python"
    pip = [python, "-m", "pip", "install", "--quiet", "--constraint", source / "constraints.txt"]
    subprocess.run([*pip, source], cwd=root, check=True)
    assert (site_packages / "sigmodels").is_dir()
    return python


@pytest.fixture(params=RELEASES)
def commit(request):
    """A test of one release overrides this fixture."""
    return request.param


@pytest.fixture
def release(commit, request):
    """The release's files and outputs, in pytest's cache for each version of the script."""
    if subprocess.run(["git", "cat-file", "-e", commit], cwd=REPOSITORY).returncode:
        pytest.skip(f"This clone lacks the commit {commit}. Fetch the whole history.")
    digest = hashlib.sha256(SCRIPT.read_bytes()).hexdigest()[:12]
    root = request.config.cache.mkdir(f"release-{commit}-{digest}")
    if not (root / "outputs.json").exists():
        shutil.rmtree(root)
        root.mkdir()
        python = install_release(commit, root)
        subprocess.run([python, "-I", SCRIPT, commit, root], cwd=root, check=True)
    return SimpleNamespace(root=root, **json.loads((root / "outputs.json").read_text()))


@pytest.fixture
def workspace(release, tmp_path):
    """A copy at another path, as after a restore. The original path no longer exists."""
    return shutil.copytree(release.root / "workspace", tmp_path / "restored here")


@pytest.fixture
def run_command(workspace):
    def run_command(*arguments, status=0):
        return run_inkproof(*arguments, "--workspace", workspace, "--json", status=status).json

    return run_command
