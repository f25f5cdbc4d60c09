"""Detects label leakage: how well a scan alone, with no reference, predicts a forgery."""

from collections.abc import Callable, Sequence
from typing import Literal

import cv2
import numpy as np
import pandas as pd
import pywt
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.model_selection import GroupKFold, cross_val_predict
from threadpoolctl import threadpool_limits

from sigmodels.data.manifest import Sample, Samples
from sigmodels.evaluation.metrics.intervals import Bootstrap, Estimate
from sigmodels.parallel import map_threaded
from sigmodels.progress import ProgressCallback, ignore_progress
from sigmodels.seeds import derive_seed
from sigmodels.types import FloatArray, FrozenModel, ImageArray

Stage = Literal["raw", "preprocessed"]
STAGES: tuple[Stage, ...] = ("raw", "preprocessed")
SHORTCUT_EER_PERCENT = 30
"""A cue with a lower EER leaks the label. Chance is 50."""
FOLD_COUNT = 5
MAX_IMAGES = 6000


class Shortcut(FrozenModel):
    cue: str
    eer_percent: dict[Stage, Estimate]

    def leaks_label(self, stage: Stage) -> bool:
        """Return whether the EER at `stage` is below `SHORTCUT_EER_PERCENT`."""
        return self.eer_percent[stage].value < SHORTCUT_EER_PERCENT


class ShortcutAudit(FrozenModel):
    shortcuts: tuple[Shortcut, ...]

    def format_summary(self) -> str:
        """Name the cues that leak the label, before or after preprocessing."""
        if not self.shortcuts:
            return f"No audit for shortcuts: it needs {FOLD_COUNT} writers who have forgeries."
        raw, preprocessed = (
            ", ".join(shortcut.cue for shortcut in self.shortcuts if shortcut.leaks_label(stage))
            for stage in STAGES
        )
        if preprocessed:
            return (
                f"After preprocessing, the label still leaks through: {preprocessed}. "
                "Error rates on this data will be optimistic."
            )
        if raw:
            return f"The raw scans leak their labels through: {raw}. Preprocessing removes that."
        return "No cue leaks the labels, before or after preprocessing."


def extract_cues(scan: ImageArray) -> dict[str, FloatArray]:
    """Return a feature vector for each property of `scan` that a verifier should ignore."""
    threshold, _ = cv2.threshold(scan, 0, 255, cv2.THRESH_OTSU)
    is_ink = scan <= threshold
    ink_mask = is_ink.astype(np.uint8)
    paper_level = float(np.median(scan[~is_ink]))
    background = cv2.dilate(ink_mask, np.ones((7, 7), np.uint8)) == 0
    noise = np.abs(cv2.Laplacian(scan, cv2.CV_32F)[background])
    _, bands = pywt.dwt2(scan.astype(np.float32), "haar")
    chc = np.sqrt(sum(band**2 for band in bands))
    _, _, ink_width, ink_height = cv2.boundingRect(ink_mask)
    ink_with_edges = cv2.dilate(ink_mask, np.ones((3, 3), np.uint8)) > 0
    tones = np.percentile(scan[ink_with_edges], [5, 25, 50, 75, 90, 97])
    return {
        "paper level": np.array([paper_level]),
        "ink tone": (paper_level - tones) / (paper_level - float(scan.min())),
        "noise": np.array([noise.mean(), noise.std()] if noise.size else [0, 0]),
        "size": np.array([*scan.shape, ink_width, ink_height, is_ink.sum()], dtype=float),
        "wavelet map": np.percentile(chc / (chc.max() or 1), [25, 50, 75, 90, 97, 99.5]),
    }


def audit_shortcuts(
    samples: Samples,
    read: Callable[[str], ImageArray],
    preprocess: Callable[[str], ImageArray],
    progress: ProgressCallback = ignore_progress,
) -> ShortcutAudit:
    """Cross-validate a gradient-boosting probe on each cue, before and after preprocessing.

    Args:
        samples: The labelled signatures.
        read: Returns the raw scan for an image hash.
        preprocess: Returns the preprocessed image for an image hash.
        progress: Called after each image.
    """
    selected = _select_samples(samples)
    writers = [sample.writer for sample in selected]
    if len(set(writers)) < FOLD_COUNT:
        return ShortcutAudit(shortcuts=())

    def extract_stages(sample: Sample) -> dict[Stage, dict[str, FloatArray]]:
        raw = extract_cues(read(sample.image))
        return {"raw": raw, "preprocessed": extract_cues(255 - preprocess(sample.image))}

    rows = list(map_threaded(extract_stages, selected, len(selected), progress))
    is_genuine = [sample.label == "genuine" for sample in selected]

    def probe_cue(cue: str, stage: Stage) -> Estimate:
        return compute_probe_eer(np.stack([row[stage][cue] for row in rows]), writers, is_genuine)

    return ShortcutAudit(
        shortcuts=tuple(
            Shortcut(cue=cue, eer_percent={stage: probe_cue(cue, stage) for stage in STAGES})
            for cue in rows[0]["raw"]
        )
    )


def _select_samples(samples: Samples) -> list[Sample]:
    """Select whole writers with both labels. Others would correlate the label with a data set."""
    groups = [
        group
        for group in samples.group_by_writer().values()
        if group.count_label("forged") and group.count_label("genuine")
    ]
    groups.sort(key=lambda group: derive_seed(min(group.list_image_hashes())))
    selected: list[Sample] = []
    for writer_count, group in enumerate(groups):
        if len(selected) >= MAX_IMAGES and writer_count >= FOLD_COUNT:
            break
        selected += group.samples
    return selected


def compute_probe_eer(
    features: FloatArray, writers: Sequence[str], is_genuine: Sequence[bool]
) -> Estimate:
    """Return the EER of predicting the label from `features` (samples, size), folded by writer."""
    classifier = HistGradientBoostingClassifier(
        max_iter=60,
        max_depth=4,
        min_samples_leaf=min(20, len(features) // 10),
        class_weight="balanced",
        early_stopping=False,
        random_state=0,
    )
    with threadpool_limits(1):  # On trees this small, threads only add synchronization.
        scores = cross_val_predict(
            classifier,
            features,
            is_genuine,
            groups=writers,
            cv=GroupKFold(FOLD_COUNT),
            method="decision_function",
        )
    kinds = np.where(is_genuine, "genuine", "skilled")
    trials = pd.DataFrame({"writer": writers, "kind": kinds, "score": scores.round(6)})
    return Bootstrap(trials.assign(row=trials.index), "skilled").estimate_eer_percent()
