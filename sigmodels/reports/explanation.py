"""Explanation images: the signature's location, its mismatched strokes and its original."""

import io
from collections.abc import Mapping, Sequence
from dataclasses import replace

import cv2
import numpy as np
from PIL import Image, ImageDraw, ImageFont

from sigmodels.documents.document import Document
from sigmodels.documents.regions import Box
from sigmodels.documents.sample import SignatureSample
from sigmodels.inference.copies.detector import CopyMatch
from sigmodels.inference.decision import Assessment
from sigmodels.inference.model import VerificationModel
from sigmodels.types import FloatArray, ImageArray

PANEL_SIZE = np.array([600, 300])
PAGE_PX = 600
MARGIN_PX = 24
HEADER_PX = 54
TITLE_PX = 30
INK_COLOUR = (40, 48, 66)
MISMATCH_COLOUR = (220, 38, 38)
ORIGINAL_COLOUR = (150, 190, 240)
BOX_COLOUR = (20, 90, 220)
MISMATCH_LOG10_RANGE = 0.0, -1.0
"""A stroke turns from ink to red as its local log10 ratio falls from the first to the second."""
_OVERSAMPLING = 2


def render_panels(
    model: VerificationModel,
    document: Document,
    assessment: Assessment,
    references: Sequence[SignatureSample],
) -> dict[str, bytes]:
    """Render the explanation of one signature.

    Args:
        model: The model that assessed it.
        document: The document that holds it.
        assessment: Its assessment. If it is a copy, a panel shows the registration.
        references: The signer's references, of which the nearest is shown.

    Returns:
        PNG files with no text in them, by title.
    """
    sample = assessment.sample
    nearest = model.find_nearest_reference(assessment.sample, references)
    (scan,) = replace(document, page=sample.page, box=None).iter_pages()
    images = {
        "Questioned. Strokes that disagree are red.": _render_mismatch_map(model, sample, nearest),
        f"Nearest reference: {nearest.name}": _render_mismatch_map(model, nearest, sample),
        f"Where it was found, on page {sample.page}": draw_boxes(scan.colour, {1: sample.box}),
    }
    if assessment.copy_of:
        images["Laid over its original, which is pale blue"] = _render_overlay(
            sample, assessment.copy_of
        )
    return {title: to_png(image) for title, image in images.items()}


def compose_panels(verdict: str, panels: Mapping[str, bytes]) -> bytes:
    """Return one PNG with `verdict` as the heading, and the titled `panels` in two columns."""
    images = [(title, Image.open(io.BytesIO(panel))) for title, panel in panels.items()]
    rows = [images[start : start + 2] for start in range(0, len(images), 2)]
    heights = [TITLE_PX + max(panel.height for _, panel in row) + MARGIN_PX for row in rows]
    canvas = Image.new(
        "RGB", (2 * PANEL_SIZE[0] + 3 * MARGIN_PX, HEADER_PX + sum(heights)), "white"
    )
    draw = ImageDraw.Draw(canvas)
    draw.text((MARGIN_PX, 14), verdict.capitalize(), INK_COLOUR, ImageFont.load_default(22))
    for row_index, row in enumerate(rows):
        for column, (title, image) in enumerate(row):
            x, y = (
                MARGIN_PX + column * (PANEL_SIZE[0] + MARGIN_PX),
                HEADER_PX + sum(heights[:row_index]),
            )
            caption = title if len(title) < 70 else f"{title[:19]}...{title[-46:]}"
            draw.text((x, y), caption, INK_COLOUR, ImageFont.load_default(16))
            canvas.paste(image, (x, y + TITLE_PX))
    return to_png(canvas)


def draw_boxes(page: ImageArray, boxes: Mapping[int, Box], numbered: bool = False) -> Image.Image:
    """Return a thumbnail of `page` with a rectangle around each box."""
    image = Image.fromarray(page).convert("RGB")
    image.thumbnail((PAGE_PX, PAGE_PX))
    draw = ImageDraw.Draw(image)
    size = np.tile(image.size, 2)
    draw.rectangle((0, 0, image.width - 1, image.height - 1), outline="lightgrey")
    for number, box in boxes.items():
        left, top, right, bottom = (size * box + [-4, -4, 4, 4]).clip(0, size - 1).tolist()
        draw.rectangle((left, top, right, bottom), outline=BOX_COLOUR, width=2)
        if numbered:
            font = ImageFont.load_default(18)
            draw.text(
                (left + 4, top + 2),
                str(number),
                BOX_COLOUR,
                font,
                stroke_width=2,
                stroke_fill="white",
            )
    return image


def to_png(image: Image.Image) -> bytes:
    buffer = io.BytesIO()
    image.save(buffer, "PNG", compress_level=3)
    return buffer.getvalue()


def _render_mismatch_map(
    model: VerificationModel, sample: SignatureSample, other: SignatureSample
) -> Image.Image:
    ratios = model.compute_local_ratios(other, sample)
    strokes = sample.strokes
    positions = (model.bundle.preprocessing.project_points(strokes) * ratios.shape[::-1] - 0.5)[
        None
    ]
    start, end = MISMATCH_LOG10_RANGE
    mismatch = np.clip((np.nan_to_num(ratios) - start) / (end - start), 0, 1).astype(np.float32)
    point_mismatch = cv2.remap(mismatch, positions.astype(np.float32), None, cv2.INTER_LINEAR)[0]
    colours = np.rint(
        INK_COLOUR + point_mismatch[:, None] * np.subtract(MISMATCH_COLOUR, INK_COLOUR)
    ).astype(int)
    return _render_points(
        strokes.to_frame_coordinates(strokes.points), colours, np.full(len(colours), 1.8)
    )


def _render_overlay(questioned: SignatureSample, match: CopyMatch) -> Image.Image:
    """Warp all stroke points by an affine fit to the registration, plus its smoothed residuals."""
    source, transformed, _ = match.registration
    points = questioned.strokes.points @ np.array([1, 1j])
    weights = np.exp(-((np.abs(points[:, None] - source) / 12) ** 2)) + 1e-30
    bases = [np.column_stack([z, z.conj(), np.ones(len(z))]) for z in (source, points)]
    affine = np.linalg.lstsq(bases[0], transformed)[0]
    warped = bases[1] @ affine + weights @ (transformed - bases[0] @ affine) / weights.sum(axis=1)
    original = match.original.skeleton.points
    both = np.concatenate([original, warped])
    counts = len(original), len(warped)
    colours = np.repeat([ORIGINAL_COLOUR, INK_COLOUR], counts, axis=0)
    radii = np.repeat([4, 1.1], counts)
    return _render_points(np.column_stack([both.real, both.imag]), colours, radii)


def _render_points(points: FloatArray, colours: np.ndarray, radii: FloatArray) -> Image.Image:
    points = points - (points.max(axis=0) + points.min(axis=0)) / 2
    points = _OVERSAMPLING * (
        PANEL_SIZE / 2 + points * ((PANEL_SIZE - 16) / np.ptp(points, axis=0)).min()
    )
    canvas = Image.new("RGB", tuple(_OVERSAMPLING * PANEL_SIZE), "white")
    draw = ImageDraw.Draw(canvas)
    for point, colour, radius in zip(
        points.tolist(), colours.tolist(), radii.tolist(), strict=True
    ):
        draw.circle(point, radius * _OVERSAMPLING, tuple(colour))
    return canvas.reduce(_OVERSAMPLING)
