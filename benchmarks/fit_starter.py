"""Fit the starter's whitening and calibration, measure it, and write all three into the package."""

from pathlib import Path

import numpy as np
import safetensors.numpy

from benchmarks.accuracy import run_unseen_trials
from benchmarks.corpus import DATASET_TITLES, load_corpus, load_tuning_corpus
from benchmarks.folds import AS_SCANNED, create_baseline, score_scanner_conditions
from benchmarks.tables import concatenate_trials
from sigmodels.data.manifest import Samples
from sigmodels.data.splits import SplitConfig, SplitLedger
from sigmodels.evaluation.assessment import group_hashes_by_writer
from sigmodels.evaluation.audits.synthetic_dataset import build_synthetic_dataset
from sigmodels.evaluation.calibration.fit import LimitsConfig, fit_calibration, fit_thresholds
from sigmodels.evaluation.calibration.score_statistics import compute_score_statistics
from sigmodels.evaluation.metrics.error_rates import measure_performance
from sigmodels.evaluation.metrics.trials import Scores
from sigmodels.evaluation.selection.variant_comparison import EvaluationConfig
from sigmodels.imaging.preprocessing import OUTLINE_PREPROCESSING
from sigmodels.inference import imagenet, starter
from sigmodels.inference.bundle import Bundle
from sigmodels.inference.decision_rule import DecisionRule, Thresholds
from sigmodels.inference.measurements import MEASUREMENTS
from sigmodels.synthetic.training_writers import SyntheticWritersConfig

REFERENCE_COUNTS = EvaluationConfig().references
LIMITS = LimitsConfig(false_reject_percent=1)
"""Half the default rate, because 1-bit scans affect some writers more than others."""
WHITENING_SEED = 1000
VARIANCE_FLOOR = 0.3
"""A fraction of the mean variance. It stops whitening from amplifying noise directions."""


def fit_whitening() -> None:
    """Fit the whitening on synthetic writers only, so that it holds no real signature's data."""
    config = SyntheticWritersConfig(writers=150, per_writer=2)
    dataset, _ = build_synthetic_dataset(config, OUTLINE_PREPROCESSING, WHITENING_SEED)
    extractor = starter.load_untrained_matcher().extractor
    features = [extractor.extract_raw_features(image) for image in dataset.pixels]
    descriptors = np.concatenate([item.descriptors for item in features]).astype(float)
    weights = np.concatenate([item.weights for item in features])
    variances, axes = np.linalg.eigh(np.cov(descriptors.T, aweights=weights))
    arrays = {
        "whitening_mean": np.average(descriptors, axis=0, weights=weights),
        "whitening": axes / np.sqrt(variances + VARIANCE_FLOOR * variances.mean()),
    }
    tensors = {name: np.ascontiguousarray(array, np.float32) for name, array in arrays.items()}
    safetensors.numpy.save_file(tensors, str(starter.WHITENING))


def fit_strictest_rule(scores: Scores) -> DecisionRule:
    """Return the strictest thresholds that any scanner condition requires."""
    calibration = fit_calibration(scores[scores["scanner"] == AS_SCANNED])
    rules = [
        fit_thresholds(calibration, compute_score_statistics(trials), LIMITS)
        for _, trials in scores.groupby("scanner")
    ]
    thresholds = (
        Thresholds(
            references=candidates[0].references,
            accept=max(candidate.accept or 0 for candidate in candidates),
            reject=min(candidate.reject or 0 for candidate in candidates),
        )
        for candidates in zip(*(rule.thresholds for rule in rules), strict=True)
    )
    return DecisionRule(calibration=calibration, thresholds=tuple(thresholds))


def fit_bundle() -> None:
    """Calibrate on a new workspace's training split, so that its test writers stay unseen."""
    matcher = create_baseline()
    tables = []
    writer_counts = []
    tuned_on: dict[str, tuple[str, ...]] = {}
    for name in DATASET_TITLES:
        ledger = SplitLedger().with_writers(load_corpus(name).scans, SplitConfig())
        corpus = load_tuning_corpus(name)
        ids = {scan.writer: ledger.id_by_image[scan.image] for scan in corpus.scans.samples}
        corpus = corpus.select_writers({key for key in ids if ledger.sides[ids[key]] == "train"})
        tables.append(score_scanner_conditions(matcher, corpus.dataset, REFERENCE_COUNTS))
        scans = (
            scan.model_copy(update={"writer": ids[scan.writer]}) for scan in corpus.scans.samples
        )
        tuned_on |= group_hashes_by_writer(Samples.from_samples(scans))
        writer_counts.append(len(corpus.writers))
    bundle = Bundle(
        preprocessing=OUTLINE_PREPROCESSING,
        rule=fit_strictest_rule(concatenate_trials(tables)),
        trained_on={},
        tuned_on=tuned_on,
        checksums={f"timm/{imagenet.RESNET}": imagenet.SHA256[imagenet.RESNET]},
        provenance=(
            "ImageNet weights, whitened on synthetic writers. Calibrated "
            "on {} writers of CEDAR (University at Buffalo), {} of ICDAR 2011 SigComp Dutch, and "
            "{} of writers 1 to 50 of BHSig260 Bengali."
        ).format(*writer_counts),
    )
    bundle = bundle.with_scorer(matcher, bundle.checksums)
    Path(str(starter.BUNDLE)).write_text(bundle.model_dump_json() + "\n", encoding="utf-8")
    print(bundle.provenance, bundle.rule.model_dump_json(indent=1))


def measure_starter() -> None:
    """Measure the served verdict on the unseen writers of all three data sets."""
    models = [starter.load_starter()]
    tables = [run_unseen_trials(models, name, REFERENCE_COUNTS)[0] for name in DATASET_TITLES]
    performances = measure_performance(concatenate_trials(tables))
    rates = tuple(performance.to_measured_rates() for performance in performances)
    Path(str(starter.MEASURED)).write_bytes(MEASUREMENTS.dump_json(rates) + b"\n")


if __name__ == "__main__":
    fit_whitening()
    fit_bundle()
    measure_starter()
