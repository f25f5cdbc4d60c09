"""The calibration and the thresholds that a bundle stores for the decision policy."""

import math
from typing import Literal

import numpy as np

from sigmodels.inference.reasons import format_reference_count
from sigmodels.types import FloatArray, FrozenModel

Verdict = Literal["genuine", "review", "forged"]


class Calibration(FrozenModel):
    """log10 LR = slope × score + offset, where slope and offset are linear in 1/√references."""

    slope: tuple[float, float]
    offset: tuple[float, float]
    most_references: int
    """The largest reference count in the fit. Larger counts are clipped to it."""
    ratio_bounds: tuple[float, float]
    """The lowest and highest log10 ratio that the size of the calibration set supports."""
    forgeries: Literal["skilled", "random"]
    """The kind of forgery in the ratio's denominator."""

    def compute_log10_ratios(self, scores: FloatArray, references: int) -> FloatArray:
        """Map `scores` of any shape, each computed with `references` references, to ratios."""
        slope, offset = self._compute_coefficients(references)
        return slope * np.asarray(scores, dtype=float) + offset

    def compute_score(self, log10_ratio: float, references: int) -> float:
        """Invert `compute_log10_ratios`."""
        slope, offset = self._compute_coefficients(references)
        return (log10_ratio - offset) / slope

    def clip_ratio(self, log10_ratio: float) -> float:
        """Clip a ratio to `ratio_bounds`, as it is reported."""
        return float(np.clip(log10_ratio, *self.ratio_bounds))

    def _compute_coefficients(self, reference_count: int) -> list[float]:
        inverse_root = min(reference_count, self.most_references) ** -0.5
        return [base + rate * inverse_root for base, rate in (self.slope, self.offset)]


class Thresholds(FrozenModel):
    """Log10 likelihood ratios. A threshold is None if there was too little data to set it."""

    references: int
    """The thresholds apply from this reference count up to the next entry's."""
    accept: float | None
    reject: float | None


class DecisionRule(FrozenModel):
    calibration: Calibration
    thresholds: tuple[Thresholds, ...]

    def get_thresholds(self, references: int) -> Thresholds:
        """Return the entry that applies to a reference count."""
        applicable = [entry for entry in self.thresholds if entry.references <= references]
        return max(applicable, key=lambda entry: entry.references)

    def describe_missing_threshold(self) -> str | None:
        """Return what the rule can never do, such as "accept a signature with 1 reference"."""
        for entry in self.thresholds:
            limits = {"accept": entry.accept, "refuse": entry.reject}
            if actions := " or ".join(name for name, limit in limits.items() if limit is None):
                return f"{actions} a signature with {format_reference_count(entry.references)}"
        return None

    def classify_ratio(self, log10_ratio: float, references: int) -> Verdict:
        """Compare a ratio with the thresholds. The policy applies the flags to the result."""
        if math.isfinite(log10_ratio):
            thresholds = self.get_thresholds(references)
            if thresholds.accept is not None and log10_ratio > thresholds.accept:
                return "genuine"
            if thresholds.reject is not None and log10_ratio < thresholds.reject:
                return "forged"
        return "review"


class DecisionPolicy(FrozenModel):
    """The thresholds at which the checks raise flags.

    Bundles of formats 1 and 2 get the defaults, so changing one changes their verdicts.
    """

    max_occlusion_ratio: float = 0.2
    """Above this fraction hidden by print, a signature is not judged."""
    max_occlusion_ratio_to_reject: float = 0.009
    """Above this fraction, a signature is never called forged."""
    min_confidence_to_reject: float = 0.85
    """Below this confidence of the segmenter, a signature is never called forged."""
    cut_off_margins: tuple[float, float] = 0.12, 0.04
    """How much shorter than every reference a cut-off signature is, in log aspect ratio, with one
    stroke that crosses the image's edge and with several."""
    max_attempt_distance: float = 0.6
    """Below this relative distance, a signature is an attempt at the signer's.

    A relative distance is 0 between the references, and 1 between different writers.
    """
    min_impostor_distance: float = 0.8
    """From this relative distance, a signature is another person's."""
    min_two_writer_distance: float = 0.5
    """From this relative distance between two clusters of references, they are two writers'."""


class Population(FrozenModel):
    """What later models inherit from a calibration on the people whom a model serves."""

    false_accept_percent: float
    false_reject_percent: float
    starter_rule: DecisionRule
    """The rule with which the starter keeps those rates on these people."""
