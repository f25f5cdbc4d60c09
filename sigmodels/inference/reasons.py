"""Stable reason codes, and the sentences that are rendered from them."""

from collections.abc import Mapping
from enum import StrEnum, auto
from typing import Any, NamedTuple


class ReasonCode(StrEnum):
    """A reason for a verdict. Values are stable, and reasons are reported in this order."""

    MATCH = auto()
    MISMATCH = auto()
    INCONCLUSIVE = auto()
    NO_THRESHOLD = auto()
    NO_SCORE = auto()
    PREVIOUSLY_FOUND_FORGED = auto()
    NO_SIGNATURE = auto()
    SECOND_PRESENTMENT = auto()
    COPY_OF_REFERENCE = auto()
    COPY_OF_EARLIER_DECISION = auto()
    COPY_WITHIN_DOCUMENT = auto()
    NO_SIMILAR_SIGNATURE = auto()
    DOUBTFUL_SIGNATURE = auto()
    CUT_OFF = auto()
    OCCLUDED = auto()
    CROSSED_BY_PRINT = auto()
    LOW_CONFIDENCE = auto()
    ADJACENT_HANDWRITING = auto()
    MEDIUM_MISMATCH = auto()
    REFERENCES_OF_TWO_WRITERS = auto()
    OCCLUDED_REFERENCE = auto()
    COMPOSITE_REFERENCE = auto()
    REFERENCES_TOO_SIMPLE = auto()
    DISPUTED_REFERENCE = auto()
    MATCHES_OUTLIER_REFERENCE = auto()
    FOREIGN_REFERENCE_EXCLUDED = auto()
    OCCLUDED_REFERENCE_EXCLUDED = auto()
    DUPLICATE_REFERENCE = auto()
    MULTIPLE_SIGNATURES = auto()


class Flag(NamedTuple):
    """The result of a check: a code, and the JSON values that its sentence names."""

    code: ReasonCode
    parameters: Mapping[str, Any] = {}


RATIO_CODES = frozenset(
    {
        ReasonCode.MATCH,
        ReasonCode.MISMATCH,
        ReasonCode.INCONCLUSIVE,
        ReasonCode.NO_THRESHOLD,
        ReasonCode.NO_SCORE,
    }
)
"""The codes that state the likelihood ratio as the reason for the verdict."""

_ODDS = "These strokes are {odds} times as likely if the signature is {favoured}."
_OCCLUSION = "Print or a stamp covers too much of it to be taken out."
_TEMPLATES = {
    ReasonCode.MATCH: _ODDS,
    ReasonCode.MISMATCH: _ODDS,
    ReasonCode.INCONCLUSIVE: _ODDS + " With {references}, that is too little to {action} it.",
    ReasonCode.NO_THRESHOLD: (
        _ODDS + " The model was tuned on too few signatures to {action} any on {references}."
    ),
    ReasonCode.NO_SCORE: "The model gave no usable score.",
    ReasonCode.PREVIOUSLY_FOUND_FORGED: (
        "It was seen before, in decision {decision}, and a reviewer found it forged."
    ),
    ReasonCode.NO_SIGNATURE: "No signature was found in the document.",
    ReasonCode.SECOND_PRESENTMENT: (
        "It is presented a second time: decision {decision} was on this same file{as_item}."
    ),
    ReasonCode.COPY_OF_REFERENCE: (
        "It is a copy of the reference {reference}. Nobody signs twice so alike, so it was "
        "probably pasted."
    ),
    ReasonCode.COPY_OF_EARLIER_DECISION: (
        "It is a copy of the signature of decision {decision}. Nobody signs twice so alike, so one "
        "of the two was probably pasted."
    ),
    ReasonCode.COPY_WITHIN_DOCUMENT: (
        "It is a copy of the signature at {location} of the same document. Nobody signs twice so "
        "alike, so one of the two was probably pasted."
    ),
    ReasonCode.NO_SIMILAR_SIGNATURE: (
        "None of the {count} signatures on the document resembles the references."
    ),
    ReasonCode.DOUBTFUL_SIGNATURE: (
        "The signature at {accepted} is accepted, but the one at {doubtful} may be a poor "
        "imitation, or another person's."
    ),
    ReasonCode.CUT_OFF: "It is cut off by the edge of the image.",
    ReasonCode.OCCLUDED: _OCCLUSION,
    ReasonCode.CROSSED_BY_PRINT: (
        "It does not match, but print or a stamp crosses it, so a part may be missing."
    ),
    ReasonCode.LOW_CONFIDENCE: (
        "It does not match, but it may be other handwriting, and not a signature."
    ),
    ReasonCode.ADJACENT_HANDWRITING: (
        "It does not match, but adjacent handwriting was left out, and may be a part of it."
    ),
    ReasonCode.MEDIUM_MISMATCH: (
        "It was written on {medium} and the references on {reference_medium}. People sign "
        "differently on each, and the model has not been measured on that."
    ),
    ReasonCode.REFERENCES_OF_TWO_WRITERS: (
        "The references look like two people's: {first} are unlike {second}."
    ),
    ReasonCode.OCCLUDED_REFERENCE: "{reference} is a poor reference. " + _OCCLUSION,
    ReasonCode.COMPOSITE_REFERENCE: (
        "{reference} looks like two signatures side by side. Enrol each by its own box."
    ),
    ReasonCode.REFERENCES_TOO_SIMPLE: (
        "The references are too simple a mark to verify: anybody could make it."
    ),
    ReasonCode.DISPUTED_REFERENCE: (
        "Reference {reference} was found to be forged and is still in use. A supervisor must "
        "replace it."
    ),
    ReasonCode.MATCHES_OUTLIER_REFERENCE: (
        "It matches the reference {reference}, which looks like another person's than the rest."
    ),
    ReasonCode.FOREIGN_REFERENCE_EXCLUDED: (
        "{reference} is left out, as it looks like another person's signature."
    ),
    ReasonCode.OCCLUDED_REFERENCE_EXCLUDED: "{reference} is left out. " + _OCCLUSION,
    ReasonCode.DUPLICATE_REFERENCE: "{reference} is {original} again, and counts once.",
    ReasonCode.MULTIPLE_SIGNATURES: (
        "Of the {count} signatures on the document, {similar_count} {resemble} the references. "
        "The verdict is of the one at {location}."
    ),
}


def render_reason(flag: Flag) -> str:
    """Return the English sentence for `flag`."""
    fields = dict(flag.parameters)
    if "log10_ratio" in fields:
        fields = _describe_ratio(**fields)
    elif flag.code == ReasonCode.SECOND_PRESENTMENT:
        fields["as_item"] = f", as item {fields['item']}" if fields.get("item") else ""
    elif flag.code == ReasonCode.MULTIPLE_SIGNATURES:
        fields["resemble"] = "resembles" if fields["similar_count"] == 1 else "resemble"
    return _TEMPLATES[flag.code].format(**fields)


def format_reference_count(count: int) -> str:
    """Return "1 reference" or "N references"."""
    return "1 reference" if count == 1 else f"{count} references"


def _describe_ratio(log10_ratio: float, is_capped: bool, reference_count: int) -> dict[str, str]:
    odds = float(f"{10 ** abs(log10_ratio):.2g}")
    is_positive = log10_ratio > 0
    return {
        "odds": f"{'at least' if is_capped else 'about'} {odds:,g}",
        "favoured": (
            "genuine than if it is forged" if is_positive else "forged than if it is genuine"
        ),
        "action": "accept" if is_positive else "refuse",
        "references": format_reference_count(reference_count),
    }
