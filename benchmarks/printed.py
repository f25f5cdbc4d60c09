"""Signatures on printed backgrounds, rendered independently of the segmenter's training pages."""

from collections.abc import Callable

import cv2
import numpy as np
from PIL import Image, ImageDraw, ImageFont

from sigmodels.imaging.ink import binarize_ink, blur_image, compute_darkness, estimate_noise_floor
from sigmodels.types import FloatArray, ImageArray

Rng = np.random.Generator
STAMP_COLOURS = (205, 35, 50), (40, 70, 190), (120, 50, 170), (30, 130, 80)
BLUE_PEN = np.array([0.95, 0.85, 0.45])


def extract_ink(scan: ImageArray) -> FloatArray:
    """Return the darkness of the ink without the paper, cropped to its bounding box."""
    smooth = blur_image(darkness := compute_darkness(scan))
    mask = cv2.dilate(
        binarize_ink(smooth, estimate_noise_floor(smooth)).view(np.uint8), np.ones((5, 5), np.uint8)
    )
    left, top, width, height = cv2.boundingRect(mask)
    return (darkness.clip(0) * mask)[top : top + height, left : left + width]


def paste_signature(
    page: Image.Image,
    scan: ImageArray,
    x: float,
    y: float,
    width: float | None = None,
    blue: bool = False,
) -> Image.Image:
    """Return `page` with the ink of `scan` centred at (x, y), optionally rescaled to `width`."""
    ink, sheet = extract_ink(scan), np.array(page.convert("RGB"), np.float32)
    if width:
        scale = width / max(ink.shape[1], 1.6 * len(ink))
        ink = np.asarray(cv2.resize(ink, None, None, scale, scale, cv2.INTER_AREA), np.float32)
    left, top = np.clip(
        np.array([x, y]) - np.array(ink.shape[::-1]) / 2, 0, np.subtract(page.size, ink.shape[::-1])
    ).astype(int)
    sheet[top : top + len(ink), left : left + ink.shape[1]] *= 1 - ink[..., None] * (
        BLUE_PEN if blue else 1
    )
    return Image.fromarray(sheet.astype(np.uint8))


def _render_with_print(
    scan: ImageArray, draw_print: Callable[[ImageDraw.ImageDraw, int, int], None]
) -> Image.Image:
    """Centre `scan` on the print that `draw_print` renders from its width and height, at 2×."""
    height, width = extract_ink(scan).shape
    size = 2 * width, max(2 * height, width)
    background = Image.new("RGB", (2 * size[0], 2 * size[1]), "white")
    draw_print(ImageDraw.Draw(background), 2 * width, 2 * height)
    return paste_signature(background.reduce(2), scan, size[0] / 2, size[1] / 2)


def render_in_box(scan: ImageArray, rng: Rng) -> Image.Image:
    def draw_print(canvas: ImageDraw.ImageDraw, width: int, height: int) -> None:
        x, y = width, max(height, width / 2)
        half_width, half_height = rng.uniform(0.5, 0.8, 2)
        corners = (
            x - half_width * width,
            y - half_height * height,
            x + half_width * width,
            y + half_height * height,
        )
        canvas.rectangle(corners, outline="black", width=int(rng.integers(3, 24)))

    return _render_with_print(scan, draw_print)


def render_over_caption(scan: ImageArray, rng: Rng) -> Image.Image:
    def draw_print(canvas: ImageDraw.ImageDraw, width: int, height: int) -> None:
        y = max(height, width / 2) + height * rng.uniform(0.15, 0.4)
        canvas.line((0.3 * width, y, 1.7 * width, y), "black", int(rng.integers(2, 6)))
        font = ImageFont.load_default(max(width, height) * rng.uniform(0.05, 0.08))
        canvas.text((width, y + 8), "Authorised signatory", "black", font, "ma")

    return _render_with_print(scan, draw_print)


def render_under_stamp(
    scan: ImageArray, rng: Rng, colour: tuple[int, int, int] | None = None
) -> Image.Image:
    def draw_print(canvas: ImageDraw.ImageDraw, width: int, height: int) -> None:
        stamp_colour = colour or STAMP_COLOURS[rng.integers(len(STAMP_COLOURS))]
        centre = width * rng.uniform(0.75, 1.3), max(height, width / 2)
        radius = max(width, height) * rng.uniform(0.25, 0.36)
        for ring in 1, 0.72:
            canvas.circle(
                centre, ring * radius, outline=stamp_colour, width=max(3, round(radius / 32))
            )
        font = ImageFont.load_default(radius / 4.5)
        canvas.multiline_text(
            centre, "NORTH\nHARBOUR\nCOMPANY", stamp_colour, font, "mm", align="center"
        )

    return _render_with_print(scan, draw_print)


def render_letter(scans: list[ImageArray], size: tuple[int, int] = (1654, 2339)) -> Image.Image:
    """Return a letter with the signatures in `scans` side by side at the bottom."""
    canvas, unit = ImageDraw.Draw(page := Image.new("RGB", size, "white")), size[0] / 60
    font, line = (
        ImageFont.load_default(unit),
        "The undersigned agree to the terms that are set out above, and ",
    )
    for number in range(22):
        canvas.text(
            (7 * unit, (10 + 1.6 * number) * unit), (2 * line)[3 * number :][:92], "black", font
        )
    for index, scan in enumerate(scans or [None]):
        canvas.text(((8 + 27 * index) * unit, 52 * unit), "Yours faithfully,", "black", font)
        canvas.text(((8 + 27 * index) * unit, 63 * unit), "Managing director", "black", font)
        if scan is not None:
            canvas = ImageDraw.Draw(
                page := paste_signature(page, scan, (16 + 27 * index) * unit, 58 * unit, 15 * unit)
            )
    return page


PRINT_CONDITIONS: dict[str, Callable[[ImageArray, Rng], Image.Image]] = {
    "in a box": render_in_box,
    "over a caption": render_over_caption,
    "under a coloured stamp": render_under_stamp,
}
