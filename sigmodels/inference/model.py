"""A loaded bundle: references and a document's signatures in, a decision out."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from sigmodels.documents.document import Document
from sigmodels.documents.sample import SignatureSample
from sigmodels.files import compute_sha256
from sigmodels.inference import policy
from sigmodels.inference.bundle import Bundle
from sigmodels.inference.checks import Checker
from sigmodels.inference.copies.detector import CopyDetector, load_starter_detector
from sigmodels.inference.decision import Assessment, Decision, DocumentDecision
from sigmodels.inference.measurements import MeasuredRates
from sigmodels.inference.reasons import Flag, ReasonCode
from sigmodels.inference.references import (
    NamedSkeleton,
    PreparedReferences,
    check_reference_count,
    select_signer_samples,
)
from sigmodels.inference.scorer import Scorer, Template
from sigmodels.inference.similarity import classify_similarity, estimate_distances
from sigmodels.segmenter.runtime import compute_segmenter_checksum
from sigmodels.types import FloatArray, ImageArray

OUTLIER_LOG10_RATIO = -1
"""A new reference is an outlier if its ratio against every other single reference is below this."""


@dataclass(frozen=True)
class VerificationModel:
    """A loaded model. It is safe to share between threads."""

    name: str
    bundle: Bundle
    verifier: Scorer
    measured: tuple[MeasuredRates, ...] = ()

    def __post_init__(self) -> None:
        # The verifier does not depend on the segmenter's weights, so the model still serves.
        expected = self.bundle.segmenter_checksum
        if expected is not None and expected != compute_segmenter_checksum():
            logging.getLogger("inkproof").warning(
                "The error rates of %s were measured with another release's segmenter. Measure "
                "them again with `inkproof evaluate`, or refit them with `inkproof calibrate`.",
                self.title,
            )

    @property
    def title(self) -> str:
        """The name, with an article where a sentence needs one."""
        return f"the {self.name}" if self.name.startswith(("starter", "champion")) else self.name

    @cached_property
    def checksum(self) -> str:
        """The SHA-256 of the bundle's description, which holds the checksums of its files."""
        return compute_sha256(self.bundle.model_dump_json())

    @property
    def copy_detector(self) -> CopyDetector:
        return self.bundle.copy_detector or load_starter_detector()

    @property
    def checker(self) -> Checker:
        return Checker(self.bundle.policy, self.copy_detector)

    def verify(
        self,
        questioned: SignatureSample,
        references: Sequence[SignatureSample],
        retired: Sequence[SignatureSample] = (),
    ) -> Decision:
        """Decide on one signature. Stored MLflow models call this, so its signature must stay."""
        prepared = self.prepare_references(references, retired)
        return self.verify_samples([questioned], prepared).decision

    def verify_files(self, questioned: bytes, references: Sequence[bytes]) -> Decision:
        """Decide on a file. Stored MLflow models call this, so its signature must stay."""
        files = [Document(f"Reference {n}", content) for n, content in enumerate(references, 1)]
        selected, notes = self.select_references(files)
        prepared = self.prepare_references(selected, notes=notes)
        samples = Document("The questioned file", questioned).require_signatures()
        return self.verify_samples(samples, prepared).decision

    def verify_samples(
        self, samples: Sequence[SignatureSample], references: PreparedReferences
    ) -> DocumentDecision:
        """Assess all the signatures of one document, and decide on it."""
        return self.decide_document(self.assess_signatures(samples, references), references)

    def select_references(
        self, files: Sequence[Document], enrolled: Sequence[SignatureSample] = ()
    ) -> tuple[list[SignatureSample], list[Flag]]:
        """Return the signer's signatures in `files`, and a flag for each that was excluded."""
        check_reference_count(len(files) + len(enrolled))
        samples = [file.require_signatures() for file in files]
        return select_signer_samples(
            samples, enrolled, self.compute_pairwise_distances, self.bundle.policy
        )

    def prepare_references(
        self,
        references: Sequence[SignatureSample],
        retired: Sequence[SignatureSample] = (),
        notes: Sequence[Flag] = (),
    ) -> PreparedReferences:
        """Encode and check a signer's references, once for any number of documents.

        Args:
            references: The references in use. Occluded and duplicate ones are excluded.
            retired: Former references. They give no evidence, but a copy of one is flagged.
            notes: Flags from `select_references`, to report with each decision.
        """
        check_reference_count(len(references))
        distinct, flags = self.checker.filter_references(references)
        template = self._create_template(distinct)
        distance_flags, outliers = self.checker.check_reference_distances(
            [reference.name for reference in distinct],
            self.compute_distances(template.reference_costs, template.reference_costs),
        )
        skeletons = [NamedSkeleton(s.name, s.skeleton) for s in (*references, *retired)]
        return PreparedReferences(template, skeletons, [*notes, *flags, *distance_flags], outliers)

    def check_references(self, references: Sequence[SignatureSample]) -> list[Flag]:
        """Flag references that are two writers', occluded, or too simple a mark."""
        names = [reference.name for reference in references]
        distances = self.compute_pairwise_distances(references)
        flags, _ = self.checker.check_reference_distances(names, distances)
        return flags + self.checker.check_reference_quality(references)

    def assess_signatures(
        self, samples: Sequence[SignatureSample], references: PreparedReferences
    ) -> list[Assessment]:
        """Score and check each signature of one document, and compare them with each other."""
        assessments = [self._assess_sample(sample, references) for sample in samples]
        return self.checker.flag_internal_copies(assessments)

    def decide_document(
        self,
        assessments: Sequence[Assessment],
        references: PreparedReferences,
        flags: Sequence[Flag] = (),
    ) -> DocumentDecision:
        """Apply the bundle's policy. `flags` are further flags on the whole document."""
        reference_count = len(references.template.features)
        all_flags = [*references.flags, *flags]
        return policy.decide_document(assessments, reference_count, all_flags, self.bundle.rule)

    def compute_distances(self, costs: FloatArray, reference_costs: FloatArray) -> FloatArray:
        """Convert pairwise costs to distances on the scale of `similarity`.

        Args:
            costs: Between R references and Q signatures, shape (R, Q, ...).
            reference_costs: Between the references, shape (R, R, ...).

        Returns:
            The distances, shape (R, Q).
        """
        if (distances := self.verifier.compute_distances(costs)) is not None:
            return distances
        scores = [
            self.verifier.pool(row[None], reference_costs[None, None, index, index])
            for index, row in enumerate(costs)
        ]
        return estimate_distances(self._calibrate_pair_scores(np.stack(scores)))

    def compute_pairwise_distances(self, samples: Sequence[SignatureSample]) -> FloatArray:
        """Return the distances between N samples, shape (N, N)."""
        costs = self._create_template(samples).reference_costs
        return self.compute_distances(costs, costs)

    def find_outlier_references(
        self, new: Sequence[SignatureSample], enrolled: Sequence[SignatureSample]
    ) -> list[SignatureSample]:
        """Return the `new` references that match no other new or enrolled one."""
        if len(new) + len(enrolled) < 2:
            return []
        ratios = self._compute_pairwise_ratios([*new, *enrolled], new)
        np.fill_diagonal(ratios, -np.inf)
        has_match = ratios.max(axis=0) >= OUTLIER_LOG10_RATIO
        return [new[index] for index in np.flatnonzero(~has_match).tolist()]

    def find_nearest_reference(
        self, questioned: SignatureSample, references: Sequence[SignatureSample]
    ) -> SignatureSample:
        """Return the reference that alone gives the highest ratio."""
        return references[int(self._compute_pairwise_ratios(references, [questioned]).argmax())]

    def compute_local_ratios(
        self, reference: SignatureSample, questioned: SignatureSample
    ) -> FloatArray:
        """Return a coarse map of the log10 ratio of each region of the questioned image."""
        scores = self.verifier.compute_score_map(*self._render_images([reference, questioned]))
        return self._calibrate_pair_scores(scores)

    def _assess_sample(self, sample: SignatureSample, references: PreparedReferences) -> Assessment:
        template = references.template
        reference_costs = template.reference_costs
        features = self.verifier.encode(self._render_images([sample]))
        costs = self.verifier.compare(template.features, features)
        scores = self.verifier.pool(costs, reference_costs)
        ratios = self.bundle.rule.calibration.compute_log10_ratios(scores, len(template.features))
        distances = self.compute_distances(costs, reference_costs)[:, 0]
        reference_distances = self.compute_distances(reference_costs, reference_costs)
        flags, match = self.checker.check_signature(sample, references.skeletons)
        flags += self.checker.check_nearest_reference(distances, references.outliers)
        is_copy = any(flag.code == ReasonCode.COPY_OF_REFERENCE for flag in flags)
        return Assessment(
            sample=sample,
            score=float(scores[0]),
            log10_ratio=float(ratios[0]),
            similarity=classify_similarity(distances, reference_distances, self.bundle.policy),
            flags=tuple(flags),
            nearest=match,
            copy_of=match if is_copy else None,
        )

    def _compute_pairwise_ratios(
        self, references: Sequence[SignatureSample], questioned: Sequence[SignatureSample]
    ) -> FloatArray:
        """Return the log10 ratio of each questioned sample against each reference alone: (R, Q)."""
        reference_features = self.verifier.encode(self._render_images(references))
        features = self.verifier.encode(self._render_images(questioned))
        scores = [
            self.verifier.score(self.verifier.create_template(reference_features[[i]]), features)
            for i in range(len(references))
        ]
        return self._calibrate_pair_scores(np.stack(scores))

    def _calibrate_pair_scores(self, scores: FloatArray) -> FloatArray:
        return self.bundle.rule.calibration.compute_log10_ratios(scores, 1)

    def _create_template(self, references: Sequence[SignatureSample]) -> Template:
        features = self.verifier.encode(self._render_images(references))
        return self.verifier.create_template(features.quantize())

    def _render_images(self, samples: Sequence[SignatureSample]) -> ImageArray:
        return np.stack([sample.render_image(self.bundle.preprocessing) for sample in samples])
