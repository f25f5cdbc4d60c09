"""Schedules, the CI gate, pruning and erasure, on the local stack."""

import json
import shutil
import subprocess
from functools import partial
from types import SimpleNamespace
from xml.etree import ElementTree

import pytest
from huggingface_hub.constants import HF_HOME

from sigmodels.documents.reading import compute_pixel_hash, read_grey
from sigmodels.registry.model_store import ModelStore
from sigmodels.storage.workspace import Workspace
from tests.support.command import LENIENT_PROMOTION, TINY_CONFIG
from tests.support.models import register_bundle, write_bundle
from tests.support.signatures import encode_image, make_scan
from tests.support.snapshots import create_snapshot
from tests.support.webhook import serve_webhook
from tests.support.workspaces import find_files_containing, list_stored_images, run_in_workspace

TRAINING_OPTIONS = "--config", TINY_CONFIG, "--set", LENIENT_PROMOTION


@pytest.fixture(scope="module")
def first_scheduled_run(tmp_path_factory, synthetic_data):
    """A workspace whose schedule has run once, through its crontab line."""
    root = tmp_path_factory.mktemp("unattended")
    data = shutil.copytree(synthetic_data, root / "people")
    workspace = Workspace(root / "it's here")
    run = partial(run_in_workspace, workspace)
    with serve_webhook() as (url, calls):
        options = "--cron", "0 3 * * 1", "--webhook", url, *TRAINING_OPTIONS
        cron_line = run("schedule", "create", "weekly", data, *options)["cron_line"]
        *fields, command = cron_line.split(" ", 5)
        assert fields == ["0", "3", "*", "*", "1"]
        process = subprocess.run(["sh", "-c", command], env={"HF_HOME": HF_HOME}, cwd="/")
        assert process.returncode == 0, workspace.schedule_log.read_text()
        scheduled = SimpleNamespace(data=data, workspace=workspace, run=run, calls=calls)
        yield scheduled, create_snapshot(root)


@pytest.fixture
def scheduled(first_scheduled_run):
    scheduled, restore_snapshot = first_scheduled_run
    restore_snapshot()
    del scheduled.calls[1:]
    return scheduled


def read_writers(workspace):
    return json.loads(next(workspace.mlflow.rglob("writers.json")).read_text())


def list_derived_images(workspace, writer_id):
    """Read the artifacts themselves, independently of the lineage index."""
    images = set()
    for path in workspace.artifacts.rglob("value.json"):
        samples = json.loads(path.read_text()).get("samples")
        for sample in samples if isinstance(samples, list) else ():
            if sample["writer"] == writer_id:
                images.update(filter(None, [sample["image"], sample["bitonal"]]))
    return images


def list_producing_steps(workspace):
    """Return the ids of the steps whose artifacts are stored."""
    paths = workspace.artifacts.glob("*/*/*/*/*.json")
    return {path.relative_to(workspace.artifacts).parts[0] for path in paths} - {"inkproof"}


def compute_artifact_size(workspace):
    return sum(path.stat().st_size for path in workspace.artifacts.rglob("*"))


def test_a_scheduled_run_promotes_and_calls_the_webhook_and_the_next_does_nothing(scheduled):
    assert scheduled.run("schedule", "run", "weekly")["event"] == "unchanged"
    assert [call["event"] for call in scheduled.calls] == ["promoted"]
    assert len(list(scheduled.workspace.reports.iterdir())) == 1
    (schedule,) = scheduled.run("schedule", "list")["schedules"]
    assert schedule["memory"]["event"] == "unchanged"
    assert "webhook" not in schedule


def test_a_scheduled_run_never_overlaps_another_run(scheduled):
    with scheduled.workspace.acquire_lock(pytest.fail):
        assert scheduled.run("schedule", "run", "weekly")["event"] == "overlap"


def test_a_scheduled_run_fails_and_calls_the_webhook_when_the_data_has_shrunk(scheduled):
    for directory in sorted(scheduled.data.iterdir())[:5]:
        shutil.rmtree(directory)
    assert "writers 15 to 10" in scheduled.run("schedule", "run", "weekly", status=1)["error"]
    assert scheduled.calls[-1]["event"] == "failed"


def test_a_deleted_schedule_cannot_run(scheduled):
    scheduled.run("schedule", "delete", "weekly")
    assert "no schedule" in scheduled.run("schedule", "run", "weekly", status=2)["error"]


def test_an_erased_writer_leaves_no_image_or_name_and_stays_out_of_later_runs(scheduled):
    workspace = scheduled.workspace
    writers = read_writers(workspace)
    name = next(name for name, entry in writers.items() if entry["side"] == "train")
    writer_id = writers.pop(name)["id"]
    directory = scheduled.data.parent / name
    scans = {compute_pixel_hash(read_grey(path.read_bytes())) for path in directory.rglob("*.png")}
    writer_images = scans | list_derived_images(workspace, writer_id)
    assert len(writer_images) > 3 * len(scans)
    images_before = list_stored_images(workspace)
    assert "extract_features" in list_producing_steps(workspace)

    assert "nobody" in scheduled.run("prune", "--writer", "nobody", status=2)["error"]
    erasure = scheduled.run("prune", "--writer", directory.name)
    assert erasure["models"] == [
        {"version": 1, "aliases": ["challenger", "champion"], "use": "trained"}
    ]
    assert list_stored_images(workspace) == images_before - writer_images
    assert find_files_containing(workspace, directory.name) == []
    assert read_writers(workspace) == writers
    assert not {"extract_features", "train_generator"} & list_producing_steps(workspace)
    assert not list(workspace.artifacts.glob("inkproof/checkpoints/*"))
    paths = [path for path in workspace.root.rglob("*") if path.is_file()]
    assert not [path for path in paths if path.name in {"report.html", "generator.json"}]
    assert not [path for path in paths if path.name.startswith((writer_id, "training-"))]
    # The one remaining sample sheet shows the synthetic writers.
    (sheet,) = workspace.mlflow.rglob("sheet.png")
    assert (sheet.parent / "invented").is_dir()

    # Under another name, and with a new signature, it is still the same person.
    renamed = directory.rename(directory.with_name("renamed"))
    new_scan = encode_image(make_scan(int(name[-2:]), 77))
    (renamed / "genuine/new.png").write_bytes(new_scan)
    assert scheduled.run("schedule", "run", "weekly")["drift"]["added"] == 0
    assert not list_stored_images(workspace) & {*scans, compute_pixel_hash(read_grey(new_scan))}
    assert writer_id not in ModelStore.from_workspace(workspace).registry.read_bundle(2).trained_on


def test_pruning_retains_the_champion_the_rollback_target_and_the_cache(scheduled, tmp_path):
    workspace = scheduled.workspace
    arguments = "train", scheduled.data, *TRAINING_OPTIONS, "--set", "verifier.steps=5"
    scheduled.run(*arguments)
    unused = register_bundle(ModelStore.from_workspace(workspace), write_bundle(tmp_path / "other"))
    scheduled.run("models", "promote", 2, "--force", "--reason", "it trained for longer")
    size = compute_artifact_size(workspace)
    plan = scheduled.run("prune", "--keep", 0, "--dry-run")
    assert compute_artifact_size(workspace) == size
    assert scheduled.run("prune", "--keep", 0) == plan
    assert (plan["versions"], plan["spared_versions"]) == ([unused], [1, 2])
    assert scheduled.run("prune", "--keep", 0)["freed_bytes"] == 0
    assert scheduled.run("models", "rollback")["champion"] == 1
    result = scheduled.run(*arguments)
    assert {"train_generator", "retrain_real"} <= set(result["cached_steps"])
    assert "rolled back" in result["promotion"]["reason"]


def test_the_gate_fails_a_regression_and_reports_it_to_ci_and_mlflow(
    model_store, synthetic_data, tmp_path
):
    champion = register_bundle(model_store, write_bundle(tmp_path / "good", cells=80))
    model_store.registry.set_alias("champion", champion)
    poor_bundle = write_bundle(tmp_path / "<poor>", cells=1)
    junit = tmp_path / "junit.xml"
    summary = tmp_path / "summary.md"

    def evaluate_model(model, *options, status):
        arguments = (
            "evaluate",
            synthetic_data,
            "--model",
            model,
            "--no-regression",
            "--max-eer",
            100,
        )
        return run_in_workspace(model_store.workspace, *arguments, *options, status=status)

    tracked = evaluate_model(
        poor_bundle, "--track", "--junit", junit, "--summary", summary, status=1
    )
    assert tracked == evaluate_model(poor_bundle, status=1)
    cases = ElementTree.parse(junit).iter("testcase")
    failures = [case.get("name") for case in cases if case.find("failure") is not None]
    assert failures == ["no-regression"]
    assert r"\<poor\>: failed" in summary.read_text()
    (run,) = model_store.registry.client.search_runs(["1"], "tags.gate = 'failed'")
    logged_eer = run.data.metrics["test.references_5.skilled.eer_percent"]
    assert logged_eer == tracked["skilled"]["eer_percent"]
    evaluate_model(champion, status=0)
