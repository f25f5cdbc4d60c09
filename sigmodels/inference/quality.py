"""Image-quality checks: whether a questioned signature is complete enough for a verdict."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from sigmodels.documents.sample import SignatureSample
from sigmodels.imaging.skeleton import Skeleton
from sigmodels.imaging.strokes import Strokes
from sigmodels.inference.decision_rule import DecisionPolicy
from sigmodels.inference.reasons import Flag, ReasonCode


@dataclass(frozen=True)
class TracedSignature:
    """The fields of a `SignatureSample` that the checks read, without its pixels."""

    strokes: Strokes
    occlusion_ratio: float
    confidence: float
    edge_crossings: tuple[int, int]
    name: str = ""

    @classmethod
    def from_sample(cls, sample: SignatureSample) -> "TracedSignature":
        return cls(sample.strokes, sample.occlusion_ratio, sample.confidence, sample.edge_crossings)

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray]) -> "TracedSignature":
        occlusion_ratio, confidence, horizontal, vertical = arrays["quality"].tolist()
        strokes = Strokes.from_arrays(arrays)
        return cls(strokes, occlusion_ratio, confidence, (int(horizontal), int(vertical)))

    def to_arrays(self) -> dict[str, np.ndarray]:
        quality = np.array([self.occlusion_ratio, self.confidence, *self.edge_crossings], float)
        return {**self.strokes.to_arrays(), "quality": quality}

    @cached_property
    def skeleton(self) -> Skeleton:
        return Skeleton.from_strokes(self.strokes)


Signature = SignatureSample | TracedSignature


def check_quality(
    signature: Signature, references: Sequence[Skeleton], policy: DecisionPolicy
) -> list[Flag]:
    """Flag a signature that is cut off, hidden by print, or possibly not a signature."""
    flags = [Flag(ReasonCode.CUT_OFF)] if _is_cut_off(signature, references, policy) else []
    if is_occluded(signature, policy):
        flags.append(Flag(ReasonCode.OCCLUDED))
    elif signature.occlusion_ratio > policy.max_occlusion_ratio_to_reject:
        flags.append(Flag(ReasonCode.CROSSED_BY_PRINT))
    elif signature.confidence < policy.min_confidence_to_reject:
        flags.append(Flag(ReasonCode.LOW_CONFIDENCE))
    return flags


def is_occluded(signature: Signature, policy: DecisionPolicy) -> bool:
    """Return whether print hides too much of a signature for it to be judged."""
    return signature.occlusion_ratio > policy.max_occlusion_ratio


def _is_cut_off(
    signature: Signature, references: Sequence[Skeleton], policy: DecisionPolicy
) -> bool:
    """Crops often clip a flourish, so a crossing counts only if the signature is also too short."""
    if max(signature.edge_crossings) <= 0:
        return False
    log_aspect, *reference_log_aspects = (
        np.log(skeleton.points.real.std() / skeleton.points.imag.std())
        for skeleton in (signature.skeleton, *references)
    )
    deficits = min(reference_log_aspects) - log_aspect, log_aspect - max(reference_log_aspects)
    return any(
        count > 0 and deficit > policy.cut_off_margins[min(count, 2) - 1]
        for count, deficit in zip(signature.edge_crossings, deficits, strict=True)
    )
