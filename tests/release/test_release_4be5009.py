"""A workspace of 4be5009: bundle format 1, signers' database 2, and a federation."""

import json
import sqlite3

import pytest

from sigmodels.federated.credentials import Invitation, Roster
from tests.release.stored_by_release import SIGNERS, VERIFIERS, get_crop_path

RATIO = "log10_likelihood_ratio"


@pytest.fixture
def commit():
    return "4be5009"


def test_decisions_are_unchanged(release, run_command):
    decisions = run_command("decisions", "list")["decisions"]
    for actual, stored in zip(decisions, release.decisions, strict=True):
        assert (actual["decision"], actual["verdict"]) == (stored.pop("id"), stored["verdict"])
        if stored["signer"]:
            assert stored.items() <= actual.items()


def test_decisions_of_an_erased_signer_lose_their_hashes(release, run_command, workspace):
    (erased,) = [record for record in release.decisions if not record["signer"]]
    run_command("signers", "list")
    content = b"".join(path.read_bytes() for path in workspace.glob("signers.db*"))
    for image_hash in erased["questioned_image"], *erased["reference_images"]:
        assert image_hash.encode() not in content


def test_signers_get_the_same_verdicts_even_if_ids_differ_by_a_space(release, run_command):
    for signer in "4711", "4711 ", "Zoë":
        questioned = get_crop_path(release.root, SIGNERS[signer], "genuine", 3)
        actual = run_command("verify", questioned, "--signer", signer, status=None)
        expected = release.verdicts[signer]
        assert (actual["verdict"], actual["model"]) == (expected["verdict"], "champion (version 1)")
        assert actual[RATIO] == pytest.approx(expected[RATIO], abs=0.01)
    decisions = run_command("decisions", "list")["decisions"]
    assert len({record["bundle_checksum"] for record in decisions}) == 1
    run_command("signers", "remove", "4711 ")
    assert [signer["id"] for signer in run_command("signers", "list")["signers"]] == ["4711", "Zoë"]


def test_the_invitation_still_matches_the_roster(release, run_command, workspace):
    north = Invitation.from_path(release.root / "north.json")
    assert north.site == "north"
    assert b"BEGIN CERTIFICATE" in Roster(workspace / "federation").create_server_certificate()
    run_command("federate", "invite", "south", "--out", workspace / "south.json")
    assert Invitation.from_path(workspace / "south.json").authority == north.authority


def test_rollbacks_end_at_the_starter(release, run_command):
    assert run_command("models", "rollback") == {"champion": 2, "deposed": 1}
    while run_command("models", "rollback")["champion"]:
        pass
    questioned = get_crop_path(release.root, 31, "genuine", 3)
    assert run_command("verify", questioned, "--signer", "4711", status=None)["model"] == "starter"


def test_erasure_pruning_and_retraining_work(release, run_command, workspace):
    def read_blob(name):
        return json.loads((workspace / "artifacts/inkproof" / name).read_text())

    splits = read_blob("ledger.json")["sides"]
    writer = next(name for name, split in release.splits.items() if split == "train")
    erasure = run_command("prune", "--writer", writer)
    assert (erasure["scans"], erasure["generators"]) == (9, [1])
    assert [model["version"] for model in erasure["models"]] == [1, 2, 3]
    pruned = run_command("prune", "--keep", 0)
    assert (pruned["versions"], pruned["spared_versions"]) == ([3], [1, 2, 4])

    assert run_command("schedule", "run", "weekly")["event"] == "trained"
    versions = run_command("models", "list")["versions"]
    assert len(versions) == len(VERIFIERS) + 1
    assert (versions[-1]["version"], versions[-1]["outcome"]) == (5, "too_little_data")
    writers = {sample["writer"] for sample in read_blob("versions/5.json")["data"]["samples"]}
    assert writers == release.splits.keys() - {release.erased_writer, writer}
    assert read_blob("ledger.json")["sides"] == splits
    uris = sqlite3.connect(workspace / "mlflow/mlflow.db").execute("select artifact_uri from runs")
    assert all(uri.startswith(workspace.as_uri()) for (uri,) in uris)
