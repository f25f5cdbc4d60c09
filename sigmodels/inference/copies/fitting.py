"""Fitting the copy detector: a logistic regression per kind of copy, against genuine repeats.

Every feature describes a pair, so none can respond to a generator's artifacts in a single image.
"""

from collections import defaultdict
from importlib import resources
from typing import NamedTuple

import numpy as np
import pandas as pd
from safetensors.numpy import load
from sklearn.linear_model import LogisticRegression

from sigmodels.inference.copies.detector import FEATURE_NAMES, CopyDetector, CopyKind, LinearTest
from sigmodels.types import FloatArray

CopyTrials = pd.DataFrame
"""One row per questioned signature, with the columns `writer`, `kind` and `FEATURE_NAMES`."""
REPEAT = "genuine"
GENERATED = "generated"
JOINED = "halves joined"
EDITED_REPEAT = "edited repeat"
"""An edit of a signature that is no reference, or a mirror image. Neither is a copy."""
SYNTHETIC_TRIALS_PATH = resources.files(__package__) / "synthetic-trials.safetensors"
"""The features of synthetic writers by kind, written by `benchmarks/fit_copy_detector.py`."""
FALSE_ALARM_RATE = 0.0015
"""The target for each of the three classifiers."""
TAIL_FRACTION = 0.03
MIN_TAIL_COUNT = 10
SYNTHETIC_WEIGHT = 0.3
CLASSES = {REPEAT: REPEAT, EDITED_REPEAT: REPEAT, GENERATED: "generated", JOINED: "joined"}
EXCLUDED_FEATURES: dict[CopyKind, str] = {
    "edited": "keypoint_margin",  # An edit must be detected with a single reference too.
    "joined": "keypoint_margin",
    "generated": "log_deformation",  # It would overfit to this project's generator.
}


class WeightedFeatures(NamedTuple):
    by_class: dict[str, FloatArray]
    weight: float


def group_features_by_kind(trials: CopyTrials) -> dict[str, FloatArray]:
    return {
        str(kind): rows[list(FEATURE_NAMES)].to_numpy() for kind, rows in trials.groupby("kind")
    }


def fit_detector(
    trials: CopyTrials | None = None, excluded_kind: str | None = None
) -> CopyDetector:
    """Fit a detector on the shipped synthetic trials and, if given, on `trials`.

    Synthetic writers regularize a fit on few real writers. They repeat their pressure very closely,
    as people who sign on a pad do.

    Args:
        trials: Trials of real writers.
        excluded_kind: A kind of edit to hold out, so that the detector can be evaluated on it.
    """

    def merge_kinds(by_kind: dict[str, FloatArray], weight: float) -> WeightedFeatures:
        classes = defaultdict(list)
        for kind in sorted(by_kind.keys() - {excluded_kind}):
            classes[CLASSES.get(kind, "edited")].append(by_kind[kind])
        return WeightedFeatures({k: np.concatenate(v) for k, v in classes.items()}, weight)

    sources = [merge_kinds(load(SYNTHETIC_TRIALS_PATH.read_bytes()), SYNTHETIC_WEIGHT)]
    if trials is not None:
        sources.append(merge_kinds(group_features_by_kind(trials), 1))
    kinds = [kind for kind in EXCLUDED_FEATURES if kind in sources[0].by_class]
    return CopyDetector(tests={kind: _fit_classifier(kind, sources) for kind in kinds})


def _fit_classifier(kind: CopyKind, sources: list[WeightedFeatures]) -> LinearTest:
    parts = [
        pd.DataFrame(by_class[name].astype(float), columns=FEATURE_NAMES).assign(
            copy=name == kind, weight=weight
        )
        for by_class, weight in sources
        for name in (REPEAT, kind)
        if name in by_class
    ]
    table = pd.concat(parts).assign(**{EXCLUDED_FEATURES[kind]: 0.0})
    model = LogisticRegression(C=30, max_iter=2000)
    (weights,) = model.fit(table[list(FEATURE_NAMES)], table["copy"], table["weight"]).coef_.round(
        4
    )
    genuine_scores = [by_class[REPEAT] @ weights for by_class, _ in sources if REPEAT in by_class]
    # The maximum of several noisy thresholds is biased upwards, which the higher rate offsets.
    rate = FALSE_ALARM_RATE * len(genuine_scores)
    threshold, tail = max(_estimate_threshold(scores, rate) for scores in genuine_scores)
    return LinearTest(weights=weights.tolist(), threshold=round(threshold, 4), tail=round(tail, 4))


def _estimate_threshold(scores: FloatArray, false_alarm_rate: float) -> tuple[float, float]:
    """Fit an exponential tail to `scores`, and return the threshold and the tail's scale."""
    if len(scores) < 10 * MIN_TAIL_COUNT:
        return float(np.quantile(scores, 0.98)), 0.5
    count = max(MIN_TAIL_COUNT, round(TAIL_FRACTION * len(scores)))
    start, *highest = np.sort(scores)[-count - 1 :]
    # The median is robust to the few true duplicates that a data set may hold.
    scale = float(np.median(highest - start) / np.log(2))
    return float(start + scale * np.log(count / len(scores) / false_alarm_rate)), scale
