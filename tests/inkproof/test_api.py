"""The Python API."""

import ast
import io
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import inkproof
from benchmarks.conditions import CONDITIONS
from sigmodels.documents.document import Document
from sigmodels.documents.regions import Region
from sigmodels.imaging.preprocessing import PreprocessingConfig
from sigmodels.storage.blobs import BlobStore
from sigmodels.storage.images import ImageStore
from tests.support import forking
from tests.support.models import register_bundle, write_bundle
from tests.support.serving import EXAMPLES, REFERENCES
from tests.support.signatures import encode_image, make_scan

GENUINE = EXAMPLES / "genuine.png"
IMAGE_CONVERTERS = {
    "text": str,
    "bytes": Path.read_bytes,
    "Pillow": Image.open,
    "grey array": lambda file: np.array(Image.open(file)),
    "RGBA array": lambda file: np.array(Image.open(file).convert("RGBA")),
    "float array": lambda file: np.array(Image.open(file).convert("RGB")) / 255,
    "16-bit array": lambda file: np.array(Image.open(file), np.uint16)[..., None] * 257,
}


@pytest.fixture(autouse=True)
def set_workspace(tmp_path, monkeypatch):
    monkeypatch.setenv("INKPROOF_HOME", str(tmp_path / "home"))


@pytest.fixture(scope="module")
def command_result(tmp_path_factory):
    options = (
        *(f"--reference={path}" for path in REFERENCES),
        "--workspace",
        tmp_path_factory.mktemp("w"),
    )
    return forking.run_inkproof("verify", GENUINE, *options, "--json").json


@pytest.mark.parametrize("convert", IMAGE_CONVERTERS.values(), ids=IMAGE_CONVERTERS)
def test_every_form_of_image_gets_the_commands_result(convert, command_result):
    result = inkproof.verify(convert(GENUINE), references=map(convert, REFERENCES))
    assert result.model_dump(mode="json") == command_result


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"questioned": "nowhere.png"}, "nowhere.png does not exist"),
        ({"questioned": b"text"}, "The questioned image is not a PNG"),
        ({"questioned": 7}, "is of type int"),
        ({"questioned": np.zeros((3, 200, 400))}, "with the shape"),
        ({"questioned": np.full((200, 400), np.nan)}, "not finite"),
        ({"questioned": Image.new("L", (400, 200), 255)}, "is blank"),
        ({"references": []}, "from 1 to 50 references"),
        ({"references": None}, "either references or a signer"),
        ({"references": None, "signer": 4711}, "must be text"),
        ({"box": (0.5, 0.5, 0.1, 1)}, "LEFT,TOP"),
        ({"page": "two"}, "not a whole number"),
        ({"model": "nobody"}, "not an alias or version"),
    ],
)
def test_bad_input_raises_one_exception_that_names_the_cause(arguments, message):
    with pytest.raises(inkproof.BadInputError, match=message):
        inkproof.verify(**{"questioned": GENUINE, "references": REFERENCES} | arguments)


def test_a_signer_is_enrolled_verified_changed_and_erased(tmp_path):
    assert inkproof.enrol(" 4711", REFERENCES[:4]) == inkproof.Enrolment(
        id="4711", references=4, notes=[]
    )
    assert inkproof.add_references("4711", REFERENCES[4]).references == 5
    result = inkproof.verify(EXAMPLES / "forged.png", signer="4711", explain=True)
    assert (result.verdict, Image.open(io.BytesIO(result.explanation)).format) == ("forged", "PNG")
    assert [record.decision for record in inkproof.list_decisions("4711")] == [result.decision]
    assert inkproof.retire_reference("4711", 2).references == 4
    assert (tmp_path / "home/signers.db").stat().st_mode & 0o077 == 0
    inkproof.remove_signer("4711")
    assert inkproof.list_signers() == {}


def test_a_model_is_loaded_once_and_again_when_it_changes(model_store, tmp_path):
    def load_champion():
        return inkproof.load_model(workspace=model_store.workspace.root)

    assert load_champion() is load_champion()
    version = register_bundle(model_store, write_bundle(tmp_path / "first"))
    model_store.registry.set_alias("champion", version)
    assert (load_champion().name, load_champion() is load_champion()) == (
        "champion (version 1)",
        True,
    )
    before = inkproof.load_model(write_bundle(tmp_path / "bundle", cells=20))
    assert inkproof.load_model(tmp_path / "bundle") is before
    shutil.rmtree(tmp_path / "bundle")
    assert inkproof.load_model(write_bundle(tmp_path / "bundle", cells=40)) is not before


def test_evaluate_gives_the_commands_json(synthetic_data):
    result = inkproof.evaluate(synthetic_data, references=3, max_eer=0.01)
    options = "--references", 3, "--max-eer", 0.01, "--json"
    command = forking.run_inkproof("evaluate", synthetic_data, *options, status=None)
    assert result.model_dump(mode="json") == command.json
    assert command.status == (not result.passed)
    with pytest.raises(inkproof.BadInputError, match="references"):
        inkproof.evaluate(synthetic_data, references=0)


def render_page(writer, number, label="genuine"):
    return CONDITIONS["A4 page"](make_scan(writer, number, label), np.random.default_rng(number))


@pytest.mark.parametrize(
    "preprocessing",
    [PreprocessingConfig(), PreprocessingConfig(kind="grey")],
    ids=["strokes", "grey"],
)
@pytest.mark.parametrize(
    "file", [encode_image(make_scan()), render_page(1, 1)], ids=["crop", "page"]
)
def test_training_and_serving_see_the_same_image(tmp_path, preprocessing, file):
    store = ImageStore(BlobStore(str(tmp_path)))
    training_image = store.preprocess_image(store.ingest(file, Region()), preprocessing)
    assert np.array_equal(
        training_image, Document("", file).require_single_signature().render_image(preprocessing)
    )


def test_evaluating_and_verifying_give_a_page_the_same_score(tmp_path):
    files = {"genuine/1.png": (1, 1), "genuine/2.png": (1, 2), "forged/1.png": (1, 1, "forged")}
    for name, arguments in files.items():
        (file := tmp_path / "data/a" / name).parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(render_page(*arguments))
    inkproof.evaluate(tmp_path / "data", references=1, scores=tmp_path / "scores.csv")
    trials = pd.read_csv(tmp_path / "scores.csv").query("kind == 'genuine'")
    first, second = sorted((tmp_path / "data/a/genuine").iterdir())
    for path, score in trials[["path", "score"]].drop_duplicates().to_numpy():
        questioned = tmp_path / path
        verified = inkproof.verify(questioned, second if questioned == first else first)
        assert verified.log10_likelihood_ratio == pytest.approx(score, abs=2e-4)


def test_verifying_and_enrolling_import_nothing_heavy(tmp_path):
    code = (
        "import sys, inkproof\n"
        "inkproof.enrol('a', sys.argv[2:])\n"
        "print(inkproof.verify(sys.argv[1], signer='a').verdict, *sys.modules)"
    )
    stdout = subprocess.check_output(
        [sys.executable, "-c", code, GENUINE, *REFERENCES], cwd=tmp_path
    )
    verdict, *modules = stdout.decode().split()
    assert (verdict, {"torch", "zenml", "mlflow", "pandas"} & set(modules)) == ("genuine", set())


def test_no_module_has_a_top_level_posix_only_import():
    posix = {"fcntl", "grp", "pty", "pwd", "resource", "syslog", "termios", "tty"}
    for package in "inkproof", "pipelines", "sigmodels", "steps":
        for file in (EXAMPLES.parent / package).rglob("*.py"):
            imports = [node for node in ast.parse(file.read_bytes()).body if hasattr(node, "names")]
            names = {
                getattr(node, "module", alias.name) for node in imports for alias in node.names
            }
            assert not names & posix, file


def test_every_public_name_can_be_imported():
    assert all(getattr(inkproof, name).__name__ == name for name in inkproof.__all__)
