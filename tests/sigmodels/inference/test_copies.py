"""The copy detector, and the checks on references that use it."""

from dataclasses import replace
from itertools import combinations

import cv2
import numpy as np
import pandas as pd
import pytest

from benchmarks.conditions import CONDITIONS
from sigmodels.documents.document import Document
from sigmodels.documents.reading import read_grey
from sigmodels.documents.sample import SignatureSample
from sigmodels.evaluation.copy_trials import REPEAT, build_writer_trials, flag_trials
from sigmodels.evaluation.selection.promotion_checks import PromotionConfig, check_copy_detection
from sigmodels.imaging.skeleton import Skeleton
from sigmodels.inference.copies.detector import (
    CopyDetector,
    Duplicate,
    PairCache,
    find_best_match,
    load_starter_detector,
)
from sigmodels.inference.copies.fitting import fit_detector
from sigmodels.inference.copies.keypoint_matching import match_keypoints
from sigmodels.inference.copies.registration import Registration
from sigmodels.inference.copies.retrieval import compute_fingerprint, retrieve_top_k
from sigmodels.inference.starter import load_starter
from sigmodels.synthetic.edits import EDITS, apply_edit
from tests.support.signatures import make_sample, make_scan

MODEL = load_starter()
DETECTOR = load_starter_detector()
UNDETECTED_EDITS = {("printed and scanned", 1)}
"""The kinds and writers of the copies below that the starter's detector is known to miss."""
SIMPLE_MARKS = {
    "cross": [[(150, 100), (350, 300)], [(350, 100), (150, 300)]],
    "tick": [[(120, 200), (200, 300), (400, 80)]],
    "loop": [[(250 + 130 * np.cos(t), 200 + 80 * np.sin(t)) for t in np.linspace(0, 6.8, 40)]],
}


def make_references(writer):
    return [make_sample(writer, number) for number in range(1, 6)]


def make_copy(kind, writer, number=2, seed=0):
    scans = make_scan(writer, number), make_scan(writer, number + 1)
    rng = np.random.default_rng([writer, seed])
    return SignatureSample.from_crop(kind, apply_edit(kind, *scans, rng))


def is_copy(sample, candidates):
    return bool(DETECTOR.detect_copies(find_best_match(sample.skeleton, candidates).features))


def shift_thresholds(shift):
    tests = {
        kind: test.model_copy(update={"threshold": test.threshold + shift})
        for kind, test in DETECTOR.tests.items()
    }
    return CopyDetector(tests=tests)


def get_outcome(decision):
    return decision.verdict, *decision.reason_codes


@pytest.fixture(scope="module")
def trials():
    genuine = [[make_sample(writer, number) for number in range(1, 11)] for writer in range(1, 9)]
    tables = [build_writer_trials(str(i), samples, None) for i, samples in enumerate(genuine)]
    return pd.concat(tables, ignore_index=True)


@pytest.mark.parametrize("change", ["half size", "double size", "JPEG 60", "turned 15°", "PDF"])
def test_a_rescaled_or_recompressed_reference_is_a_copy(change):
    content = CONDITIONS[change](make_scan(1, 2), np.random.default_rng(0))
    decision = MODEL.verify(Document("", content).require_single_signature(), make_references(1))
    assert get_outcome(decision) == ("review", "copy_of_reference")
    assert make_sample(1, 2).name in decision.reasons[0]


@pytest.mark.parametrize("kind", EDITS)
def test_an_edited_reference_is_a_copy(kind):
    for writer in range(1, 5):
        if (kind, writer) not in UNDETECTED_EDITS:
            decision = MODEL.verify(make_copy(kind, writer), make_references(writer))
            assert get_outcome(decision) == ("review", "copy_of_reference"), writer


def test_new_signatures_of_very_consistent_writers_are_not_copies(trials):
    assert not flag_trials(trials, DETECTOR)[trials["kind"] == REPEAT].any()


def test_no_signature_is_a_copy_of_another_writers():
    pairs = combinations([make_sample(writer) for writer in range(1, 26)], 2)
    assert not any(is_copy(sample, [other]) for sample, other in pairs)


def test_duplicate_references_count_once():
    references = [make_sample(2, 2), *(make_copy("warped", 2, seed=seed) for seed in range(4))]
    unique, duplicates = DETECTOR.deduplicate(references)
    assert [sample.name for sample in unique] == [references[0].name]
    assert duplicates == [Duplicate("warped", references[0].name)] * 4
    decision = MODEL.verify(make_sample(2, 8), references)
    assert get_outcome(decision) == ("genuine", "match", *["duplicate_reference"] * 4)
    assert decision.references == 1


def test_a_fingerprint_retrieves_the_original_among_its_writers_signatures():
    fingerprints = [compute_fingerprint(make_sample(3, number).skeleton) for number in range(40)]
    top = {k: retrieve_top_k(make_copy(k, 3, 7).skeleton, fingerprints, 1)[0] for k in EDITS}
    assert top.pop("halves joined") in {7, 8}  # It is half of each.
    assert set(top.values()) == {7}


def test_parametric_fits_leave_the_registration_unchanged():
    pair = make_copy("sheared", 1).skeleton, make_sample(1, 2).skeleton
    registration = Registration(*pair, match_keypoints(*pair))
    before = registration.find_correspondences()
    affine = registration.fit_affine(np.arange(40), before.near)
    registration.fit_quadratic(before.near)
    assert affine.transformed.shape == (40,)
    np.testing.assert_array_equal(registration.find_correspondences(), before)


def test_a_pair_cache_registers_each_pair_once_and_changes_no_feature():
    skeleton = make_copy("warped", 1).skeleton
    references = make_references(1)
    cache = PairCache()
    first = find_best_match(skeleton, references, cache=cache)
    second = find_best_match(skeleton, references[:3], cache=cache)
    assert second.registration is first.registration
    assert np.array_equal(second.features, find_best_match(skeleton, references[:3]).features)


def test_joined_halves_of_real_references_are_copies(real_data):
    def is_detected(writer):
        paths = sorted(real_data.glob(f"cedar/full_org/original_{writer}_*.png"))[:5]
        samples = [SignatureSample.from_crop("", read_grey(path.read_bytes())) for path in paths]
        rng = np.random.default_rng(writer)
        joined = apply_edit("halves joined", samples[0].crop, samples[3].crop, rng)
        return is_copy(SignatureSample.from_crop("", joined), samples)

    assert sum(map(is_detected, range(2, 56, 2))) >= 24


def test_a_deserialized_skeleton_is_a_copy_of_its_signature():
    skeleton = Skeleton.from_bytes(make_sample(4, 1).skeleton.to_bytes())
    match = find_best_match(skeleton, [make_sample(4, 2), make_sample(4, 1)])
    assert match.original.name == make_sample(4, 1).name
    assert DETECTOR.detect_copies(match.features)


def test_the_starter_detector_is_the_fit_to_the_synthetic_trials():
    for kind, fitted in fit_detector().tests.items():
        assert fitted.weights == pytest.approx(DETECTOR.tests[kind].weights, abs=0.3)


@pytest.mark.parametrize("shift", [-12, 12])
def test_promotion_refuses_a_detector_that_is_clearly_worse(trials, shift):
    def is_promoted(detector):
        return check_copy_detection(trials, detector, DETECTOR, "it", PromotionConfig()).passed

    assert not is_promoted(shift_thresholds(shift))
    assert is_promoted(fit_detector(trials))


def test_references_of_two_writers_give_review_and_those_of_one_raise_no_flag():
    mixed = [make_sample(writer, number) for writer in (1, 6) for number in (1, 2, 3)]
    decision = MODEL.verify(make_sample(6, 7), mixed)
    assert get_outcome(decision) == ("review", "references_of_two_writers")
    for writer in range(1, 9):
        assert not MODEL.prepare_references(make_references(writer)).flags


def test_a_match_to_only_an_outlier_reference_gives_review():
    # The copy detector flags this case too, so it is disabled to test the outlier rule alone.
    bundle = MODEL.bundle.model_copy(update={"copy_detector": shift_thresholds(100)})
    mixed = [make_sample(1, 1), make_sample(1, 2), make_sample(6, 1)]
    decision = replace(MODEL, bundle=bundle).verify(make_sample(6, 7), mixed)
    assert get_outcome(decision) == ("review", "matches_outlier_reference")


def test_five_references_outweigh_one_outlier():
    mixed = [*make_references(1), make_sample(6, 1)]
    assert get_outcome(MODEL.verify(make_sample(6, 7), mixed)) == ("forged", "mismatch")
    assert get_outcome(MODEL.verify(make_sample(1, 7), mixed)) == ("genuine", "match")


@pytest.mark.parametrize("mark", SIMPLE_MARKS)
def test_a_simple_mark_gives_review(mark):
    def draw_mark(seed):
        rng = np.random.default_rng(seed)
        lines = [
            (np.array(line) @ (np.eye(2) + rng.normal(0, 0.06, (2, 2)))).astype(np.int32)
            for line in SIMPLE_MARKS[mark]
        ]
        image = cv2.polylines(np.full((400, 500), 250, np.uint8), lines, False, 30, 3, cv2.LINE_AA)
        return SignatureSample.from_crop(mark, image)

    decision = MODEL.verify(draw_mark(9), [draw_mark(seed) for seed in range(3)])
    assert decision.verdict == "review"
    assert "references_too_simple" in decision.reason_codes


def test_no_two_real_signatures_are_copies(real_data):
    for writer in range(1, 56, 6):
        paths = [real_data / f"cedar/full_org/original_{writer}_{n}.png" for n in range(1, 7)]
        samples = [Document.from_path(path).require_single_signature() for path in paths]
        assert not any(is_copy(sample, [other]) for sample, other in combinations(samples, 2))
        assert not any(sample.skeleton.is_simple() for sample in samples)
