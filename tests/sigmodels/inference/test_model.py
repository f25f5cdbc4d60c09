import io
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

from sigmodels.documents.document import Document
from sigmodels.inference import imagenet
from sigmodels.inference.matcher import MatcherRuntime
from sigmodels.inference.onnx_encoder import OnnxEncoder, build_encoder_graph
from sigmodels.inference.references import PreparedReferences
from sigmodels.inference.similarity import estimate_distances
from sigmodels.inference.starter import load_starter, load_whitening
from sigmodels.reports.explanation import MISMATCH_COLOUR, render_panels
from tests.support.signatures import encode_image, make_sample, make_scan

REFERENCES = [make_sample(1, number) for number in range(1, 6)]


@pytest.fixture(scope="module")
def model():
    return load_starter()


def compute_score(model, questioned, references=REFERENCES):
    return model.assess_signatures([questioned], model.prepare_references(references))[0].score


def read_sample(image):
    return Document("image", encode_image(image)).require_single_signature()


def get_outcome(decision):
    return decision.verdict, *decision.reason_codes


def make_page(scan, left):
    """Paste a signature onto a blank page."""
    page = Image.new("L", (1654, 2339), int(np.median(scan)))
    page.paste(Image.fromarray(scan), (left, 1700))
    return page


def verify_pages(model, *pages):
    content = encode_image(pages[0], "TIFF", save_all=True, append_images=pages[1:])
    return model.verify_files(content, [encode_image(make_scan(1, n)) for n in range(1, 6)])


@pytest.mark.parametrize("turns", [1, 2, 3])
def test_quarter_turns_do_not_change_the_score(model, turns):
    upright = make_sample(1, 6)
    rotated = read_sample(np.rot90(make_scan(1, 6), turns))
    assert compute_score(model, rotated) == pytest.approx(compute_score(model, upright), abs=0.08)
    with_rotated, with_upright = (
        compute_score(model, REFERENCES[0], [sample, *REFERENCES[1:]])
        for sample in (rotated, upright)
    )
    assert with_rotated == pytest.approx(with_upright, abs=0.08)


@pytest.mark.parametrize("degrees", [-20, 35])
@pytest.mark.parametrize("label", ["genuine", "forged"])
def test_rotation_does_not_change_the_verdict(model, degrees, label):
    scan = make_scan(1, 6, label)
    paper = int(np.median(scan))
    rotated = Image.fromarray(scan).rotate(degrees, Image.BICUBIC, expand=True, fillcolor=paper)
    assert model.verify(read_sample(rotated), REFERENCES).verdict == label


def test_duplicate_references_add_no_evidence(model):
    single, repeated = (model.verify(make_sample(1, 6), REFERENCES[:2] * n) for n in (1, 3))
    assert repeated.references == 2
    assert repeated.log10_likelihood_ratio == single.log10_likelihood_ratio
    assert repeated.reason_codes == single.reason_codes + ("duplicate_reference",) * 4


def test_copy_of_a_retired_reference_goes_to_review(model):
    decision = model.verify(make_sample(1, 6), REFERENCES, retired=[make_sample(1, 6)])
    assert get_outcome(decision) == ("review", "copy_of_reference")


def test_signature_pasted_onto_another_page_goes_to_review(model):
    first = make_page(make_scan(1, 6), 200)
    signed_again = verify_pages(model, first, make_page(make_scan(1, 7), 700))
    assert get_outcome(signed_again) == ("genuine", "match", "multiple_signatures")
    original = Image.fromarray(make_scan(1, 6))
    shrunk = original.resize((original.width * 9 // 10, original.height * 9 // 10), Image.LANCZOS)
    pasted = verify_pages(model, first, make_page(np.asarray(shrunk), 700))
    assert get_outcome(pasted) == ("review", "copy_within_document", "multiple_signatures")


def test_repeated_signature_of_another_person_is_ignored(model):
    samples = [make_sample(1, 6), make_sample(2), make_sample(2)]
    result = model.verify_samples(samples, model.prepare_references(REFERENCES))
    assert result.verdicts == ("genuine", None, None)


def test_bundle_policy_sets_the_thresholds_of_the_checks(model):
    sample = replace(make_sample(1, 6), occlusion_ratio=0.1)
    assert get_outcome(model.verify(sample, REFERENCES)) == ("genuine", "match")
    policy = model.bundle.policy.model_copy(update={"max_occlusion_ratio": 0.05})
    bundle = model.bundle.model_copy(update={"format_version": 3, "policy": policy})
    strict = replace(model, bundle=bundle)
    assert get_outcome(strict.verify(sample, REFERENCES)) == ("review", "occluded")


def test_stored_references_keep_their_flags_and_outliers(model):
    prepared = model.prepare_references([*REFERENCES, REFERENCES[0], make_sample(2)])
    restored = PreparedReferences.from_bytes(prepared.to_bytes())
    assert (restored.flags, restored.outliers) == (prepared.flags, {5: make_sample(2).name})
    decisions = [
        model.verify_samples([make_sample(1, 6)], p).decision for p in (prepared, restored)
    ]
    assert decisions[0] == decisions[1]


def test_references_are_clustered_when_ratios_are_extreme(model):
    writers = np.array([0, 0, 0, 1, 1])
    distances = estimate_distances(np.where(writers[:, None] == writers, 30.0, -30.0))
    (flag,), _ = model.checker.check_reference_distances("abcde", distances)
    assert flag == ("references_of_two_writers", {"first": "a, b, c", "second": "d, e"})


def test_nan_score_goes_to_review(model):
    weights = {
        name: np.full_like(array, np.nan, np.float32)
        for name, array in imagenet.load_encoder_weights().items()
    }
    encoder = OnnxEncoder(build_encoder_graph(weights))
    broken = replace(
        model, verifier=MatcherRuntime(encoder, load_whitening(), model.bundle.matching)
    )
    decision = broken.verify(make_sample(1, 6), REFERENCES)
    assert (get_outcome(decision), decision.log10_likelihood_ratio) == (
        ("review", "no_score"),
        None,
    )


def test_only_another_writers_reference_is_an_outlier(model):
    outliers = model.find_outlier_references([*REFERENCES, make_sample(2)], [])
    assert [sample.name for sample in outliers] == [make_sample(2).name]


def test_explanation_marks_more_pixels_of_an_impostor_than_of_the_writer(model):
    def count_marked_pixels(sample):
        (assessment,) = model.assess_signatures([sample], model.prepare_references(REFERENCES))
        document = Document("", encode_image(sample.crop))
        panel, *_ = render_panels(model, document, assessment, REFERENCES).values()
        pixels = np.asarray(Image.open(io.BytesIO(panel)))
        return (np.abs(pixels - MISMATCH_COLOUR).max(axis=2) < 60).sum()

    assert count_marked_pixels(make_sample(2)) > 5 * count_marked_pixels(make_sample(1, 6)) + 100
