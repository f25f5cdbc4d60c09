"""Simulated capture conditions. Each maps a clean 300-dpi scan to the bytes of a file."""

import io
from collections.abc import Callable
from typing import Any

import cv2
import numpy as np
from numpy.random import Generator
from PIL import Image

from sigmodels.imaging.scan_simulation import simulate_bitonal_scan
from sigmodels.types import FloatArray, ImageArray

Condition = Callable[[ImageArray, Generator], bytes]
A4_PX = 3508, 2480


def _encode_image(image: Any, format: str = "BMP", **options: Any) -> bytes:
    buffer = io.BytesIO()
    pixels = image if image.dtype == bool else np.clip(image, 0, 255).astype(np.uint8)
    Image.fromarray(pixels).save(buffer, format, **options)
    return buffer.getvalue()


def _pad_scan(scan: ImageArray, margin: int) -> ImageArray:
    return np.pad(scan, margin, constant_values=np.median(scan))


def _compute_coverage(scan: ImageArray) -> FloatArray:
    """Return the ink coverage of each pixel, from 0 to 1."""
    paper = np.percentile(scan, 35)
    return np.clip((paper - scan) / (paper - np.percentile(scan, 0.1)), 0, 1)


def _rotate_scan(scan: ImageArray, degrees: float) -> ImageArray:
    image, paper = Image.fromarray(scan), int(np.median(scan))
    return np.asarray(image.rotate(degrees, Image.Resampling.BICUBIC, True, fillcolor=paper))


def _sample_sign(magnitude: float, rng: Generator) -> float:
    return magnitude * rng.choice([-1, 1])


def simulate_photograph(scan: ImageArray, rng: Generator) -> bytes:
    """Add rotation, perspective, a shadow, blur and noise, on a dark background."""
    sheet = _pad_scan(scan, 150).astype(np.float32)
    height, width = sheet.shape
    corners = np.array([[0, 0], [width, 0], [width, height], [0, height]], dtype=np.float32)
    rotation = cv2.getRotationMatrix2D((width / 2, height / 2), rng.uniform(-8, 8), 1)
    moved = corners @ rotation[:, :2].T + rotation[:, 2] + rng.normal(0, 0.015 * width, (4, 2))
    homography = cv2.getPerspectiveTransform(corners, (1.3 * moved).astype(np.float32))
    size = round(1.3 * width), round(1.3 * height)
    warped = cv2.warpPerspective(sheet, homography, size, flags=cv2.INTER_CUBIC, borderValue=(70,))
    y, x = np.ogrid[-1 : 1 : size[1] * 1j, -1 : 1 : size[0] * 1j]
    shadow_axis = x * np.cos(angle := rng.uniform(0, 2 * np.pi)) + y * np.sin(angle)
    light = (0.75 + 0.17 * np.tanh(12 * shadow_axis)) * (1 - 0.08 * (x**2 + y**2))
    grey = cv2.GaussianBlur(warped * light, (0, 0), 0.8) + rng.normal(0, 2, warped.shape)
    return _encode_image(grey[..., None] * [1, 0.96, 0.88], "JPEG", quality=88)


def recolour_ink(scan: ImageArray, rng: Generator) -> bytes:
    ink = rng.choice([[30, 50, 170], [200, 30, 40], [20, 120, 70]])
    paper = np.array([250, 246, 230])
    return _encode_image(paper + _compute_coverage(scan)[..., None] * (ink - paper))


def _draw_lines(scan: ImageArray, lines: list[list[float]], strength: float) -> bytes:
    printing = np.zeros_like(scan)
    for left, top, right, bottom in np.rint(lines).astype(int).tolist():
        cv2.line(printing, (left, top), (right, bottom), (255,), 2, cv2.LINE_AA)
    return _encode_image(scan * (1 - strength * printing / 255))


def add_ruled_lines(scan: ImageArray, rng: Generator) -> bytes:
    sheet, skew = _pad_scan(scan, 40), rng.uniform(-6, 6)
    rows = np.arange(rng.uniform(10, 90), len(sheet), 95)  # 8 mm apart.
    return _draw_lines(sheet, [[0, y, sheet.shape[1], y + skew] for y in rows], 0.25)


def add_signing_line(scan: ImageArray, rng: Generator) -> bytes:
    """Draw a black line through the lower part of the signature."""
    sheet = _pad_scan(scan, 80)
    y = float(np.percentile(np.nonzero(_compute_coverage(sheet) > 0.5)[0], 85))
    return _draw_lines(sheet, [[40, y, sheet.shape[1] - 40, y + rng.uniform(-4, 4)]], 0.8)


def add_box(scan: ImageArray, rng: Generator) -> bytes:
    sheet = _pad_scan(scan, 50)
    margin, (bottom, right) = 50, np.array(sheet.shape) - 50
    corners = [[margin, margin], [right, margin], [right, bottom], [margin, bottom]]
    return _draw_lines(sheet, [corners[i - 1] + corners[i] for i in range(4)], 0.8)


def add_dust(scan: ImageArray, rng: Generator) -> bytes:
    sheet = _pad_scan(scan, 60)
    for x, y in rng.integers(0, sheet.shape[::-1], (60, 2)).tolist():
        cv2.circle(sheet, (x, y), int(rng.integers(1, 3)), (int(rng.integers(40, 150)),), -1)
    return _encode_image(sheet)


def _paste_on_a4(scan: ImageArray, rng: Generator) -> ImageArray:
    page = np.full(A4_PX, np.median(scan), dtype=np.uint8)
    top, left = rng.integers(100, np.array(A4_PX) - scan.shape - 100)
    page[top : top + scan.shape[0], left : left + scan.shape[1]] = scan
    return page


def _create_resize_condition(factor: float) -> Condition:
    method = cv2.INTER_AREA if factor < 1 else cv2.INTER_CUBIC
    return lambda scan, rng: _encode_image(cv2.resize(scan, None, None, factor, factor, method))


def _simulate_tablet(scan: ImageArray) -> FloatArray:
    return np.clip(1.3 * _compute_coverage(scan) - 0.1, 0, 1)


CONDITIONS: dict[str, Condition] = {
    "photograph": simulate_photograph,
    "coloured ink": recolour_ink,
    "ruled paper": add_ruled_lines,
    "signing line": add_signing_line,
    "box": add_box,
    "dust": add_dust,
    "A4 page": lambda scan, rng: _encode_image(_paste_on_a4(scan, rng)),
    "PDF": lambda scan, rng: _encode_image(_pad_scan(scan, 100), "PDF", resolution=300),
    "1-bit cheque": lambda scan, rng: _encode_image(
        simulate_bitonal_scan(scan, rng) > 0, "TIFF", compression="group4"
    ),
    "tablet": lambda scan, rng: _encode_image(
        np.dstack([np.zeros_like(scan), 255 * _simulate_tablet(scan)]), "PNG", compress_level=1
    ),
    "tablet, light on dark": lambda scan, rng: _encode_image(25 + 220 * _simulate_tablet(scan)),
    "broader pen": lambda scan, rng: _encode_image(cv2.erode(scan, np.ones((3, 3)))),
    "half size": _create_resize_condition(0.5),
    "double size": _create_resize_condition(2),
    "JPEG 60": lambda scan, rng: _encode_image(scan, "JPEG", quality=60),
    "turned 15°": lambda scan, rng: _encode_image(_rotate_scan(scan, _sample_sign(15, rng))),
    "quarter turns": lambda scan, rng: _encode_image(np.rot90(scan, int(rng.integers(1, 4)))),
}
