"""The decision policy: the only code that turns likelihood ratios and flags into a verdict."""

import math
from collections.abc import Collection, Sequence

from sigmodels.inference.decision import Assessment, Decision, DocumentDecision
from sigmodels.inference.decision_rule import DecisionRule, Verdict
from sigmodels.inference.reasons import Flag, ReasonCode, render_reason

_FORCES_REVIEW = frozenset(
    {
        ReasonCode.NO_SIGNATURE,
        ReasonCode.COPY_OF_REFERENCE,
        ReasonCode.NO_SIMILAR_SIGNATURE,
        ReasonCode.DOUBTFUL_SIGNATURE,
        ReasonCode.CUT_OFF,
        ReasonCode.OCCLUDED,
        ReasonCode.REFERENCES_OF_TWO_WRITERS,
        ReasonCode.OCCLUDED_REFERENCE,
        ReasonCode.COMPOSITE_REFERENCE,
        ReasonCode.MEDIUM_MISMATCH,
        ReasonCode.REFERENCES_TOO_SIMPLE,
    }
)
_REPLAY_CODES = frozenset(
    {
        ReasonCode.SECOND_PRESENTMENT,
        ReasonCode.COPY_OF_EARLIER_DECISION,
        ReasonCode.COPY_WITHIN_DOCUMENT,
    }
)
"""These leave `forged` as it is, so that presenting a forgery again never improves its verdict."""
_UNCERTAIN_INK_CODES = frozenset(
    {ReasonCode.CROSSED_BY_PRINT, ReasonCode.LOW_CONFIDENCE, ReasonCode.ADJACENT_HANDWRITING}
)
"""The ink may not be the whole signature, which explains a mismatch but not a match."""
_BLOCKING_CODES: dict[Verdict, frozenset[ReasonCode]] = {
    "genuine": _FORCES_REVIEW
    | _REPLAY_CODES
    | {ReasonCode.DISPUTED_REFERENCE, ReasonCode.MATCHES_OUTLIER_REFERENCE},
    "review": _FORCES_REVIEW | _REPLAY_CODES,
    "forged": _FORCES_REVIEW | _UNCERTAIN_INK_CODES,
}
"""The codes that send a signature to review, by the verdict of its likelihood ratio."""
_REPORTED_ONLY_IF_BLOCKING = _UNCERTAIN_INK_CODES | {ReasonCode.MATCHES_OUTLIER_REFERENCE}
_SUSPICIOUS_CODES = _REPLAY_CODES | {ReasonCode.COPY_OF_REFERENCE, ReasonCode.OCCLUDED}
"""With one of these, a signature that is unlike the references still blocks acceptance."""
_UNTRAINABLE_CODES = (
    _SUSPICIOUS_CODES
    | _UNCERTAIN_INK_CODES
    | {ReasonCode.PREVIOUSLY_FOUND_FORGED, ReasonCode.CUT_OFF}
)
_VERDICTS_BY_SEVERITY = "forged", "review", "genuine"


def decide_signature(
    log10_ratio: float, reference_count: int, codes: Collection[ReasonCode], rule: DecisionRule
) -> Verdict:
    """Return the verdict on one signature, which is also that of a document with no other."""
    if ReasonCode.PREVIOUSLY_FOUND_FORGED in codes:
        return "forged"
    verdict = rule.classify_ratio(log10_ratio, reference_count)
    return verdict if _BLOCKING_CODES[verdict].isdisjoint(codes) else "review"


def decide_document(
    assessments: Sequence[Assessment],
    reference_count: int,
    flags: Sequence[Flag],
    rule: DecisionRule,
) -> DocumentDecision:
    """Decide on a document. This function is pure.

    The verdict is the worst one among the signatures that resemble the references. The others
    are taken for other people's, unless they are doubtful, in which case they block acceptance.

    Args:
        assessments: The ratio and the flags of each signature. There may be none.
        reference_count: The number of references that the ratios were computed with.
        flags: Flags on the references or on the whole file. They apply to every signature.
        rule: The bundle's calibration and thresholds.

    Returns:
        The decision, each signature's own verdict, and the signature that caused the decision.
    """

    def build_decision_at(index: int, *extra_flags: Flag) -> Decision:
        assessment = assessments[index]
        all_flags = [*assessment.flags, *flags, *extra_flags]
        return _build_decision(assessment.log10_ratio, reference_count, all_flags, rule)

    def is_attempt(assessment: Assessment) -> bool:
        return (
            len(assessments) == 1
            or assessment.similarity == "attempt"
            or rule.classify_ratio(assessment.log10_ratio, reference_count) == "genuine"
            or _has_code(assessment, {ReasonCode.PREVIOUSLY_FOUND_FORGED})
        )

    def rank_attempt(index: int) -> tuple[int, bool, float]:
        severity = _VERDICTS_BY_SEVERITY.index(decisions[index].verdict)
        is_known_forgery = _has_code(assessments[index], {ReasonCode.PREVIOUSLY_FOUND_FORGED})
        return severity, not is_known_forgery, assessments[index].score

    def rank_doubtful(index: int) -> tuple[bool, float]:
        return _has_code(assessments[index], _SUSPICIOUS_CODES), assessments[index].score

    if not assessments:
        unsigned_flags = [Flag(ReasonCode.NO_SIGNATURE), *flags]
        decision = _build_decision(math.nan, reference_count, unsigned_flags, rule)
        return DocumentDecision(decision, (), (), None)

    indices = range(len(assessments))
    decisions = [build_decision_at(index) for index in indices]
    attempts = [index for index in indices if is_attempt(assessments[index])]
    doubtful = [
        index
        for index, assessment in enumerate(assessments)
        if index not in attempts
        and (assessment.similarity == "unsure" or _has_code(assessment, _SUSPICIOUS_CODES))
    ]
    document_flags = []
    if attempts:
        deciding_index = min(attempts, key=rank_attempt)
        if doubtful and decisions[deciding_index].verdict == "genuine":
            locations = {"accepted": assessments[deciding_index].sample.location}
            deciding_index = max(doubtful, key=rank_doubtful)
            locations["doubtful"] = assessments[deciding_index].sample.location
            document_flags.append(Flag(ReasonCode.DOUBTFUL_SIGNATURE, locations))
        if len(assessments) > 1:
            parameters = {
                "count": len(assessments),
                "similar_count": len(attempts),
                "location": assessments[deciding_index].sample.location,
            }
            document_flags.append(Flag(ReasonCode.MULTIPLE_SIGNATURES, parameters))
    else:
        deciding_index = max(indices, key=rank_doubtful)
        document_flags.append(Flag(ReasonCode.NO_SIMILAR_SIGNATURE, {"count": len(assessments)}))

    decisions[deciding_index] = build_decision_at(deciding_index, *document_flags)
    verdicts: dict[int, Verdict] = dict.fromkeys(doubtful, "review")
    verdicts |= {index: decisions[index].verdict for index in [*attempts, deciding_index]}
    return DocumentDecision(
        decisions[deciding_index],
        tuple(assessments),
        tuple(verdicts.get(index) for index in indices),
        deciding_index,
        frozenset(
            index
            for index in verdicts
            if _UNTRAINABLE_CODES.isdisjoint(decisions[index].reason_codes)
        ),
    )


def select_reasons(
    log10_ratio: float, reference_count: int, flags: Sequence[Flag], rule: DecisionRule
) -> list[Flag]:
    """Return the reasons for a verdict, which include the ratio unless a flag overrides it."""
    codes = {flag.code for flag in flags}
    blocking_codes = _BLOCKING_CODES[rule.classify_ratio(log10_ratio, reference_count)]
    irrelevant_codes = _REPORTED_ONLY_IF_BLOCKING - blocking_codes
    reasons = [flag for flag in flags if flag.code not in irrelevant_codes]
    if blocking_codes.isdisjoint(codes) and ReasonCode.PREVIOUSLY_FOUND_FORGED not in codes:
        reasons.append(_explain_ratio(log10_ratio, reference_count, rule))
    return sorted(reasons, key=lambda flag: list(ReasonCode).index(flag.code))


def _has_code(assessment: Assessment, codes: Collection[ReasonCode]) -> bool:
    return any(flag.code in codes for flag in assessment.flags)


def _build_decision(
    log10_ratio: float, reference_count: int, flags: Sequence[Flag], rule: DecisionRule
) -> Decision:
    reasons = select_reasons(log10_ratio, reference_count, flags, rule)
    capped_ratio = round(rule.calibration.clip_ratio(log10_ratio), 4)
    return Decision(
        verdict=decide_signature(log10_ratio, reference_count, {f.code for f in flags}, rule),
        log10_likelihood_ratio=capped_ratio if math.isfinite(log10_ratio) else None,
        references=reference_count,
        reasons=tuple(map(render_reason, reasons)),
        reason_codes=tuple(flag.code for flag in reasons),
    )


def _explain_ratio(log10_ratio: float, reference_count: int, rule: DecisionRule) -> Flag:
    if not math.isfinite(log10_ratio):
        return Flag(ReasonCode.NO_SCORE)
    capped_ratio = rule.calibration.clip_ratio(log10_ratio)
    thresholds = rule.get_thresholds(reference_count)
    threshold = thresholds.accept if capped_ratio > 0 else thresholds.reject
    codes = {
        "genuine": ReasonCode.MATCH,
        "forged": ReasonCode.MISMATCH,
        "review": ReasonCode.NO_THRESHOLD if threshold is None else ReasonCode.INCONCLUSIVE,
    }
    parameters = {
        "log10_ratio": capped_ratio,
        "is_capped": capped_ratio != log10_ratio,
        "reference_count": reference_count,
    }
    return Flag(codes[rule.classify_ratio(log10_ratio, reference_count)], parameters)
