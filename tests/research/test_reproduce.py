"""Each reproduction, end to end and tiny, on synthetic writers."""

import json

import pytest
import yaml
from mlflow import MlflowClient

from sigmodels.storage.workspace import Workspace
from tests.support.command import TINY_CONFIG
from tests.support.forking import run_inkproof
from tests.support.serving import EXAMPLES, REFERENCES

SMALL_SETTINGS = "canvas={height: 32, width: 64}", "matcher.steps=2", "evaluation.draws=2"


@pytest.fixture(scope="module")
def workspace(tmp_path_factory):
    return Workspace(tmp_path_factory.mktemp("papers") / "workspace")


@pytest.fixture
def reproduce(workspace, synthetic_data):
    def run_paper(paper, *settings, status=0, workspace=workspace):
        sets = (f"--set={item}" for item in (*SMALL_SETTINGS, *settings))
        options = "--workspace", workspace.root, "--json", *sets
        return run_inkproof("reproduce", paper, synthetic_data, *options, status=status)

    return run_paper


def group_by_table(result):
    tables = {}
    for item in result.json["results"]:
        tables.setdefault(item["table"], {})[item["system"]] = item
    return tables


def test_diffusion_gives_three_tables_under_each_protocol_and_tracks_them(reproduce, workspace):
    result = reproduce(
        "diffusion",
        "classifier={steps: 3, widths: [8]}",
        "diffusion={steps: 3, batch: 4, unet: {widths: [16], blocks: [1], embedding: 16}}",
        "generation={per_writer: 3, sampler_steps: 2}",
    )
    tables = group_by_table(result)
    assert len(tables) == 10
    assert "not the published one" in result.json["note"]
    paper = tables["Raw grey, the paper's split"]
    assert paper["Generated, with the auxiliary loss"]["published"]["accuracy"] == 94.87
    assert not any(item["published"] for item in tables["Strokes only, unseen writers"].values())
    assert paper["Our matcher"]["measured"]["eer"]["value"] < 30

    client = MlflowClient(workspace.tracking_uri)
    experiment = client.get_experiment_by_name("inkproof").experiment_id
    trainings = client.search_runs([experiment], "metrics.pairs > 0")
    assert {item.data.metrics["pairs"] for item in trainings} >= {90, 270}
    (run,) = client.search_runs([experiment], f"run_name = '{result.json['run']}'")
    logged = run.data.metrics["raw_grey_the_paper_s_split.real.accuracy"]
    assert (run.info.status, logged) == ("FINISHED", paper["Real"]["measured"]["accuracy"]["value"])
    assert run.data.params["matcher.kind"] == "matcher"
    assert "tables.md" in [item.path for item in client.list_artifacts(run.info.run_id)]


def test_siamese_is_run_as_packed_and_without_the_test_writers(reproduce):
    settings = "siamese={side_px: 32, pairs: 200, frozen_epochs: 1, tuning_epochs: 1}"
    packed, unseen, _ = group_by_table(reproduce("siamese", settings, "test_pairs=60")).values()
    assert list(packed) == list(unseen) == ["Siamese", "SVM", "Random forest", "Our matcher"]
    assert packed["Siamese"]["published"]["accuracy"] == 90.1
    assert packed["Our matcher"]["measured"] == unseen["Our matcher"]["measured"]
    forest = [item["Random forest"]["measured"]["auc"] for item in (packed, unseen)]
    assert forest[0] > forest[1]


def test_the_main_pipeline_trains_and_registers_the_siamese_network(tmp_path, synthetic_data):
    verifier = {
        "kind": "siamese",
        "side_px": 64,
        "pairs": 20,
        "frozen_epochs": 1,
        "tuning_epochs": 1,
    }
    settings = yaml.safe_load(TINY_CONFIG.read_bytes()) | {"verifier": verifier}
    path = tmp_path / "settings.yaml"
    path.write_text(yaml.safe_dump(settings))
    options = "--workspace", tmp_path / "workspace", "--json"
    run_inkproof("train", synthetic_data, "--config", path, *options)
    run_inkproof("models", "export", tmp_path / "bundle", "--model", "challenger", *options)
    assert json.loads((tmp_path / "bundle/verifier.json").read_bytes())["kind"] == "siamese"
    options = "--model", tmp_path / "bundle", "--explain", tmp_path / "why.png", *options
    query = EXAMPLES / "genuine.png", "--reference", REFERENCES[0]
    assert run_inkproof("verify", *query, *options, status=None).json["references"] == 1
    assert (tmp_path / "why.png").exists()


def test_federated_says_how_many_writers_it_needs_and_then_runs(reproduce):
    assert "needs 50 writers, and there are 15" in reproduce("federated", status=2).json["error"]
    settings = "federation={clients: 6, forgers: 4, side_px: 64, views: 1, rounds: 2, epochs: 1}"
    densenet, encoder, references = group_by_table(reproduce("federated", settings)).values()
    assert (len(densenet), len(encoder)) == (5, 4)
    assert densenet["5 a round, averaged output"]["published"]["accuracy"] == 87.5
    assert references["Our matcher"]["measured"]["validation_auc"] > 90


def test_erasing_a_writer_reaches_what_the_reproductions_stored(reproduce, tmp_path):
    workspace = Workspace(tmp_path / "workspace")

    def list_writer_images():
        values = [json.loads(path.read_bytes()) for path in workspace.artifacts.rglob("value.json")]
        samples = [sample for value in values for sample in value.get("samples", ())]
        others = {item["image"] for item in samples if item["writer"] != "people/writer-02"}
        return {item["image"] for item in samples} - others  # Blank samples are all one image.

    settings = "siamese={side_px: 32, pairs: 20, frozen_epochs: 1, tuning_epochs: 0}"
    reproduce("siamese", settings, "test_pairs=60", workspace=workspace)
    images = list_writer_images()
    checkpoints = workspace.artifacts / "inkproof" / "checkpoints"
    assert len(images) > 10
    assert list(checkpoints.iterdir())
    run_inkproof("prune", "--writer", "writer-02", "--workspace", workspace.root)
    assert not images & {item.stem for item in workspace.artifacts.rglob("*.png")}
    assert not list(checkpoints.iterdir())
