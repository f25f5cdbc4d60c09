"""The real pipeline on ZenML and MLflow, with tiny networks."""

import base64
import json
import os
import re
import shutil
import signal
import socket
import sqlite3
import subprocess
import sys
import time
import urllib.request
from pathlib import Path

import mlflow
import pandas as pd
import pytest
import requests
from PIL import Image

import inkproof as api
from sigmodels.documents.reading import SYNTHETIC_METADATA_KEY
from sigmodels.inference.bundle import Bundle
from sigmodels.storage.workspace import Workspace
from sigmodels.synthetic.writers import write_dataset
from tests.support.command import LENIENT_PROMOTION, TINY_CONFIG, start_inkproof, wait_for_exit
from tests.support.forking import run_inkproof
from tests.support.serving import REFERENCES, find_free_port
from tests.support.signatures import encode_image, make_scan

GENERATION_STEPS = {"pretrain_classifier", "train_generator", "generate", "screen", "invent"}
FEATURE_STEPS = {"extract_features", "extract_generated_features", "extract_synthetic_features"}
VERIFIER_STEPS = {
    f"retrain_{name}" for name in ("real", "distorted", "generated", "invented", "mixed")
}
TRAINING_STEPS = GENERATION_STEPS | FEATURE_STEPS | VERIFIER_STEPS


def create_mlflow_client(workspace):
    uri = Workspace(workspace).tracking_uri
    return mlflow.MlflowClient(uri, uri)


def get_step_run(trained, step):
    client = create_mlflow_client(trained.workspace)
    return client.get_run(client.get_run(trained.result["mlflow_run"]).data.tags[f"step.{step}"])


def get_artifact_directory(run):
    return Path(urllib.request.url2pathname(run.info.artifact_uri.removeprefix("file://")))


def read_roster(trained):
    directory = get_artifact_directory(get_step_run(trained, "split_writers"))
    return json.loads((directory / "writers.json").read_text())


def get_model_directory(workspace, name, version=1):
    source = create_mlflow_client(workspace).get_model_version(name, version).source
    return Path(urllib.request.url2pathname(source.removeprefix("file://")))


def test_nothing_is_written_outside_the_private_workspace(trained):
    outside = trained.root / "outside"
    paths = {path.relative_to(outside).as_posix() for path in outside.rglob("*")}
    assert paths == {"HOME", "TMPDIR", "cwd", "cwd/steps", "cwd/steps/__init__.py"}
    assert trained.workspace.stat().st_mode & 0o777 == 0o700


def test_mlflow_holds_the_settings_curves_and_files_in_nested_runs(trained):
    parent = create_mlflow_client(trained.workspace).get_run(trained.result["mlflow_run"])
    assert parent.info.status == "FINISHED"
    assert parent.data.params["diffusion.steps"] == "60"
    assert {"code_version", "data_fingerprint"} <= parent.data.tags.keys()
    assert "test.references_3.skilled.eer_percent" in parent.data.metrics
    assert {"report.html", "config.yaml"} <= {
        file.name for file in get_artifact_directory(parent).iterdir()
    }
    generator = get_step_run(trained, "train_generator")
    assert generator.data.tags["mlflow.parentRunId"] == parent.info.run_id
    curve = create_mlflow_client(trained.workspace).get_metric_history(
        generator.info.run_id, "denoising"
    )
    assert [point.step for point in curve] == list(range(1, 61))
    assert (
        get_artifact_directory(get_step_run(trained, "validate")) / "data_docs" / "index.html"
    ).exists()


def test_the_zenml_and_mlflow_runs_name_each_other(trained):
    tags = create_mlflow_client(trained.workspace).get_run(trained.result["mlflow_run"]).data.tags
    database = sqlite3.connect(next(trained.workspace.rglob("zenml.db")))
    linked = database.execute(
        "select value from run_metadata join run_metadata_resource on run_metadata.id = "
        "run_metadata_id where key = 'mlflow_run_id' and resource_id = ?",
        [tags["zenml.run_id"].replace("-", "")],
    )
    assert [json.loads(value) for (value,) in linked] == [trained.result["mlflow_run"]]


def test_every_generated_file_is_marked_and_has_a_unique_seed(trained):
    files = list((get_artifact_directory(get_step_run(trained, "screen")) / "generated").iterdir())
    texts = [Image.open(file).text for file in files]
    assert len({text["seed"] for text in texts}) == len(files) > 10
    synthetic = list(
        (get_artifact_directory(get_step_run(trained, "invent")) / "invented").iterdir()
    )
    assert len(synthetic) == trained.result["invention"]["drawn"] == 16
    assert all(
        Image.open(file).text[SYNTHETIC_METADATA_KEY] == "true" for file in files + synthetic
    )


def test_no_test_writer_reaches_the_bundle_or_the_generator(trained):
    roster = read_roster(trained)
    ids = {
        split: {entry["id"] for entry in roster.values() if entry["side"] == split}
        for split in ("train", "validation")
    }
    bundle = Bundle.read(
        get_model_directory(trained.workspace, "inkproof-verifier") / "artifacts/bundle"
    )
    generator = next(
        get_model_directory(trained.workspace, "inkproof-generator").rglob("generator.json")
    )
    assert set(bundle.trained_on) == set(bundle.tuned_on) == ids["train"] | ids["validation"]
    assert set(json.loads(generator.read_text())["writers"]) == ids["train"]


def test_registered_models_load_in_mlflow_without_pickle(trained):
    verifier, generator = (
        get_model_directory(trained.workspace, f"inkproof-{name}")
        for name in ("verifier", "generator")
    )
    files = [encode_image(make_scan(1, n)) for n in range(4)]
    questioned, *references = (base64.b64encode(file).decode() for file in files)
    trial = pd.DataFrame({"questioned": [questioned], "references": [references]})
    response = mlflow.pyfunc.load_model(str(verifier)).predict(trial).iloc[0]
    expected = api.verify(files[0], files[1:], model=1, workspace=trained.workspace)
    assert response["log10_likelihood_ratio"] == expected.log10_likelihood_ratio
    assert response["verdict"] == expected.verdict == "genuine"
    script = (verifier / "model.py").read_text()
    assert re.findall(r"^(?:from|import) (\w+)", script, re.MULTILINE) == ["mlflow", "inkproof"]
    model = mlflow.pyfunc.load_model(str(generator))
    assert base64.b64decode(model.predict(model.input_example)["png"][0]).startswith(b"\x89PNG")
    assert not [*verifier.rglob("*.pkl"), *generator.rglob("*.pkl")]


def test_the_registered_verifier_serves_with_mlflows_own_command(trained):
    port = find_free_port()
    directory = get_model_directory(trained.workspace, "inkproof-verifier")
    bin_directory = Path(sys.executable).parent
    command = [
        "mlflow",
        "models",
        "serve",
        "-m",
        directory,
        "--env-manager=local",
        f"--port={port}",
    ]
    env = os.environ | {"PATH": f"{bin_directory}{os.pathsep}{os.environ['PATH']}"}
    server = subprocess.Popen(
        [*command, "--host=127.0.0.1"], env=env, cwd=trained.root, process_group=0
    )
    try:
        while server.poll() is None and socket.socket().connect_ex(("127.0.0.1", port)):
            time.sleep(0.2)
        example = json.loads((directory / "serving_input_example.json").read_text())
        response = requests.post(f"http://127.0.0.1:{port}/invocations", json=example).json()
    finally:
        os.killpg(server.pid, signal.SIGKILL)
    assert response["predictions"][0]["references"] == 2


def test_the_report_renders_in_an_offline_browser(trained, browser):
    page = browser.new_page(offline=True)
    requested_urls = []
    page.on("request", lambda request: requested_urls.append(request.url))
    page.goto(report := Path(trained.result["report"]).as_uri())
    assert requested_urls == [report]
    assert trained.result["finding"] in page.inner_text("body")
    assert "<b>torn.png is not a PNG" in page.text_content("details")
    widths = page.evaluate("[...document.images].map(image => image.naturalWidth)")
    assert len(widths) == 3
    assert all(widths)
    grid = page.get_by_alt_text("One row for each writer").bounding_box()
    for heading, expected_center in ("Real", 0.25), ("Generated", 0.75):
        box = page.locator(f"strong:text-is('{heading}')").bounding_box()
        center = box["x"] + box["width"] / 2
        assert (center - grid["x"]) / grid["width"] == pytest.approx(expected_center, abs=0.05)


def test_a_model_with_no_thresholds_is_not_promoted_and_the_run_reports_why(trained):
    limits = "false_accept_percent: 1, false_reject_percent: 1, own_population: true"
    strict = "--set", f"evaluation.limits={{{limits}}}"
    options = "--set", LENIENT_PROMOTION, *strict
    options += "--config", TINY_CONFIG, "--workspace", trained.workspace
    result = run_inkproof("train", trained.data, *options, "--json")
    assert (result.json["promotion"]["promoted"], result.json["champion"]) == (False, None)
    status_line, reason_line = result.stderr.splitlines()[-2:]
    assert status_line.startswith("The starter still answers")
    assert "cannot decide" in reason_line
    report = Path(result.json["report"]).read_text()
    assert "either threshold" not in report
    assert "too few signatures for it to accept or refuse" in report


def test_a_calibrated_champions_rates_are_inherited_by_the_next_model(trained, tmp_path):
    write_dataset(customers := tmp_path / "customers", writers=8, genuine=4, forged=3, seed=7)
    rates = "--false-accept", 10, "--false-reject", 12, "--workspace", trained.workspace
    result = run_inkproof("calibrate", customers, "--model", 1, *rates, "--json").json
    assert (result["version"], result["promotion"]["outcome"]) == (2, "promoted")
    assert max(row["skilled"]["false_accept_percent"] for row in result["rates"]) <= 10
    challenger = create_mlflow_client(trained.workspace).get_model_version_by_alias(
        "inkproof-verifier", "challenger"
    )
    assert challenger.version == 1
    assert api.load_model(workspace=trained.workspace).name == "champion (version 2)"
    assert set(trained.rerun()["cached_steps"]) >= TRAINING_STEPS
    first, champion, later = (
        api.load_model(version, workspace=trained.workspace).bundle for version in (1, 2, 3)
    )
    assert (champion.population.false_accept_percent, later.population) == (10, champion.population)
    assert later.rule.calibration == first.rule.calibration
    assert later.rule.thresholds != first.rule.thresholds


def test_ui_shows_the_run_and_stops_with_the_command(trained, browser):
    port = find_free_port()
    ui = start_inkproof(
        "ui", "--workspace", trained.workspace, "--port", port, "--no-browser", "--json"
    )
    try:
        url = json.loads(ui.stdout.readline())["url"]
        page = browser.new_page()
        page.route(lambda address: not address.startswith(url), lambda route: route.abort())
        page.goto(f"{url}/#/experiments/1/runs/{trained.result['mlflow_run']}", timeout=120_000)
        page.get_by_text("data_fingerprint").first.wait_for(timeout=120_000)
    finally:
        ui.terminate()
    assert wait_for_exit(ui).status == 0
    with socket.socket() as probe:
        assert probe.connect_ex(("127.0.0.1", port)) != 0


def test_a_second_run_repeats_no_work_and_registers_nothing_new(trained):
    second = trained.rerun()
    assert set(second["cached_steps"]) >= TRAINING_STEPS | {"validate", "audit", "evaluate"}
    assert (second["model"], second["test"]) == (trained.result["model"], trained.result["test"])
    challenger = create_mlflow_client(trained.workspace).get_model_version_by_alias(
        "inkproof-verifier", "challenger"
    )
    assert challenger.version == 1


def test_a_new_verifier_setting_reuses_the_generator_and_the_features(trained):
    cached = set(trained.rerun("--set", "verifier.steps=5")["cached_steps"])
    assert cached >= GENERATION_STEPS | FEATURE_STEPS
    assert not cached & VERIFIER_STEPS


def test_a_new_generation_setting_retrains_only_the_variants_that_use_its_samples(trained):
    cached = set(trained.rerun("--set", "generation.per_writer=2")["cached_steps"])
    assert (FEATURE_STEPS | VERIFIER_STEPS) - cached == {
        "extract_generated_features",
        "retrain_generated",
        "retrain_mixed",
    }


def test_changing_a_test_writers_image_changes_the_measurement_and_no_training(trained):
    roster = read_roster(trained)
    name = next(name for name, entry in roster.items() if entry["side"] == "test").split("/")[1]
    image = trained.data / name / "genuine" / "01.png"
    original = image.read_bytes()
    image.write_bytes(encode_image(make_scan(99)))
    try:
        changed = trained.rerun()
    finally:
        image.write_bytes(original)
    assert set(changed["cached_steps"]) >= TRAINING_STEPS | {"calibrate"}
    assert "evaluate" not in changed["cached_steps"]
    assert changed["model"] == trained.result["model"]


def test_interrupted_and_killed_runs_resume_to_the_same_model(trained, tmp_path):
    arguments = "train", trained.data, "--config", TINY_CONFIG, "--workspace", tmp_path, "--json"
    arguments += "--set", "compute.checkpoint_seconds=0"
    checkpoints = tmp_path / "artifacts" / "inkproof" / "checkpoints"

    def stop_training(signal_number, checkpoint_count):
        process = start_inkproof(*arguments)
        while process.poll() is None and len(list(checkpoints.glob("*"))) < checkpoint_count:
            time.sleep(0.02)
        process.send_signal(signal_number)
        return wait_for_exit(process)

    interrupted = stop_training(signal.SIGINT, 4)  # In a verifier.
    assert (interrupted.status, set(interrupted.json)) == (130, {"error"}), interrupted.stderr
    assert stop_training(signal.SIGKILL, 5).status == -signal.SIGKILL  # In the generator.
    assert {"validate", "pretrain_classifier"} <= set(run_inkproof(*arguments).json["cached_steps"])
    for name in "inkproof-verifier", "inkproof-generator":
        resumed, uninterrupted = (
            next(get_model_directory(workspace, name).rglob("weights.safetensors")).read_bytes()
            for workspace in (tmp_path, trained.workspace)
        )
        assert resumed == uninterrupted
    assert not create_mlflow_client(tmp_path).search_runs(["1"], "attributes.status = 'RUNNING'")


def test_invalid_data_stops_the_run_before_any_training(trained, tmp_path):
    data = shutil.copytree(trained.data, tmp_path / "people")
    shutil.copy(data / "writer-01/genuine/01.png", data / "writer-02/genuine/twin.png")
    result = run_inkproof("train", data, "--workspace", trained.workspace, "--json", status=1)
    assert "people/writer-02/genuine/twin.png" in result.json["error"]
    assert "Training" not in result.stderr
    assert (
        create_mlflow_client(trained.workspace).search_runs(["1"], max_results=1)[0].info.status
        == "FAILED"
    )


def test_check_reports_cedars_shortcuts_and_that_strokes_remove_them(trained, real_data, tmp_path):
    later_writers = shutil.ignore_patterns("*_[2-5][0-9]_*")
    data = shutil.copytree(real_data / "cedar", tmp_path / "cedar", ignore=later_writers)
    result = run_inkproof("check", data, "--workspace", trained.workspace, "--json").json
    counts = [result[key] for key in ("writers", "genuine", "forged", "duplicates", "rejected")]
    assert counts == [19, 456, 456, 0, 0]
    eers = {cue["name"]: cue["eer_percent"] for cue in result["shortcuts"]}
    assert max(eers["paper level (raw)"], eers["ink tone (raw)"]) < 15
    assert min(eer for name, eer in eers.items() if "preprocessed" in name) >= 30


def test_a_dry_run_estimates_and_trains_nothing(synthetic_data, tmp_path):
    options = "--config", TINY_CONFIG, "--workspace", tmp_path, "--dry-run", "--json"
    cost = run_inkproof("train", synthetic_data, *options, "--set", "diffusion.steps=1000000").json
    assert (cost["files"], cost["writers"]) == (150, 15)
    assert max(cost["seconds"], key=cost["seconds"].get) == "generator"
    assert not Workspace(tmp_path).has_runs()


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["train", "nowhere"], "nowhere does not exist"),
        (["train", ".", "--bogus"], "--bogus"),
        (["ui"], "has no runs yet"),
    ],
)
def test_bad_usage_exits_with_2_and_a_json_error(arguments, cause, tmp_path):
    result = wait_for_exit(
        start_inkproof(*arguments, "--workspace", tmp_path, "--json", cwd=tmp_path)
    )
    assert cause in result.assert_status(2).json["error"]


def test_evaluate_excludes_the_models_training_writers(trained):
    options = "--model", "challenger", "--workspace", trained.workspace, "--json"
    result = run_inkproof("evaluate", trained.data, *options).json
    assert (result["writers"], result["writers_left_out"]["seen"]) == (3, 12)


def test_a_damaged_champion_never_falls_back_to_the_starter(trained):
    create_mlflow_client(trained.workspace).set_registered_model_alias(
        "inkproof-verifier", "champion", "1"
    )
    arguments = "verify", REFERENCES[0], f"--reference={REFERENCES[0]}", "--json"
    arguments += "--workspace", trained.workspace
    response = run_inkproof(*arguments, status=3).json  # It is the reference itself.
    assert (response["model"], response["verdict"]) == ("champion (version 1)", "review")
    for pattern in "**/bundle/weights.safetensors", "mlflow.db":
        files = list((trained.workspace / "mlflow").glob(pattern))
        hidden = [file.rename(file.with_suffix(".away")) for file in files]
        try:
            assert run_inkproof(*arguments, status=4).json.keys() == {"error"}
        finally:
            for file, renamed in zip(files, hidden, strict=True):
                renamed.rename(file)


def test_the_python_api_trains_in_a_separate_process(trained, monkeypatch):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", user_uri := (trained.root / "user-mlflow").as_uri())
    result = api.train(
        trained.data, config=TINY_CONFIG, settings={"seed": 0}, workspace=trained.workspace
    )
    assert result.model_dump(mode="json").keys() == trained.result.keys()
    assert result.model_dump(mode="json")["test"] == trained.result["test"]
    assert (os.environ["MLFLOW_TRACKING_URI"], result.report.exists()) == (user_uri, True)
    assert not (trained.root / "user-mlflow").exists()
    with pytest.raises(api.CheckFailedError, match="Too few writers"):
        api.train(trained.data / "writer-01", workspace=trained.workspace)


def test_the_model_card_explains_the_thresholds(trained):
    card = run_inkproof("models", "list", 1, "--workspace", trained.workspace).stdout
    bundle = Bundle.read(
        get_model_directory(trained.workspace, "inkproof-verifier") / "artifacts/bundle"
    )
    thresholds = bundle.rule.get_thresholds(1)
    assert f"| 1 | {thresholds.accept:+.2f} | {thresholds.reject:+.2f} |" in card
    assert "between the two thresholds goes to review" in card
