"""The `generate` command, and training on data without forgeries."""

import shutil
from pathlib import Path

from PIL import Image

from sigmodels.documents.reading import SYNTHETIC_METADATA_KEY
from sigmodels.inference.starter import load_starter_bundle
from sigmodels.registry.model_store import ModelStore
from sigmodels.storage.workspace import Workspace
from tests.support.command import TINY_CONFIG
from tests.support.forking import run_inkproof
from tests.support.serving import REFERENCES


def test_samples_are_distinct_marked_and_never_overwritten(trained, tmp_path):
    arguments = "generate", *REFERENCES[:2], "--count", 3, "--out", tmp_path, "--json"
    arguments += "--workspace", trained.workspace
    files = [Path(path) for path in run_inkproof(*arguments).json["files"]]
    assert len({Image.open(file).tobytes() for file in files}) == 3
    assert all(Image.open(file).text[SYNTHETIC_METADATA_KEY] == "true" for file in files)
    assert "exists" in run_inkproof(*arguments, status=2).json["error"]


def test_the_report_has_the_generator_attack_and_the_bundle_has_no_generator(trained, tmp_path):
    assert trained.result["attack"]["accepted_percent"].keys() == {"enrolled", "other"}
    assert "As a forger of 3 unseen writers" in Path(trained.result["report"]).read_text()
    run_inkproof("models", "export", tmp_path, "--model", 1, "--workspace", trained.workspace)
    files = {"bundle.json", "verifier.json", "weights.safetensors", "encoder.onnx"}
    assert {path.name for path in tmp_path.iterdir()} == {*files, "measured.json", "model_card.md"}


def test_a_model_trained_without_forgeries_reports_its_unmeasured_rate(synthetic_data, tmp_path):
    data = shutil.copytree(
        synthetic_data, tmp_path / "data", ignore=shutil.ignore_patterns("forged")
    )
    options = "--config", TINY_CONFIG, "--workspace", tmp_path / "workspace", "--json"
    assert run_inkproof("train", data, *options).json["promotion"]["outcome"] == "too_little_data"
    registry = ModelStore.from_workspace(Workspace(tmp_path / "workspace")).registry
    assert "skilled forgeries was not measured on this data" in registry.get_version(1).description
    assert registry.read_bundle(1).rule.thresholds == load_starter_bundle().rule.thresholds
    judged = run_inkproof(
        "train",
        data,
        *options,
        "--judge-on",
        synthetic_data,
        "--set",
        "promotion={min_writers: 2, min_forgeries: 1}",
    )
    assert "on 3 writers that neither has seen" in judged.json["promotion"]["checks"][0]["finding"]
