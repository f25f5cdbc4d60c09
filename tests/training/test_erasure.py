"""Erasure from runs of the `check` pipeline, which store data without training on it."""

import shutil
from functools import partial

import pytest

import inkproof
from pipelines.stacks.definition import StackDefinition
from sigmodels.signers.training_data import UNKNOWN_STACK, list_pending_erasures, open_sources
from sigmodels.storage.blobs import BlobStore
from sigmodels.storage.lineage import ArtifactLineage, LineageIndex
from sigmodels.storage.workspace import Workspace
from sigmodels.synthetic.writers import write_dataset
from tests.support.forking import run_inkproof
from tests.support.signatures import encode_image, make_scan
from tests.support.workspaces import find_files_containing, list_stored_images, run_in_workspace


@pytest.fixture
def workspace(tmp_path):
    return Workspace(tmp_path / "workspace")


@pytest.fixture
def run(workspace):
    return partial(run_in_workspace, workspace)


def enrol_signers(workspace, count):
    client = inkproof.Client(workspace.root)
    for writer in range(1, count + 1):
        references = [encode_image(make_scan(writer, number)) for number in (1, 2, 3)]
        client.enrol(f"signer-{writer}", references, confirm=True)
    return client


def list_pending_stacks(client):
    return [erasure.stacks for erasure in list_pending_erasures(client.database).values()]


def test_a_namesake_of_an_erased_writer_is_neither_blocked_nor_erased(workspace, run, tmp_path):
    for seed in 1, 2:
        write_dataset(tmp_path / str(seed) / "customers", writers=7, genuine=2, forged=0, seed=seed)
    run("check", tmp_path / "1/customers")
    run("prune", "--writer", "customers/writer-07")
    assert run("check", tmp_path / "2/customers")["writers"] == 7
    result = run_inkproof(
        "check", tmp_path / "1/customers", "--workspace", workspace.root, "--json"
    )
    assert result.json["writers"] == 6
    assert "Writers left out: 1" in result.stderr
    images_before = list_stored_images(workspace)
    error = run("prune", "--writer", "customers/writer-03", status=2)["error"]
    key = error.splitlines()[1].strip().partition(":")[0]
    assert run("prune", "--writer", key)["scans"] == 2
    assert len(images_before - list_stored_images(workspace)) == 2


def test_no_file_names_an_erased_writer_even_of_a_failed_unindexed_run(workspace, run, tmp_path):
    data = tmp_path / "customers"
    write_dataset(data, writers=7, genuine=2, forged=0)
    directory = (data / "writer-01").rename(data / "Lovelace")
    for number in range(5):
        (directory / f"genuine/cheque-990017-{number}.png").write_bytes(b"truncated")
    run("check", data, status=1)
    assert "mlflow/mlflow.db" in find_files_containing(workspace, "Lovelace")
    blobs = BlobStore(str(workspace.artifacts / "inkproof"))
    shutil.rmtree(workspace.artifacts / "inkproof/lineage")  # Earlier releases had no index.
    # A step that is killed after saving its output leaves an artifact that ZenML does not know.
    LineageIndex(blobs).save_entry("step/output/id/suffix", ArtifactLineage(writers={"Lovelace"}))
    BlobStore(str(workspace.artifacts))["step/output/id/suffix/value.json"].write(b'"Lovelace"')

    assert run("prune", "--writer", "Lovelace")["scans"] == 2
    assert find_files_containing(workspace, "Lovelace") == []
    assert find_files_containing(workspace, "cheque-990017") == []
    assert len(list_stored_images(workspace)) == 12
    assert run("prune", "--writer", "writer-02")["scans"] == 2


def test_an_erasure_stays_pending_on_each_stack_that_has_not_done_it(workspace, run):
    client = enrol_signers(workspace, 7)
    run("check", "enrolled")
    open_sources(["enrolled"], workspace, stack="cluster")
    erasure = client.remove_signer("signer-1")
    assert (erasure.complete, erasure.pending_stacks) == (False, ["cluster"])
    assert len(list_stored_images(workspace)) == 18

    with workspace.acquire_lock(pytest.fail):
        erasure = client.remove_signer("signer-2")
    assert (erasure.complete, erasure.pending_stacks) == (False, ["cluster", "local"])
    run("prune")
    assert len(list_stored_images(workspace)) == 15
    assert list_pending_stacks(client) == [{"cluster"}, {"cluster"}]


@pytest.mark.parametrize("stack_names", [[], ["east", "west"]])
def test_an_earlier_releases_training_data_may_be_on_every_registered_stack(workspace, stack_names):
    client = enrol_signers(workspace, 1)
    open_sources(["enrolled"], workspace, stack=UNKNOWN_STACK)
    for name in stack_names:
        StackDefinition(name=name).save(workspace)
    erasure = client.remove_signer("signer-1")
    assert (erasure.complete, erasure.pending_stacks) == (not stack_names, stack_names)
