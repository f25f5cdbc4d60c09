"""A signature that was detected on a page, cropped and traced."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from sigmodels.documents.finder import Candidate, detect_signatures
from sigmodels.documents.regions import FULL_PAGE, Box
from sigmodels.documents.scan import Scan
from sigmodels.errors import NoSignatureError, TooFewPixelsError, UnusableImageError
from sigmodels.imaging.preprocessing import PreprocessingConfig
from sigmodels.imaging.signature_area import crop_and_trace, find_ink, is_uniform, locate_ink
from sigmodels.imaging.skeleton import Skeleton
from sigmodels.imaging.strokes import Strokes, trace_strokes
from sigmodels.segmenter.runtime import PAGE_AREA_PX, Segmenter
from sigmodels.types import ImageArray

MIN_STROKE_LENGTH_PX = 520
"""At the standard size, the minimum total stroke length of a signature detected on a page."""
EDGE_TOLERANCE = 0.01


@dataclass(frozen=True)
class SignatureSample:
    name: str
    crop: ImageArray
    """Shape (H, W), with the print removed."""
    strokes: Strokes
    page: int = 1
    box: Box = FULL_PAGE
    confidence: float = 1
    occlusion_ratio: float = 0
    """The fraction of the signature's neighbourhood in which print could hide a stroke."""
    edge_crossings: tuple[int, int] = 0, 0
    """The number of strokes that cross the left or right image border, and the top or bottom."""
    bitonal: bool = False

    @classmethod
    def from_crop(cls, name: str, crop: ImageArray) -> "SignatureSample":
        return cls(name, crop, trace_strokes(find_ink(crop)))

    @cached_property
    def skeleton(self) -> Skeleton:
        return Skeleton.from_strokes(self.strokes)

    @property
    def location(self) -> str:
        return f"page {self.page}, box {','.join(f'{coordinate:.2f}' for coordinate in self.box)}"

    def render_image(self, preprocessing: PreprocessingConfig) -> ImageArray:
        """Return the model's (height, width) input image."""
        return preprocessing.preprocess_crop(self.crop, self.strokes)


def extract_samples(
    scan: Scan, name: str = "", assume_signature: bool = False, segmenter: Segmenter | None = None
) -> list[SignatureSample]:
    """Detect, crop and trace the signatures of a page, for training, evaluation and serving.

    Args:
        scan: The page, or a region of it.
        name: The name to give the samples.
        assume_signature: Treat the handwriting as one signature, whatever the detector predicts.
        segmenter: The networks to use in place of the default ones.

    Returns:
        At least one sample.

    Raises:
        NoSignatureError: No usable signature was detected.
    """
    samples = []
    message = "shows no handwriting that looks like one"
    candidates = (
        [] if is_uniform(scan.grey) else detect_signatures(scan, segmenter, assume_signature)
    )
    for candidate in candidates:
        try:
            samples.append(_trace_candidate(candidate, scan, name))
        except UnusableImageError as error:
            message = str(error)
    if samples:
        return samples
    try:
        locate_ink(scan.grey)  # Its errors distinguish a blank page, a dot and a line.
    except UnusableImageError as error:
        # On a whole page, ink with too few pixels is a printed word.
        if scan.grey.size < PAGE_AREA_PX or not isinstance(error, TooFewPixelsError):
            message = str(error)
    raise NoSignatureError(message)


def _trace_candidate(candidate: Candidate, scan: Scan, name: str) -> SignatureSample:
    crop, strokes, located = crop_and_trace(candidate.crop)
    if candidate.box and len(strokes.points) < MIN_STROKE_LENGTH_PX:
        raise UnusableImageError("has only scratches")
    box = candidate.box or Box(*located.box.tolist())
    at_border = np.array([box.left, box.top, 1 - box.right, 1 - box.bottom]) < EDGE_TOLERANCE
    crossings = np.where(at_border, located.edge_crossings, 0)
    if at_border.sum() > 2:  # In a tight crop, every border touches the tip of a stroke.
        crossings -= 1
    pixels = box.crop_image(scan.grey)[::3, ::3]
    return SignatureSample(
        name,
        crop,
        strokes,
        scan.page,
        box.to_page_coordinates(scan.box).round_coordinates(),
        round(candidate.confidence, 3),
        candidate.occlusion_ratio,
        (int(crossings[::2].max()), int(crossings[1::2].max())),
        bitonal=bool(((pixels == 0) | (pixels == 255)).all()),
    )
