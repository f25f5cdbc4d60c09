"""The feedback loop: enrol, verify, resolve, retrain on `enrolled`, compare, and erase."""

import json

from sigmodels.documents.reading import compute_pixel_hash, read_grey
from tests.support.command import LENIENT_PROMOTION, TINY_CONFIG
from tests.support.forking import run_inkproof
from tests.support.signatures import make_sample
from tests.support.workspace_client import WorkspaceClient

SIGNERS = {writer: f"customer-of-the-loop-{writer:02}" for writer in range(1, 13)}


def test_findings_retrain_the_model_and_erasure_leaves_nothing(tmp_path):
    client = WorkspaceClient(tmp_path / "home")

    def run_json(*arguments):
        return run_inkproof(*arguments, "--workspace", client.workspace, "--json").json

    resolved = {writer: [] for writer in SIGNERS}
    for writer, signer in SIGNERS.items():
        client.enrol_writer(signer, writer)
        client.verify_sample(6, signer=signer, writer=writer)  # Never resolved.
        for number in range(3):
            result = client.verify_sample(
                number, "forged", signer, writer, item=f"{signer}-{number}"
            )
            client.resolve(result.decision, "forged", note=f"Rang {signer}.")
            resolved[writer].append(result.decision)
    settings = "--config", TINY_CONFIG, "--set", LENIENT_PROMOTION
    run_json("schedule", "create", "loop", "enrolled", "--cron", "@weekly", *settings)
    assert run_json("schedule", "run", "loop")["event"] == "promoted"

    blob_directory = client.workspace / "artifacts/inkproof"
    samples = json.loads((blob_directory / "versions/1.json").read_text())["data"]["samples"]
    assert sum(sample["label"] == "genuine" for sample in samples) == 60
    assert 30 <= sum(sample["label"] == "forged" for sample in samples) <= 36
    changes = run_json("monitor", "--challenger")["challenger"]
    assert sum(change["decisions"] for change in changes) >= 40

    ledger = json.loads((blob_directory / "ledger.json").read_text())
    first_images = {writer: compute_pixel_hash(make_sample(writer).crop) for writer in SIGNERS}
    writer = next(
        writer
        for writer, image in first_images.items()
        if ledger["sides"][ledger["id_by_image"][image]] == "train"
    )
    crops = [read_grey(client.show_decision(decision).signature) for decision in resolved[writer]]
    erased_images = {*map(compute_pixel_hash, crops), first_images[writer]}
    assert erased_images & {path.stem for path in blob_directory.rglob("*.png")}
    erasure = run_json("signers", "remove", SIGNERS[writer])
    assert erasure["complete"]
    assert any("Version 1" in sentence for sentence in erasure["kept"])
    paths = [path for path in client.workspace.rglob("*") if path.is_file()]
    assert not erased_images & {path.stem for path in paths}
    assert not [path for path in paths if SIGNERS[writer].encode() in path.read_bytes()]
    assert run_json("check", "enrolled")["writers"] == 11
