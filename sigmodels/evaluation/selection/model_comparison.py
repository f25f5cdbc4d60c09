"""Comparing two models' served verdicts on the same trials, for promotion."""

from collections import defaultdict
from contextlib import suppress
from typing import Protocol

import numpy as np

from sigmodels.data.manifest import HoldoutSet, Sample, Samples
from sigmodels.errors import UnusableImageError
from sigmodels.evaluation.assessment import exclude_seen_writers
from sigmodels.evaluation.calibration.fit import DEFAULT_LIMIT_PERCENT
from sigmodels.evaluation.copy_trials import CopiesConfig, ImageSource, build_copy_trials
from sigmodels.evaluation.metrics.error_rates import decide_trials
from sigmodels.evaluation.metrics.trials import score_trials
from sigmodels.evaluation.selection.promotion_checks import (
    ModelComparison,
    Promotion,
    PromotionConfig,
    check_copy_detection,
    check_data_sufficiency,
    decide_promotion,
)
from sigmodels.evaluation.selection.variant_comparison import EvaluationConfig
from sigmodels.evaluation.served_trials import TrialImages, build_dataset, run_served_trials
from sigmodels.imaging.preprocessing import PreprocessingConfig
from sigmodels.imaging.scan_simulation import transfer_paper_and_ink
from sigmodels.inference.bundle import Bundle
from sigmodels.inference.model import VerificationModel
from sigmodels.parallel import map_threaded
from sigmodels.seeds import create_rng
from sigmodels.types import FrozenModel, ImageArray


class StoredImages(ImageSource, TrialImages, Protocol):
    """What promotion reads from the image store."""


class PromotionPolicy(FrozenModel):
    evaluation: EvaluationConfig = EvaluationConfig()
    promotion: PromotionConfig = PromotionConfig()
    copies: CopiesConfig = CopiesConfig()

    def get_false_accept_limit(self, bundle: Bundle) -> float:
        """Return the limit, in percent, to which `bundle`'s thresholds were fitted."""
        limits = self.evaluation.limits
        # The runs that wrote formats 1 and 2 stored the default as a number, meaning unset.
        if bundle.format_version < 3 and limits.false_accept_percent == DEFAULT_LIMIT_PERCENT:
            limits = limits.model_copy(update={"false_accept_percent": None})
        return limits.with_population(bundle.population).max_false_accept


def compare_models(
    challenger: VerificationModel,
    incumbent: VerificationModel,
    is_first: bool,
    holdout: HoldoutSet,
    images: StoredImages,
    policy: PromotionPolicy,
) -> Promotion:
    """Decide whether `challenger` replaces `incumbent`.

    Args:
        challenger: The new model.
        incumbent: The model in service.
        is_first: Whether there is no champion yet, so that `incumbent` is the starter.
        holdout: Labelled scans. Writers that either model has seen are excluded.
        images: The store that holds the scans.
        policy: The trial settings and the margins of the checks.
    """
    scans = exclude_seen_writers(holdout.scans, challenger.bundle, incumbent.bundle)
    if refusal := check_data_sufficiency(scans, incumbent.title, policy.promotion):
        return refusal
    config = policy.evaluation
    bundle = challenger.bundle
    challenger_scores, incumbent_scores = run_served_trials(
        [challenger, incumbent], scans, images, config.references, config.draws
    )
    swapped_scores = score_trials(
        challenger.verifier,
        build_dataset(scans, images, bundle.preprocessing),
        config.references,
        config.draws,
        questioned=_swap_paper_and_ink(scans, holdout, images, bundle.preprocessing),
    )
    comparison = ModelComparison(
        challenger=decide_trials(challenger_scores, bundle.rule),
        incumbent=decide_trials(incumbent_scores, incumbent.bundle.rule),
        swapped=decide_trials(swapped_scores, bundle.rule),
        datasets=holdout.datasets,
        incumbent_name=incumbent.title,
        is_first=is_first,
        rule=bundle.rule,
    )
    checks = []
    if challenger.copy_detector != incumbent.copy_detector:
        trials = build_copy_trials(scans, images, policy.copies.writers)
        detectors = challenger.copy_detector, incumbent.copy_detector
        checks.append(check_copy_detection(trials, *detectors, incumbent.title, policy.promotion))
    limit = policy.get_false_accept_limit(bundle)
    return decide_promotion(comparison, limit, policy.promotion, *checks)


def _swap_paper_and_ink(
    scans: Samples, holdout: HoldoutSet, images: StoredImages, preprocessing: PreprocessingConfig
) -> ImageArray:
    """Preprocess each scan with the paper and ink of a scan of the other label: (N, H, W)."""
    donors: dict[tuple[str, str], list[str]] = defaultdict(list)
    for sample in scans.samples:
        donors[holdout.datasets[sample.writer], sample.label].append(sample.image)

    def swap_sample(sample: Sample) -> ImageArray:
        rng = create_rng("swap", sample.image)
        other_label = "forged" if sample.label == "genuine" else "genuine"
        if candidates := donors.get((holdout.datasets[sample.writer], other_label)):
            with suppress(UnusableImageError):  # The donor's ink may be too faint to trace.
                donor = images.load_signature(candidates[rng.integers(len(candidates))])
                scan = transfer_paper_and_ink(images.load_signature(sample.image), donor, rng)
                return preprocessing.preprocess_scan(scan)
        return images.preprocess_image(sample.image, preprocessing)

    return np.stack(list(map_threaded(swap_sample, scans.samples, len(scans.samples))))
