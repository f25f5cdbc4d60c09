"""What every release stored opens completely with the current code."""

import base64
import io

import mlflow
import numpy as np
import pandas as pd
import pytest
from PIL import Image

from tests.release.stored_by_release import get_crop_path

RATIO = "log10_likelihood_ratio"
MODELS = {
    "4be5009-starter": ("4be5009", "starter"),
    "4be5009-matcher": ("4be5009", 1),
    "4be5009-pair_classifier": ("4be5009", 2),
    "4be5009-siamese": ("4be5009", 3),
    "4be5009-federated": ("4be5009", 4),
    "ce6a0f5-trained": ("ce6a0f5", 1),
    "ce6a0f5-calibrated": ("ce6a0f5", 2),
}


def open_registry(workspace):
    uri = f"sqlite:///{workspace}/mlflow/mlflow.db"
    return mlflow.MlflowClient(uri, uri)


def test_listings_are_unchanged(release, run_command):
    models = run_command("models", "list")
    for version in models["versions"]:
        del version["bundle_checksum"]
    assert models == release.models
    assert run_command("signers", "list") == release.signers
    (stored_schedule,) = release.schedules
    assert run_command("schedule", "list")["schedules"] == [{"monitor": False} | stored_schedule]


def test_each_decision_has_the_checksum_of_its_version(release, run_command, workspace):
    listed = run_command("models", "list")["versions"]
    decisions = [record for record in release.decisions if record["model"] != "starter"]
    ((name, checksum),) = {(record["model"], record["bundle_checksum"]) for record in decisions}
    (tagged,) = open_registry(workspace).search_model_versions(
        f"tag.bundle_checksum = '{checksum}'"
    )
    assert name == f"champion (version {tagged.version})"
    assert listed[int(tagged.version) - 1]["bundle_checksum"] == checksum


@pytest.mark.parametrize(("commit", "model"), MODELS.values(), ids=MODELS)
def test_each_bundle_keeps_its_verdicts_and_ratios(release, run_command, tmp_path, model):
    expected = pd.read_csv(release.root / f"verdicts-{model}.csv")
    names = [release.root / "bundles" / str(model)]
    if model != "starter":
        names.append(model)
    for name in names:
        options = "--batch", release.root / "trials.csv", "--out", tmp_path / "actual.csv"
        run_command("verify", *options, "--model", name)
        actual = pd.read_csv(tmp_path / "actual.csv")
        assert actual["verdict"].tolist() == expected["verdict"].tolist()
        assert actual[RATIO].tolist() == pytest.approx(expected[RATIO].tolist(), abs=0.01)


def test_the_generator_produces_the_same_sample(release, run_command, tmp_path):
    reference = get_crop_path(release.root, 31, "genuine", 0)
    (path,) = run_command("generate", reference, "--count", 1, "--out", tmp_path)["files"]
    (expected_path,) = release.root.glob("samples/*")
    pixels = [np.ravel(Image.open(file)) for file in (path, expected_path)]
    assert np.corrcoef(pixels)[0, 1] > 0.98


def test_both_registered_models_load_through_pyfunc(release, run_command, workspace):
    def load_first_version(name):
        uri = open_registry(workspace).get_model_version_download_uri(name, "1")
        return mlflow.pyfunc.load_model(uri)

    run_command("models", "list")  # It relocates the registry's paths.
    expected = pd.read_csv(release.root / "verdicts-1.csv").iloc[0]
    questioned, *references = (
        base64.b64encode((release.root / path).read_bytes()).decode() for path in expected.iloc[:4]
    )
    trial = pd.DataFrame({"questioned": [questioned], "references": [references]})
    actual = load_first_version("inkproof-verifier").predict(trial).iloc[0]
    assert actual["verdict"] == expected["verdict"]
    assert actual[RATIO] == pytest.approx(expected[RATIO], abs=0.01)
    generator = load_first_version("inkproof-generator")
    png = base64.b64decode(generator.predict(generator.input_example)["png"][0])
    assert Image.open(io.BytesIO(png)).size == (64, 32)
