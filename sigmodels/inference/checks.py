"""The checks on references and on questioned signatures. They return flags, never verdicts."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeVar

from sigmodels.inference.copies.detector import (
    CopyCandidate,
    CopyDetector,
    CopyMatch,
    PairCache,
    find_best_match,
)
from sigmodels.inference.decision import Assessment
from sigmodels.inference.decision_rule import DecisionPolicy
from sigmodels.inference.quality import Signature, check_quality, is_occluded
from sigmodels.inference.reasons import Flag, ReasonCode
from sigmodels.inference.similarity import split_two_writers
from sigmodels.types import FloatArray

SignatureT = TypeVar("SignatureT", bound=Signature)


@dataclass(frozen=True)
class Checker:
    """A bundle's checks. `verify` and the evaluation's trials run the same methods."""

    policy: DecisionPolicy
    copy_detector: CopyDetector

    def filter_references(
        self, references: Sequence[SignatureT], cache: PairCache | None = None
    ) -> tuple[list[SignatureT], list[Flag]]:
        """Drop occluded and duplicate references. Return the rest, and the flags on all of them."""
        usable = [reference for reference in references if not is_occluded(reference, self.policy)]
        flags = [
            Flag(ReasonCode.OCCLUDED_REFERENCE_EXCLUDED, {"reference": reference.name})
            for reference in references
            if usable and is_occluded(reference, self.policy)
        ]
        distinct, duplicates = self.copy_detector.deduplicate(usable or references, cache=cache)
        flags += [
            Flag(ReasonCode.DUPLICATE_REFERENCE, {"reference": name, "original": original_name})
            for name, original_name in duplicates
        ]
        return distinct, flags + self.check_reference_quality(distinct)

    def check_reference_quality(self, references: Sequence[Signature]) -> list[Flag]:
        """Flag each occluded reference, and references that are mostly too simple a mark."""
        flags = [
            Flag(ReasonCode.OCCLUDED_REFERENCE, {"reference": reference.name})
            for reference in references
            if is_occluded(reference, self.policy)
        ]
        if 2 * sum(reference.skeleton.is_simple() for reference in references) > len(references):
            flags.append(Flag(ReasonCode.REFERENCES_TOO_SIMPLE))
        return flags

    def check_reference_distances(
        self, names: Sequence[str], distances: FloatArray
    ) -> tuple[list[Flag], dict[int, str]]:
        """Check whether references are one writer's.

        Args:
            names: The name of each reference.
            distances: Their pairwise distances, shape (R, R).

        Returns:
            The flags on the references, and the names of the outliers by their indices.
        """
        if not (clusters := split_two_writers(distances, self.policy)):
            return [], {}
        if len(clusters.smaller) > 1:
            first, second = (", ".join(names[index] for index in rows) for rows in clusters)
            parameters = {"first": first, "second": second}
            return [Flag(ReasonCode.REFERENCES_OF_TWO_WRITERS, parameters)], {}
        outliers = [0, 1] if len(names) == 2 else clusters.smaller.tolist()
        return [], {index: names[index] for index in outliers}

    def check_signature(
        self,
        signature: Signature,
        references: Sequence[CopyCandidate],
        cache: PairCache | None = None,
    ) -> tuple[list[Flag], CopyMatch]:
        """Check a signature's quality, and whether it copies a reference. Return the best match."""
        skeletons = [reference.skeleton for reference in references]
        flags = check_quality(signature, skeletons, self.policy)
        match = find_best_match(signature.skeleton, references, cache=cache)
        if self.copy_detector.detect_copies(match.features, len(references)):
            flags.append(Flag(ReasonCode.COPY_OF_REFERENCE, {"reference": match.original.name}))
        return flags, match

    @staticmethod
    def check_nearest_reference(distances: FloatArray, outliers: dict[int, str]) -> list[Flag]:
        """Flag a signature whose nearest reference, by `distances` (R,), is an outlier."""
        if (index := int(distances.argmin())) in outliers:
            return [Flag(ReasonCode.MATCHES_OUTLIER_REFERENCE, {"reference": outliers[index]})]
        return []

    def flag_internal_copies(self, assessments: Sequence[Assessment]) -> list[Assessment]:
        """Flag both signatures of each pair in one document of which one copies the other.

        Other people's signatures are skipped: a form may repeat an official's on every page.
        """
        flagged = list(assessments)
        earlier: list[int] = []
        for index, assessment in enumerate(assessments):
            if assessment.similarity == "impostor" and not assessment.log10_ratio > 0:
                continue
            if candidates := [assessments[other].sample for other in earlier]:
                match = find_best_match(assessment.sample.skeleton, candidates, assessment.nearest)
                if self.copy_detector.detect_copies(match.features, len(candidates)):
                    original = next(i for i in earlier if assessments[i].sample is match.original)
                    flagged[index] = _flag_copy(flagged[index], assessments[original], match)
                    flagged[original] = _flag_copy(flagged[original], assessment, None)
            earlier.append(index)
        return flagged


def _flag_copy(assessment: Assessment, other: Assessment, match: CopyMatch | None) -> Assessment:
    """Add `copy_within_document` to `assessment`, unless it has that flag already."""
    if any(flag.code == ReasonCode.COPY_WITHIN_DOCUMENT for flag in assessment.flags):
        return assessment
    flag = Flag(ReasonCode.COPY_WITHIN_DOCUMENT, {"location": other.sample.location})
    return assessment.with_flag(flag, match)
