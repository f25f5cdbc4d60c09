"""A segmenter's detection rates on pages with ground-truth boxes."""

from collections.abc import Iterable, Sequence

import cv2
import numpy as np
from PIL import Image

from sigmodels.documents.detection import compute_iou
from sigmodels.documents.sample import extract_samples
from sigmodels.documents.scan import Scan
from sigmodels.errors import NoSignatureError
from sigmodels.seeds import create_rng
from sigmodels.segmenter import examples
from sigmodels.segmenter.runtime import Segmenter
from sigmodels.synthetic.pages.sheet import PageAssets
from sigmodels.types import FloatArray, FrozenModel

MIN_IOU = 0.5


class DetectionRates(FrozenModel):
    signatures: int = 0
    found: int = 0
    ranked_first: int = 0
    false_finds: int = 0
    """False positives on signed pages."""
    unsigned_pages: int = 0
    unsigned_with_none: int = 0

    def format_summary(self) -> str:
        return (
            f"It finds {self.found} of {self.signatures} signatures, and {self.false_finds} other "
            f"things on their pages. It finds nothing on {self.unsigned_with_none} of "
            f"{self.unsigned_pages} unsigned pages."
        )


def compute_detection_rates(
    pages: Iterable[tuple[Scan, Sequence[FloatArray]]], segmenter: Segmenter | None = None
) -> DetectionRates:
    """Count hits and false positives. Each page has its true boxes, in fractions of the page."""
    counts = dict(DetectionRates())
    for scan, true_boxes in pages:
        try:
            boxes = np.array([sample.box for sample in extract_samples(scan, segmenter=segmenter)])
        except NoSignatureError:
            boxes = np.zeros((0, 4))
        if not len(true_boxes):
            counts["unsigned_pages"] += 1
            counts["unsigned_with_none"] += not len(boxes)
            continue
        hits = np.array([compute_iou(box, boxes) >= MIN_IOU for box in true_boxes])
        counts["signatures"] += len(true_boxes)
        counts["found"] += int(hits.any(axis=1).sum())
        counts["ranked_first"] += int(hits[:, :1].any())
        counts["false_finds"] += int((~hits.any(axis=0)).sum())
    return DetectionRates(**counts)


def evaluate_on_synthetic_pages(segmenter: Segmenter, count: int, seed: int) -> DetectionRates:
    assets = PageAssets.from_seed(count, seed)
    rng = create_rng(seed, "measured pages")

    def generate_page() -> tuple[Scan, Sequence[FloatArray]]:
        page = examples.generate_page(assets, rng)
        scan = Scan.from_image(Image.fromarray(cv2.resize(page.image, None, fx=2, fy=2)))
        return scan, list(page.boxes / np.tile(page.pen.shape[::-1], 2))

    return compute_detection_rates((generate_page() for _ in range(count)), segmenter)
