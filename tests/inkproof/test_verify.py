"""`verify`, `signers` and `evaluate`, from the command line."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from sigmodels.evaluation.metrics.curves import compute_eer
from sigmodels.host import get_current_user
from sigmodels.inference.starter import load_starter_bundle
from tests.support import forking
from tests.support.serving import EXAMPLES, REFERENCES
from tests.support.signatures import encode_image, make_scan

REFERENCE_OPTIONS = [part for file in REFERENCES for part in ("--reference", file)]


@pytest.fixture
def run_json(tmp_path):
    def run_command(*arguments, status=0):
        return forking.run_inkproof(
            *arguments, "--workspace", tmp_path / "home", "--json", status=status
        ).json

    return run_command


@pytest.mark.parametrize(
    ("file", "status", "verdict", "code"),
    [
        ("genuine.png", 0, "genuine", "match"),
        ("forged.png", 1, "forged", "mismatch"),
        ("reference-1.png", 3, "review", "copy_of_reference"),
    ],
)
def test_the_starter_verifies_the_examples_before_any_training(
    run_json, tmp_path, file, status, verdict, code
):
    explanation = tmp_path / "explanation.png"
    result = run_json(
        "verify", EXAMPLES / file, *REFERENCE_OPTIONS, "--explain", explanation, status=status
    )
    assert result.keys() >= {"verdict", "log10_likelihood_ratio", "references", "reasons", "model"}
    assert (result["page"], len(result["box"]), result["decision"]) == (1, 4, None)
    assert (result["verdict"], result["model"], result["references"]) == (verdict, "starter", 5)
    assert result["reason_codes"][0] == code
    assert Image.open(explanation).format == "PNG"


def test_a_blank_page_gets_an_error_and_no_verdict(run_json, tmp_path):
    (blank := tmp_path / "blank.png").write_bytes(encode_image(np.full((200, 400), 250, np.uint8)))
    assert run_json("verify", blank, *REFERENCE_OPTIONS, status=2) == {
        "error": f"{blank} cannot be used: no signature found. It is blank: nothing on it stands "
        "out from the paper."
    }


def test_an_explanation_never_overwrites_an_input(run_json, tmp_path):
    file = shutil.copy(EXAMPLES / "genuine.png", tmp_path)
    run_json("verify", file, *REFERENCE_OPTIONS, "--explain", file, status=2)
    assert Path(file).read_bytes() == (EXAMPLES / "genuine.png").read_bytes()


def test_a_signer_is_enrolled_verified_changed_and_erased(run_json, tmp_path):
    signer = "Ó Briain/007 [b]"
    questioned = EXAMPLES / "genuine.png"
    (impostor := tmp_path / "impostor.png").write_bytes(encode_image(make_scan(40)))
    assert run_json("signers", "enrol", signer, *REFERENCES, REFERENCES[0])["references"] == 5
    assert run_json("verify", questioned, "--signer", signer) | {"decision": None} == run_json(
        "verify", questioned, *REFERENCE_OPTIONS
    )
    assert "fits none" in run_json("signers", "add", signer, impostor, status=2)["error"]
    assert run_json("signers", "add", signer, impostor, "--confirm")["references"] == 6
    assert run_json("signers", "retire", signer, "6")["references"] == 5
    assert run_json("signers", "list") == {"signers": [{"id": signer, "references": 5}]}
    run_json("signers", "remove", signer)
    erasure, retirement, *_ = run_json("signers", "history")["changes"]
    assert (erasure["action"], retirement["action"]) == ("erased", "retired")
    assert (erasure["signer"], get_current_user() in erasure["actor"]) == (None, True)
    assert (
        "Nobody is enrolled"
        in run_json("verify", questioned, "--signer", signer, status=2)["error"]
    )


def test_bulk_enrolment_continues_after_a_bad_signer(run_json, tmp_path):
    rows = ["broken;missing.png", *(f"007;{file}" for file in REFERENCES[:2])]
    (roster := tmp_path / "roster.csv").write_text("\n".join(["Signer;Path", *rows]))
    result = run_json("signers", "enrol", "--csv", roster, status=2)
    assert result["enrolled"] == ["007"]
    assert "missing.png does not exist" in result["refused"]["broken"]


def test_evaluate_reports_the_eer_of_the_scores_that_it_writes(run_json, synthetic_data, tmp_path):
    data = shutil.copytree(synthetic_data, tmp_path / "=people")
    file = tmp_path / "scores.csv"
    result = run_json(
        "evaluate", data, "--references", 1, "--scores", file, "--max-eer", 0, status=1
    )
    scores = pd.read_csv(file)
    assert list(scores) == [
        "writer",
        "path",
        "kind",
        "score",
        "uncapped_score",
        "verdict",
        "reason_codes",
        "reference_paths",
    ]
    bounds = load_starter_bundle().rule.calibration.ratio_bounds
    assert scores["score"].tolist() == pytest.approx(
        scores["uncapped_score"].clip(*bounds).tolist()
    )
    assert scores["uncapped_score"].min() < bounds[0]
    assert scores["path"].str.startswith("'=people/writer-").all()
    genuine, skilled = (scores["score"][scores["kind"] == kind] for kind in ("genuine", "skilled"))
    assert result["skilled"]["eer_percent"] == pytest.approx(100 * compute_eer(genuine, skilled))
    assert (result["writers"], result["references"]) == (15, 1)
    rates = {
        "eer_interval_percent",
        "false_accept_percent",
        "false_reject_percent",
        "review_percent",
    }
    assert rates <= result["random"].keys()


def test_evaluate_checks_the_false_accept_and_review_limits(run_json, synthetic_data):
    limits = "--references", 1, "--max-false-accept", 5, "--max-review", 5
    result = run_json("evaluate", synthetic_data, *limits, status=1)
    checks = {check["name"]: check["passed"] for check in result["checks"]}
    assert checks == {"max-false-accept": False, "max-review": True}
    assert f"{result['skilled']['false_accept_percent']:.2f}%" in result["checks"][0]["finding"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["verify", "a.png", "--signer", "a", "--signer=b"], "--signer is given twice"),
        (["verify", "a.png", "--box", "0,0,1,1", "--box", "0,0,.5,1"], "--box is given twice"),
        (["signers", "add", "a", "a.png", "--page", 1, "--page", 2], "--page is given twice"),
        (["evaluate", ".", "--max-review", "nan"], "--max-review takes a number"),
        (["prune", "--writer", "a", "--keep", 1], "takes no --keep"),
        (["models", "promote", 1, "--force", "--reason", "x", "--judge-on", "."], "--judge-on"),
    ],
)
def test_an_option_that_would_be_ignored_is_rejected_by_name(run_json, arguments, message):
    assert message in run_json(*arguments, status=2)["error"]


def test_a_shorter_retention_deletes_crops_only_with_confirm(run_json):
    run_json("signers", "enrol", "ada", *REFERENCES)
    decision = run_json("verify", EXAMPLES / "genuine.png", "--signer", "ada")["decision"]
    assert "deletes 1" in run_json("reviews", "settings", "--keep-days", 0, status=2)["error"]
    assert run_json("decisions", "show", decision)["signature"]
    assert run_json("reviews", "settings", "--keep-days", 0, "--confirm")["keep_days"] == 0
    assert run_json("decisions", "show", decision)["signature"] is None


def test_a_finding_applies_to_the_chosen_signature(run_json, tmp_path):
    run_json("signers", "enrol", "ada", *REFERENCES)
    first, second = (Image.open(EXAMPLES / name) for name in ("genuine.png", "forged.png"))
    first.save(file := tmp_path / "pages.tif", save_all=True, append_images=[second])
    decision = run_json("verify", file, "--signer", "ada", status=1)["decision"]
    result = run_json("reviews", "resolve", decision, "genuine", "--signature", 2)
    outcomes = [(signature["page"], signature["outcome"]) for signature in result["signatures"]]
    assert outcomes == [(2, None), (1, "genuine")]


def test_a_signers_blank_item_is_recorded_for_review(run_json, tmp_path):
    run_json("signers", "enrol", "ada", *REFERENCES)
    Image.new("L", (400, 200), 250).save(blank := tmp_path / "blank.png")
    options = "--signer", "ada", "--explain", tmp_path / "explanation.png"
    result = run_json("verify", blank, *options, status=3)
    assert (result["reason_codes"], result["signatures"]) == (["no_signature"], [])
    (review,) = run_json("reviews", "list")["reviews"]
    assert review["decision"] == result["decision"]
