"""Decoding the detector's output into boxes, and operations on (left, top, right, bottom) boxes."""

from typing import NamedTuple

import numpy as np

from sigmodels.segmenter.runtime import DetectorOutput
from sigmodels.types import FloatArray

MIN_CELL_PROBABILITY = 0.2
MIN_VOTING_IOU = 0.4
MAX_CONTAINED_FRACTION = 0.5


class Detection(NamedTuple):
    box: FloatArray
    """Shape (4,), in pixels."""
    confidence: float


def compute_area(boxes: FloatArray) -> FloatArray:
    return (boxes[..., 2:] - boxes[..., :2]).clip(0).prod(axis=-1)


def compute_diagonal(box: FloatArray) -> float:
    return float(np.hypot(*(box[2:] - box[:2])))


def compute_intersection_area(box: FloatArray, others: FloatArray) -> FloatArray:
    corners = np.maximum(box[:2], others[..., :2]), np.minimum(box[2:], others[..., 2:])
    return compute_area(np.concatenate(corners, axis=-1))


def compute_iou(box: FloatArray, others: FloatArray) -> FloatArray:
    """Return the intersection over union of a (4,) `box` with each of the (..., 4) `others`."""
    intersection = compute_intersection_area(box, others)
    return intersection / (compute_area(box) + compute_area(others) - intersection + 1e-12)


def decode_detections(output: DetectorOutput) -> list[Detection]:
    """Cluster the cells' boxes by box voting. The result is in order of descending confidence."""
    is_voting = output.signature > MIN_CELL_PROBABILITY
    scores = output.signature[is_voting]
    boxes = output.boxes[is_voting]
    detections = []
    while len(scores):
        best_index = scores.argmax()
        in_cluster = compute_iou(boxes[best_index], boxes) > MIN_VOTING_IOU
        in_cluster[best_index] = True
        box = np.average(boxes[in_cluster], axis=0, weights=scores[in_cluster] ** 2)
        detections.append(Detection(box, float(np.sort(scores[in_cluster])[-3:].sum() / 3)))
        scores = scores[~in_cluster]
        boxes = boxes[~in_cluster]
    return suppress_non_maxima(sorted(detections, key=lambda detection: -detection.confidence))


def merge_detections(first: Detection, second: Detection) -> Detection:
    corners = np.minimum(first.box, second.box)[:2], np.maximum(first.box, second.box)[2:]
    return Detection(np.concatenate(corners), max(first.confidence, second.confidence))


def merge_adjacent(detections: list[Detection]) -> list[Detection]:
    """Merge boxes that overlap, or touch horizontally or diagonally, as parts of one name."""
    merged: list[Detection] = []
    for detection in detections:
        for index, other in enumerate(merged):
            pair = np.stack([detection.box, other.box])
            x_overlap, y_overlap = pair[:, 2:].min(axis=0) - pair[:, :2].max(axis=0)
            width, height = (pair[:, 2:] - pair[:, :2]).min(axis=0)
            is_adjacent = min(x_overlap, y_overlap) > -0.1 * height and x_overlap < 0.6 * width
            if is_adjacent or compute_intersection_area(*pair) > 0.3 * compute_area(pair).min():
                merged[index] = merge_detections(detection, other)
                break
        else:
            merged.append(detection)
    return merged


def suppress_non_maxima(detections: list[Detection]) -> list[Detection]:
    """Drop each detection that mostly contains, or is mostly contained in, an earlier one."""
    retained: list[Detection] = []
    for detection in detections:
        if not any(
            compute_intersection_area(detection.box, box)
            > MAX_CONTAINED_FRACTION * min(compute_area(detection.box), compute_area(box))
            for box, _ in retained
        ):
            retained.append(detection)
    return retained
