"""Finding the signatures on one page."""

from dataclasses import dataclass, replace

import cv2
import numpy as np

from sigmodels.documents import layout
from sigmodels.documents.detection import (
    Detection,
    compute_area,
    compute_diagonal,
    compute_intersection_area,
    compute_iou,
    decode_detections,
    merge_adjacent,
    suppress_non_maxima,
)
from sigmodels.documents.layout import LARGE_FROM, SMALL_UP_TO
from sigmodels.documents.regions import FULL_PAGE, Box
from sigmodels.documents.repeats import split_repeated_signatures
from sigmodels.documents.scan import Scan
from sigmodels.documents.separation import Separation, separate_signature
from sigmodels.imaging.ink import is_light_on_dark
from sigmodels.segmenter.runtime import (
    PAGE_AREA_PX,
    THUMBNAIL_AREA_PX,
    Segmenter,
    load_default_segmenter,
)
from sigmodels.types import ImageArray

LEAST_CONFIDENCE, CERTAIN = 0.5, 0.95
LEAST_SURENESS, UNSURE_AS_COVERED = 0.68, 0.08
"""Ink that the separator is unsure of counts a little as covered, too."""
WHEN_DETECTOR_IS_SURE, WHEN_SEPARATOR_IS_SURE = (0.985, 0.45), (0.2, 0.88)
"""The least confidence and sureness with which one network makes up for the other's doubt."""
SMALLEST_PAGE_PX = 100_000


@dataclass(frozen=True)
class Candidate:
    crop: ImageArray
    """It shows the signature and nothing else, but for dust."""
    box: Box | None = None
    """On the scan. With None, the crop is the whole scan as it came."""
    confidence: float = 1
    occlusion_ratio: float = 0


def detect_signatures(
    scan: Scan, segmenter: Segmenter | None = None, assume_signature: bool = False
) -> list[Candidate]:
    """The likeliest first. With `one`, the scan's handwriting is known to be a signature."""
    found = _candidates(scan, segmenter := segmenter or load_default_segmenter(), assume_signature)
    if assume_signature:
        return found
    specimens = [part for each in found for part in _each_specimen(each)]
    if _is_whole(found):
        return specimens
    # In the thumbnail of a long row, specimens run together, and are so small as to look printed.
    parts = _each_specimen(Candidate(scan.grey))
    clean = (_as_clean_crop(part.crop, segmenter, one=False) for part in parts)
    return parts if len(parts) > max(1, len(specimens)) and all(clean) else specimens


def _as_clean_crop(grey: ImageArray, segmenter: Segmenter, one: bool) -> Candidate | None:
    found = _candidates(Scan(np.ascontiguousarray(grey)), segmenter, one)
    return found[0] if _is_whole(found) else None


def _is_whole(found: list[Candidate]) -> bool:
    return [each.box for each in found] == [None]


def _each_specimen(found: Candidate) -> list[Candidate]:
    """The detector can take specimens that stand close together for the words of one name."""
    crops, boxes = split_repeated_signatures(found.crop)
    if not crops:
        return [found]
    ink = np.concatenate([boxes[:, :2].min(axis=0), boxes[:, 2:].max(axis=0)])
    # A box on the page is that of the ink, and a crop has a margin.
    within = (boxes - np.tile(ink[:2], 2)) / np.tile(ink[2:] - ink[:2], 2) if found.box else boxes
    return [
        replace(
            found,
            crop=np.ascontiguousarray(crop),
            box=Box(*box).to_page_coordinates(found.box or FULL_PAGE),
        )
        for crop, box in zip(crops, within.tolist(), strict=True)
    ]


def _candidates(scan: Scan, segmenter: Segmenter, one: bool) -> list[Candidate]:
    size = np.tile(scan.grey.shape[::-1], 2)
    grey = scan.grey
    if inverted := is_light_on_dark(grey):
        grey = _on_white(scan.colour)
    cells, side = segmenter.run_detector(grey, THUMBNAIL_AREA_PX), np.sqrt(grey.size)
    seen = [each for each in decode_detections(cells) if each.confidence > LEAST_CONFIDENCE]
    unprinted = layout.is_unprinted(cells)
    single = bool(seen) and layout.is_single_signature(seen, cells)
    names = layout.merge_name_parts(seen) if single else merge_adjacent(seen)
    large = [each for each in names if compute_diagonal(each.box) > LARGE_FROM * side]
    if unprinted and (one or single or (not seen and layout.is_single_large_component(cells))):
        return [Candidate(grey, None, seen[0].confidence if seen else 1)]
    if layout.is_vertical_crop(seen, cells):
        for turns in 1, 3:
            if turned := _as_clean_crop(np.rot90(grey, turns), segmenter, one):
                return [replace(turned, crop=grey)]
    page, small = grey if inverted else scan.colour, []
    filled = single and any(compute_diagonal(each.box) > SMALL_UP_TO * side for each in large)
    if grey.size > SMALLEST_PAGE_PX and not filled:
        guesses = decode_detections(fine := segmenter.run_detector(page, PAGE_AREA_PX))
        small = [each for each in guesses if each.confidence > LEAST_CONFIDENCE]
        if not (small or large):
            alone = layout.is_isolated_handwriting(fine)
            small = [layout.enclose_handwriting(fine, size)] if alone else guesses[:1]
    if not (small or large) and layout.is_single_large_component(cells):
        small = [layout.enclose_handwriting(cells, size)]
    found = _of_both_sizes(large, small, side)
    if one and len(found) != 1:
        found = [Detection(size * np.array(FULL_PAGE, float), 1)]
    parts = _cut_out(segmenter, page, found)
    if not (one or filled):
        parts = [each for each in parts if not layout.is_payee_field(each[0].box / size, grey)]
    if (
        len(parts) == 1
        and compute_diagonal((part := parts[0][0]).box) > LARGE_FROM * side
        and (part.alone or (part.unprinted and single))
        and not layout.has_print_outside(part.window, cells)
    ):
        return [Candidate(grey, None, parts[0][1])]
    signatures = [
        Candidate(
            part.crop,
            Box(*(part.box / size).clip(0, 1).tolist()),
            confidence * part.confidence,
            max(part.occlusion_ratio, UNSURE_AS_COVERED * (1 - part.confidence)),
        )
        for part, confidence in parts
        if one or _is_believed(confidence, part.confidence)
    ]
    return sorted(signatures, key=lambda each: -each.confidence)


def _is_believed(confidence: float, sureness: float) -> bool:
    least = WHEN_DETECTOR_IS_SURE, WHEN_SEPARATOR_IS_SURE
    return (sureness > LEAST_SURENESS and confidence * sureness > LEAST_CONFIDENCE) or any(
        confidence > detector and sureness > separator for detector, separator in least
    )


def _cut_out(
    segmenter: Segmenter, page: ImageArray, found: list[Detection]
) -> list[tuple[Separation, float]]:
    """Boxes whose ink turns out to be the same are of one signature, which is cut out again."""

    def cut(boxes: list[Detection]) -> list[tuple[Separation, float]]:
        parts = (
            separate_signature(segmenter, page, e.box, [o.box for o in boxes if o is not e])
            for e in boxes
        )
        return [(part, each.confidence) for part, each in zip(parts, boxes, strict=True) if part]

    parts = cut(found)
    merged = merge_adjacent([Detection(part.box, confidence) for part, confidence in parts])
    return parts if len(merged) == len(parts) else cut(merged)


def _on_white(image: ImageArray) -> ImageArray:
    """Ink on a black ground may be as dim as navy, which shows in one colour only."""
    brightest = image if image.ndim == 2 else image.max(axis=2)
    gain = 255 / max(int(cv2.medianBlur(brightest, 3).max()), 32)
    return 255 - np.asarray(cv2.convertScaleAbs(brightest, alpha=gain), np.uint8)


def _of_both_sizes(large: list[Detection], small: list[Detection], side: float) -> list[Detection]:
    """The page's boxes are the more exact, but it sees a large signature in pieces."""

    def is_in_pieces(one: Detection) -> bool:
        inside = [
            e
            for e in small
            if compute_intersection_area(one.box, e.box) > 0.7 * compute_area(e.box)
        ]
        return len(large) == 1 and one.confidence > CERTAIN and len(inside) > 1

    whole = [e for e in large if compute_diagonal(e.box) > SMALL_UP_TO * side or is_in_pieces(e)]
    kept = [
        Detection(box, max(e.confidence for e in (*large, *small) if compute_iou(box, e.box) > 0.3))
        for box, _ in suppress_non_maxima([*whole, *small, *large])
    ]
    return merge_adjacent(sorted(kept, key=lambda each: -each.confidence))
