"""A workspace of ce6a0f5: reviews, kept signatures, a run on `enrolled` and a killed batch."""

import json

import pandas as pd
import pytest

import inkproof
from tests.release.stored_by_release import CUSTOMERS, JOURNALED_ROW_COUNT, get_crop_path


@pytest.fixture
def commit():
    return "ce6a0f5"


@pytest.fixture
def client(workspace):
    return inkproof.Client(workspace)


def test_decisions_keep_their_findings_and_signatures(release, client):
    for stored in release.decisions:
        actual = client.show_decision(stored.pop("id")).model_dump(mode="json")
        assert stored["signature"]
        for finding in stored["findings"]:
            finding["signature"] = 1
        assert {key: actual[key] for key in stored} == stored
    assert sum(len(record["findings"]) for record in release.decisions) == 3 * len(CUSTOMERS)
    assert client.review_settings().keep_days == 36_500


def test_the_open_review_can_be_resolved(release, client):
    (review,) = client.list_reviews()
    assert [review.decision] == [record["decision"] for record in release.reviews]
    assert client.resolve(review.decision, "forged").outcome == "forged"
    assert client.list_reviews() == []


def test_a_stored_forgery_is_recognised(release, client):
    signer, writer = next(iter(CUSTOMERS.items()))
    result = client.verify(get_crop_path(release.root, writer, "forged", 0), signer=signer)
    assert (result.verdict, result.reason_codes[0]) == ("forged", "previously_found_forged")
    assert result.model == "champion (version 2)"


def test_the_killed_batch_resumes_and_records_no_row_twice(release, client):
    stored = {
        record["item"]: [record["decision"], record["verdict"]]
        for record in release.decisions
        if record["caller"].startswith("batch")
    }
    assert len(stored) >= JOURNALED_ROW_COUNT
    output_path = release.root / "day-verdicts.csv"  # The journal is found by this path.
    result = client.verify_batch(release.root / "day.csv", output_path)
    rows = pd.read_csv(output_path, index_col="item")[["decision", "verdict"]]
    output_path.unlink()
    assert (result.rows, result.errors) == (len(CUSTOMERS), 0)
    assert {item: rows.loc[item].tolist() for item in stored} == stored
    recorded = [record for record in client.list_decisions() if record.item in rows.index]
    assert sorted(record.decision for record in recorded) == sorted(rows["decision"])


def test_erasure_finds_the_released_run_and_the_schedule_retrains(release, run_command, workspace):
    blobs = workspace / "artifacts/inkproof"
    ledger = json.loads((blobs / "ledger.json").read_text())
    writer_ids = {
        signer: ledger["id_by_image"][hashes[-1]] for signer, hashes in release.image_hashes.items()
    }
    signer = next(name for name, writer in writer_ids.items() if ledger["sides"][writer] == "train")
    image_hashes = set(release.image_hashes[signer])
    assert image_hashes <= {path.stem for path in blobs.rglob("*.png")}
    weight_count = len(list((workspace / "artifacts").rglob("*.safetensors")))

    erasure = run_command("signers", "remove", signer)
    assert erasure["complete"]
    assert "Generator version 1." in erasure["erased"]
    assert any("Version 1" in sentence for sentence in erasure["kept"])
    files = [path for path in workspace.rglob("*") if path.is_file()]
    assert not image_hashes & {path.stem for path in files}
    assert not [path for path in files if signer.encode() in path.read_bytes()]
    assert not list(workspace.glob("mlflow/**/inkproof-generator/**/*.safetensors"))
    assert len(list((workspace / "artifacts").rglob("*.safetensors"))) < weight_count

    assert run_command("schedule", "run", "weekly")["event"] == "trained"
    samples = json.loads((blobs / "versions/3.json").read_text())["data"]["samples"]
    remaining = {image for hashes in release.image_hashes.values() for image in hashes}
    assert {sample["image"] for sample in samples} == remaining - image_hashes
    assert json.loads((blobs / "ledger.json").read_text())["sides"] == ledger["sides"]
