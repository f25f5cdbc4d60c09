"""`evaluate` measures the verdict that `verify` serves."""

from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd
import pytest
from PIL import Image, ImageDraw, ImageFont

import inkproof
from sigmodels.documents.document import Document
from sigmodels.inference.decision_rule import Thresholds
from sigmodels.inference.features import FeatureStore
from sigmodels.inference.matcher import MatcherRuntime
from sigmodels.inference.starter import load_imagenet_encoder, load_starter, load_whitening
from sigmodels.seeds import create_rng
from sigmodels.synthetic.edits import apply_edit
from tests.support.signatures import make_scan


def print_caption(scan):
    image = Image.fromarray(np.pad(scan, 150, constant_values=np.median(scan)))
    for offset in -25, 25:
        position = 160, image.height // 2 + offset
        ImageDraw.Draw(image).text(position, "PAID IN FULL 2041", 20, ImageFont.load_default(48))
    return np.asarray(image)


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    """Two writers whose files include a copy, a cut-off signature and two that are mislabelled."""
    directory = tmp_path_factory.mktemp("flagged")
    copy = apply_edit("trimmed", make_scan(1, 1), make_scan(1, 1), create_rng("copy"))
    scans = {
        "a/genuine": [make_scan(1, 1), make_scan(1, 2), make_scan(1, 3), copy, make_scan(3, 1)],
        "a/forged": [make_scan(1, 7)[:, :-150], print_caption(make_scan(1, 1, "forged"))],
        "b/genuine": [make_scan(writer, n) for writer in (2, 4) for n in (1, 2, 3)],
        "b/forged": [make_scan(2, 1, "forged")],
    }
    for name, images in scans.items():
        (directory / name).mkdir(parents=True)
        for number, scan in enumerate(images):
            Image.fromarray(scan).save(directory / name / f"{number}.png")
    return directory


@pytest.mark.parametrize(
    ("reference_count", "expected_codes"),
    [
        (2, {"copy_of_reference", "cut_off", "crossed_by_print", "matches_outlier_reference"}),
        (4, {"duplicate_reference", "references_of_two_writers"}),
    ],
)
def test_evaluate_and_verify_agree_on_every_trial(data, tmp_path, reference_count, expected_codes):
    starter = load_starter()
    thresholds = (Thresholds(references=1, accept=0.5, reject=-0.5),)
    rule = starter.bundle.rule.model_copy(update={"thresholds": thresholds})
    bundle = starter.bundle.model_copy(update={"rule": rule})
    # The store only saves encoding each image again for each verification.
    matcher = MatcherRuntime(
        load_imagenet_encoder(), load_whitening(), bundle.matching, FeatureStore()
    )
    model = replace(starter, bundle=bundle, verifier=matcher)
    client = inkproof.Client(tmp_path)
    result = client.evaluate(
        data, references=reference_count, model=model, scores=tmp_path / "s.csv"
    )
    trials = pd.read_csv(tmp_path / "s.csv")

    @cache
    def read_sample(path):
        return Document.from_path(data.parent / path).require_single_signature()

    @cache
    def prepare_references(paths):
        return model.prepare_references(list(map(read_sample, paths.split("|"))))

    for trial in trials.drop_duplicates(["path", "reference_paths"]).itertuples():
        references = prepare_references(trial.reference_paths)
        decision = model.verify_samples([read_sample(trial.path)], references).decision
        assert trial.verdict == decision.verdict
        assert trial.reason_codes.split() == list(dict.fromkeys(decision.reason_codes))
        assert trial.score == pytest.approx(decision.log10_likelihood_ratio, abs=0.01)
    for trial in trials.drop_duplicates("reason_codes").itertuples():
        paths = [data.parent / path for path in trial.reference_paths.split("|")]
        assert client.verify(data.parent / trial.path, paths, model=model).verdict == trial.verdict

    assert {"match", "mismatch", *expected_codes} <= set(" ".join(trials["reason_codes"]).split())
    percentages = 100 * pd.crosstab(trials["kind"], trials["verdict"], normalize="index")
    assert result.skilled.review_percent == pytest.approx(percentages["review"]["genuine"])
    assert result.skilled.false_reject_percent == pytest.approx(percentages["forged"]["genuine"])
    assert result.skilled.false_accept_percent == pytest.approx(percentages["genuine"]["skilled"])
    assert result.random.forgery_review_percent == pytest.approx(percentages["review"]["random"])
