"""The decision policy, on assessments with given ratios and flags."""

import math
from dataclasses import replace
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sigmodels.documents.sample import SignatureSample
from sigmodels.inference.decision import Assessment
from sigmodels.inference.decision_rule import Thresholds
from sigmodels.inference.policy import decide_document
from sigmodels.inference.reasons import Flag, ReasonCode
from sigmodels.inference.starter import load_starter_bundle

RULE = load_starter_bundle().rule.model_copy(
    update={"thresholds": (Thresholds(references=1, accept=1, reject=-1),)}
)
PARAMETERS = dict.fromkeys(
    ["decision", "reference", "original", "location", "first", "second"], "x"
)
HISTORY_CODES = ["previously_found_forged", "second_presentment", "copy_of_earlier_decision"]
SEVERITY = {"genuine": 0, "review": 1, "forged": 2}


def make_flag(code):
    return Flag(ReasonCode(code), PARAMETERS)


def make_assessment(ratio, *codes, similarity="attempt"):
    sample = SignatureSample("", crop=None, strokes=None)
    return Assessment(sample, ratio, ratio, similarity, tuple(map(make_flag, codes)), None)


def run_policy(*assessments, flags=()):
    pages = [
        replace(assessment, sample=replace(assessment.sample, page=page))
        for page, assessment in enumerate(assessments, 1)
    ]
    return decide_document(pages, 5, list(map(make_flag, flags)), RULE)


def get_outcome(result):
    return result.decision.verdict, *result.decision.reason_codes


@pytest.mark.parametrize(
    ("ratio", "expected"),
    [
        (1.01, ("genuine", "match")),
        (1, ("review", "inconclusive")),
        (-1, ("review", "inconclusive")),
        (-1.01, ("forged", "mismatch")),
        (math.nan, ("review", "no_score")),
        (math.inf, ("review", "no_score")),
    ],
)
def test_ratio_decides_without_flags(ratio, expected):
    result = run_policy(make_assessment(ratio))
    assert (get_outcome(result), result.by_evidence) == (expected, True)


def test_missing_threshold_gives_review():
    thresholds = (Thresholds(references=1, accept=None, reject=-1),)
    rule = RULE.model_copy(update={"thresholds": thresholds})
    result = decide_document([make_assessment(9)], 1, [], rule)
    assert get_outcome(result) == ("review", "no_threshold")
    assert result.decision.reasons == (
        "These strokes are at least 2,000 times as likely if the signature is genuine than if it "
        "is forged. The model was tuned on too few signatures to accept any on 1 reference.",
    )


@pytest.mark.parametrize(
    "code",
    [
        "copy_of_reference",
        "cut_off",
        "occluded",
        "references_of_two_writers",
        "occluded_reference",
        "references_too_simple",
    ],
)
@pytest.mark.parametrize("ratio", [3, 0, -3])
def test_flag_forces_review(code, ratio):
    result = run_policy(make_assessment(ratio, code))
    assert (get_outcome(result), result.by_evidence) == (("review", code), False)


@pytest.mark.parametrize(
    "code",
    [
        "second_presentment",
        "copy_of_earlier_decision",
        "copy_within_document",
        "disputed_reference",
    ],
)
def test_flag_blocks_acceptance_and_keeps_rejection(code):
    assert get_outcome(run_policy(make_assessment(3, code))) == ("review", code)
    assert get_outcome(run_policy(make_assessment(-3, code))) == ("forged", "mismatch", code)


@pytest.mark.parametrize(
    ("code", "blocked_ratio", "other_outcome"),
    [
        ("crossed_by_print", -3, ("genuine", "match")),
        ("low_confidence", -3, ("genuine", "match")),
        ("matches_outlier_reference", 3, ("forged", "mismatch")),
    ],
)
def test_one_sided_flag_is_reported_only_if_it_blocks(code, blocked_ratio, other_outcome):
    assert get_outcome(run_policy(make_assessment(blocked_ratio, code))) == ("review", code)
    assert get_outcome(run_policy(make_assessment(-blocked_ratio, code))) == other_outcome


def test_note_does_not_change_the_verdict():
    result = run_policy(make_assessment(3), flags=["duplicate_reference"])
    assert get_outcome(result) == ("genuine", "match", "duplicate_reference")


def test_known_forgery_overrides_other_flags_and_signatures():
    forgery = make_assessment(3, "cut_off", "previously_found_forged", similarity="impostor")
    result = run_policy(make_assessment(-3), forgery)
    assert get_outcome(result) == (
        "forged",
        "previously_found_forged",
        "cut_off",
        "multiple_signatures",
    )
    assert result.deciding_index == 1


def test_document_without_signature_goes_to_review():
    result = run_policy()
    assert get_outcome(result) == ("review", "no_signature")
    assert (result.deciding_index, result.decision.log10_likelihood_ratio) == (None, None)
    repeated = run_policy(flags=["previously_found_forged"])
    assert get_outcome(repeated) == ("forged", "previously_found_forged", "no_signature")


def test_worst_attempt_decides_and_other_people_are_not_judged():
    witness = make_assessment(-9, similarity="impostor")
    result = run_policy(make_assessment(3), make_assessment(-2), witness)
    assert get_outcome(result) == ("forged", "mismatch", "multiple_signatures")
    assert (result.verdicts, result.deciding_index) == (("genuine", "forged", None), 1)
    assert run_policy(make_assessment(3), witness).verdicts == ("genuine", None)


def test_doubtful_signature_is_the_cause_of_the_review():
    result = run_policy(make_assessment(3), make_assessment(-2, similarity="unsure"))
    assert get_outcome(result) == ("review", "doubtful_signature", "multiple_signatures")
    assert (result.verdicts, result.deciding.sample.page) == (("genuine", "review"), 2)
    assert result.decision.log10_likelihood_ratio == -2


def test_copied_signature_of_another_person_gives_review_and_not_forged():
    witness = make_assessment(-9, "copy_of_earlier_decision", similarity="impostor")
    result = run_policy(make_assessment(3), witness)
    assert get_outcome(result)[:2] == ("review", "copy_of_earlier_decision")


def test_document_with_no_similar_signature_goes_to_review():
    result = run_policy(*(make_assessment(ratio, similarity="impostor") for ratio in (-9, -5)))
    assert get_outcome(result) == ("review", "no_similar_signature")
    assert result.verdicts == (None, "review")


def test_copies_and_incomplete_signatures_are_not_trainable():
    assessments = [
        make_assessment(3),
        make_assessment(3, "crossed_by_print"),
        make_assessment(-3, "crossed_by_print"),
        make_assessment(-3, "copy_of_earlier_decision"),
    ]
    assert list(map(run_policy(*assessments).is_trainable, range(4))) == [True, True, False, False]


@given(
    st.lists(
        st.tuples(
            st.floats(-4, 4),
            st.sampled_from(["attempt", "unsure", "impostor"]),
            st.lists(st.sampled_from(["cut_off", "low_confidence", "copy_of_reference"])),
            st.lists(st.sampled_from(HISTORY_CODES)),
        ),
        max_size=4,
    ),
    st.lists(st.sampled_from([*HISTORY_CODES, "disputed_reference"])),
)
def test_history_never_makes_a_verdict_more_lenient(signatures, document_codes):
    first = run_policy(*(make_assessment(r, *codes, similarity=s) for r, s, codes, _ in signatures))
    later = run_policy(
        *(
            make_assessment(r, *codes, *history, similarity=s)
            for r, s, codes, history in signatures
        ),
        flags=document_codes,
    )
    assert SEVERITY[later.decision.verdict] >= SEVERITY[first.decision.verdict]
    assert len(later.decision.reasons) == len(later.decision.reason_codes) > 0


def test_manual_lists_exactly_the_reason_codes():
    page = Path(__file__).parents[3] / "docs" / "reason-codes.md"
    rows = [line.split("`")[1] for line in page.read_text().splitlines() if line.startswith("| `")]
    assert set(ReasonCode) == {row for row in rows if not row.startswith("policy.")}
