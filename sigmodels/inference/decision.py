"""The input and the output of the decision policy."""

from dataclasses import dataclass, replace

from sigmodels.documents.sample import SignatureSample
from sigmodels.inference.copies.detector import CopyMatch
from sigmodels.inference.decision_rule import Verdict
from sigmodels.inference.reasons import RATIO_CODES, Flag, ReasonCode
from sigmodels.inference.similarity import Similarity
from sigmodels.types import FrozenModel


class Decision(FrozenModel):
    verdict: Verdict
    """`genuine`, `forged`, or `review` if a person should look at it."""
    log10_likelihood_ratio: float | None
    """How much likelier the strokes are if genuine than if forged: 2 is 100 to 1 for genuine."""
    references: int
    """How many distinct references were used."""
    reasons: tuple[str, ...]
    """The reasons for the verdict, in sentences. The decisive one is first."""
    reason_codes: tuple[ReasonCode, ...]
    """A stable code for each of the `reasons`, such as `match` or `copy_of_reference`."""


@dataclass(frozen=True)
class Assessment:
    """The score and the flags of one signature, before the policy is applied."""

    sample: SignatureSample
    score: float
    log10_ratio: float
    """Not capped by the calibration's bounds."""
    similarity: Similarity
    flags: tuple[Flag, ...]
    nearest: CopyMatch
    """The reference of which the signature is most likely to be a copy."""
    copy_of: CopyMatch | None = None
    """The first signature of which it was found to be a copy."""

    def with_flag(self, flag: Flag, copy_of: CopyMatch | None = None) -> "Assessment":
        """Return a copy with `flag` added. `copy_of` is the match that raised it, if any."""
        return replace(self, flags=(*self.flags, flag), copy_of=self.copy_of or copy_of)


@dataclass(frozen=True)
class DocumentDecision:
    """The decision on a document, and each signature's part in it."""

    decision: Decision
    assessments: tuple[Assessment, ...]
    verdicts: tuple[Verdict | None, ...]
    """One for each assessment. None marks another person's signature, which was not judged."""
    deciding_index: int | None
    """The index of the signature that caused the verdict. None if there is no signature."""
    trainable_indices: frozenset[int] = frozenset()

    @property
    def deciding(self) -> Assessment:
        """The assessment of the signature that caused the verdict."""
        if self.deciding_index is None:
            raise LookupError("The document has no signature.")
        return self.assessments[self.deciding_index]

    @property
    def by_evidence(self) -> bool:
        """Whether the likelihood ratio, and not a flag, gave the verdict."""
        return self.decision.reason_codes[0] in RATIO_CODES

    def is_trainable(self, index: int) -> bool:
        """Return whether a signature is a new and complete sample: no copy, replay or fragment."""
        return index in self.trainable_indices
