"""Kulkarni and Wagh: the protocol of their Siamese network, and its two baselines."""

import numpy as np
from sklearn.ensemble import RandomForestClassifier
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

from sigmodels.data.dataset import ImageDataset
from sigmodels.data.manifest import Samples
from sigmodels.data.pairs import Pairs
from sigmodels.imaging.ink import resize_image
from sigmodels.papers.protocols import (
    PaperProtocol,
    SamplesByWriter,
    require_sample_counts,
    select_writers,
)
from sigmodels.papers.results import build_published_table
from sigmodels.types import FloatArray

SIAMESE = "Siamese"
SVM = "SVM"
FOREST = "Random forest"
METRICS = "accuracy", "false_accept", "false_reject", "f1", "eer", "auc"
PUBLISHED = build_published_table(
    METRICS,
    {
        SIAMESE: (90.1, 11.69, 8.1, 90.26, 10.08, 96.75),
        SVM: (76.57, 39.92, 6.88, 79.86),
        FOREST: (76.36, 35.08, 12.15, 78.77),
    },
)
BASELINE_PX = 64


PROTOCOLS = {
    "published": PaperProtocol(
        title="As packed: the test images are trained on", kind="uncropped", unseen=False
    ),
    "unseen": PaperProtocol(
        title="Test writers taken out of training", kind="uncropped", unseen=True
    ),
    "strokes": PaperProtocol(
        title="Test writers taken out, and strokes only", kind="strokes", unseen=True
    ),
}


def split_samples(writers: SamplesByWriter, unseen: bool) -> tuple[Samples, Samples]:
    """Return the training and test samples. The last third of the writers are Kaggle's `test/`."""
    require_sample_counts(writers, min_genuine=2, min_forged=1)
    names = list(writers)
    train_count = len(names) - len(names) // 3
    return select_writers(writers, names[:train_count] if unseen else names), select_writers(
        writers, names[train_count:]
    )


def score_baselines(
    train: tuple[ImageDataset, Pairs], test: tuple[ImageDataset, Pairs], seed: int
) -> dict[str, FloatArray]:
    """Fit the SVM and the forest on standardized pixel differences, and score the test pairs."""
    scaler = StandardScaler()
    genuine = ~train[1].forged
    train_features = scaler.fit_transform(_compute_differences(*train))
    test_features = scaler.transform(_compute_differences(*test))
    forest = RandomForestClassifier(100, random_state=seed % 2**32).fit(train_features, genuine)
    return {
        SVM: SVC(kernel="rbf").fit(train_features, genuine).decision_function(test_features),
        FOREST: forest.predict_proba(test_features)[:, 1] - 0.5,
    }


def _compute_differences(dataset: ImageDataset, pairs: Pairs) -> FloatArray:
    small = np.array(
        [resize_image(image, BASELINE_PX, BASELINE_PX).ravel() for image in dataset.pixels], float
    )
    return np.abs(small[pairs.indices[:, 0]] - small[pairs.indices[:, 1]])
