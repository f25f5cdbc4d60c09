"""Signatures and other handwriting as (H, W) ink coverage from 0 to 255, to composite on a page."""

from collections.abc import Sequence

import cv2
import numpy as np
from PIL import Image, ImageDraw
from skimage.morphology import skeletonize

from sigmodels.synthetic.movement import Gesture, Points
from sigmodels.synthetic.pages.sampling import (
    Rng,
    binarize_coverage,
    choose_item,
    sample_log_uniform,
    sample_noise,
)
from sigmodels.synthetic.pages.typefaces import Font, TextKind
from sigmodels.synthetic.scripts import (
    LETTERS,
    generate_characters,
    generate_cursive,
    generate_scrawl,
)
from sigmodels.synthetic.writers import WriterModel
from sigmodels.types import ImageArray

DIAGONAL_PX = 520
NOTE_HEIGHT_PX = 64


def render_signature(fonts: Sequence[Font], rng: Rng) -> ImageArray:
    """Render a signature of one or more parts, adjacent or stacked, level or rotated."""
    lines = _render_part(fonts, rng)
    if (kind := rng.random()) < 0.4:
        parts = [lines, *(_render_part(fonts, rng) for _ in range(choose_item([1, 1, 1, 2], rng)))]
        lines = _join_parts(parts, kind < 0.04 and len(parts) == 2, rng)
    if rng.random() < 0.17:
        lines = _add_underline(lines, rng)
    if rng.random() < 0.2:
        rotated = Image.fromarray(lines).rotate(rng.normal(22, 18), Image.Resampling.BILINEAR, True)
        lines = _crop_to_ink(np.uint8(255) * (np.asarray(rotated) > 64))
    return _apply_pen(lines, sample_log_uniform(1.6, 8.5, rng), rng)


def _render_part(fonts: Sequence[Font], rng: Rng) -> ImageArray:
    """Render a centre line from the pen model, or from a warped name in one of `fonts`."""
    if rng.random() < 0.3:
        font = choose_item(fonts, rng)
        initials = rng.integers(0, 3)
        words = [font.sample_word("prose", rng).title() for _ in range(rng.integers(1, 3))]
        name = [*words[:-1], *(font.sample_word("capitals", rng)[0] + "." for _ in range(initials))]
        lines = _trace_text(
            " ".join([*name, words[-1] + font.sample_word("prose", rng)[:3].lower()]), font, rng
        )
        return _add_flourish(lines, rng) if rng.random() < 0.4 else lines
    scripts = 2 * [generate_cursive] + 2 * [_generate_initials] + 2 * [generate_scrawl]
    script = choose_item([*scripts, _generate_sweeps], rng)
    gestures = generate_characters(rng) if rng.random() < 0.17 else script(rng)
    model = WriterModel(
        gestures, rng.uniform(-0.3, 1), rng.normal(0.05, 0.1), rng.uniform(0, 0.025)
    )
    paths = model.add_variation(rng.uniform(0.03, 0.25), rng).sample_trajectories(rng)
    vertical_scale = sample_log_uniform(0.6, 1.9, rng)
    lines = _rasterize_paths([path.real - 1j * vertical_scale * path.imag for path in paths])
    return _add_flourish(lines, rng) if rng.random() < 0.12 else lines


def _join_parts(parts: Sequence[ImageArray], stacked: bool, rng: Rng) -> ImageArray:
    """Concatenate `parts`, each randomly cropped and scaled, and return the centre line."""
    height = 2 * NOTE_HEIGHT_PX
    resized = list[ImageArray]()
    for image in parts:
        crop_width = (
            image.shape[1] if stacked else int(len(image) * sample_log_uniform(0.5, 6, rng)) + 8
        )
        part = _crop_to_ink(cv2.dilate(_crop_to_ink(image)[:, :crop_width], np.ones((3, 3))))
        part_height = int(height * (1 if stacked else rng.uniform(0.55, 1.15)))
        width = int(np.clip(part.shape[1] * part_height / len(part), 8, 6 * height))
        resized.append(np.asarray(cv2.resize(part, (width, part_height)), np.uint8))
    canvas = np.zeros((4 * height, sum(image.shape[1] + 2 * height for image in resized)), np.uint8)
    left = 0
    baseline = int(1.4 * height)
    for image in resized:
        top = baseline - len(image) + int(height * rng.uniform(-0.15, 0.2))
        canvas[top : top + len(image), left : left + image.shape[1]] |= image
        left += int(height * sample_log_uniform(0.12, 1.1, rng))
        if stacked:
            baseline += int(0.85 * height)
        else:
            left += image.shape[1]
    canvas = _crop_to_ink(canvas)
    scale = DIAGONAL_PX / np.hypot(*canvas.shape)
    return np.uint8(255) * skeletonize(
        cv2.resize(canvas, None, None, scale, scale, cv2.INTER_AREA) > 40
    )


def render_stray_mark(rng: Rng) -> ImageArray:
    """Render a strike-through, an underline, a tick or a circle."""
    direction = np.exp(1j * choose_item([0, 0, -1, -1.2, -1.57], rng) + 1j * rng.normal(0, 0.1))
    targets, curvatures = choose_item(
        [
            ([0, direction], [rng.normal(0, 0.15)]),
            ([0, direction], [rng.normal(0, 0.15)]),
            ([0, 0.2 + 0.3j, 1 - 0.9j], [0, rng.normal(0, 0.3)]),
            ([0, 1, rng.normal(0, 0.1) + 0.1j], [rng.uniform(1.5, 3.2)] * 2),
        ],
        rng,
    )
    path = Gesture(
        np.array(targets, complex), np.array(curvatures), np.full(len(curvatures), 0.8)
    ).compute_trajectory()
    return _apply_pen(_rasterize_paths([path]), sample_log_uniform(1.5, 6, rng), rng)


def render_note(fonts: Sequence[Font], text_kind: TextKind, rng: Rng) -> ImageArray:
    """Render one line of handwritten words or digits."""
    count = int(rng.integers(1, 3 if text_kind == "digits" else 5))
    if text_kind == "prose" and rng.random() < 0.35:
        model = WriterModel(
            _generate_words(count + 1, rng), rng.uniform(-0.2, 0.6), 0
        ).add_variation(0.08, rng)
        lines = _rasterize_paths([path.conj() for path in model.sample_trajectories(rng)])
    else:
        font = choose_item(fonts, rng)
        lines = _trace_text(
            "  ".join(font.sample_word(text_kind, rng) for _ in range(count)) + "1", font, rng
        )
    return _apply_pen(lines, sample_log_uniform(0.025, 0.09, rng) * min(len(lines), 110), rng)


def _generate_words(count: int, rng: Rng) -> list[Gesture]:
    gestures = []
    left = 0.0
    for _ in range(count):
        strokes = [(left, 0.2, 0.0)]
        for _ in range(rng.integers(2, 8)):
            letter = choose_item(list(LETTERS.values()), rng)
            strokes += [(left + x, y, curvature) for x, y, curvature in letter]
            left += max(x for x, _, _ in letter) + 0.1
        x, y, curvatures = np.array(strokes).T
        gestures.append(Gesture(x + 1j * y, curvatures[1:], np.full(len(x) - 1, 0.7)))
        left += rng.uniform(1.2, 2.5)
    return gestures


def _generate_initials(rng: Rng) -> list[Gesture]:
    """Plan initials and a surname, with a random gap between them."""
    first = choose_item([generate_cursive, generate_scrawl], rng)(rng)[: rng.integers(1, 3)]
    last = generate_cursive(rng)
    left = max(gesture.targets.real.max() for gesture in first) + rng.uniform(-0.5, 3)
    return first + [
        Gesture(gesture.targets + left, gesture.curvatures, gesture.delays) for gesture in last
    ]


def _generate_sweeps(rng: Rng) -> list[Gesture]:
    """Plan a few large strokes with no letters."""
    gestures = []
    for _ in range(rng.integers(1, 3)):
        count = int(rng.integers(4, 12))
        offsets = np.linspace(0, rng.uniform(0, 12), count)
        targets = offsets + rng.normal(0, 1.8, count) + 1j * rng.normal(0, 1.8, count)
        curvatures = rng.normal(0, rng.uniform(0.4, 1.8), count - 1).clip(-4, 4)
        gestures.append(Gesture(targets, curvatures, np.full(count - 1, rng.uniform(0.45, 0.9))))
    return gestures


def _rasterize_paths(paths: Sequence[Points]) -> ImageArray:
    """Draw `paths` one pixel wide."""
    points = np.concatenate(paths)
    corner = complex(points.real.min(), points.imag.min())
    size = np.ptp([points.imag, points.real], 1)
    scale = DIAGONAL_PX / np.hypot(*size)
    lines = np.zeros((scale * size + 2).astype(int), np.uint8)
    scaled = [scale * (path - corner) for path in paths]
    cv2.polylines(lines, [np.int32(np.c_[line.real, line.imag]) for line in scaled], False, (255,))  # type: ignore[misc]
    return lines


def _trace_text(text: str, font: Font, rng: Rng) -> ImageArray:
    """Return the centre lines of `text` after a random shear and elastic warp."""
    face = font.load_face(NOTE_HEIGHT_PX)
    canvas = Image.new("L", (int(face.getlength(text)) + 3 * NOTE_HEIGHT_PX, 3 * NOTE_HEIGHT_PX))
    ImageDraw.Draw(canvas).text((1.5 * NOTE_HEIGHT_PX, 2 * NOTE_HEIGHT_PX), text, 255, face, "ls")
    shape = canvas.height, canvas.width
    y, x = np.indices(shape, np.float32)
    height = y - 2 * NOTE_HEIGHT_PX
    x += rng.uniform(-0.15, 0.6) * height + rng.uniform(2, 4) * sample_noise(shape, 24, rng)
    y += rng.uniform(2.5, 5) * sample_noise(shape, 26, rng)
    y += height * 0.2 * sample_noise((1, canvas.width), 50, rng)
    warped = _crop_to_ink(cv2.remap(np.asarray(canvas), x, y, cv2.INTER_LINEAR))
    scale = min(DIAGONAL_PX / np.hypot(*warped.shape), 2.5)
    resized = cv2.resize(warped, None, None, scale, scale * sample_log_uniform(0.9, 1.7, rng))
    return np.uint8(255) * skeletonize(resized > 70)


def _add_flourish(lines: ImageArray, rng: Rng) -> ImageArray:
    height, width = (padded := np.pad(lines, 30)).shape
    count = int(rng.integers(2, 5))
    targets = width * (np.arange(count) % 2 * 0.7 + rng.uniform(0, 0.3, count))
    targets = targets + 1j * height * rng.uniform(0.3, 0.95, count)
    path = Gesture(
        targets, rng.normal(0, 0.4, count - 1), np.full(count - 1, 0.6)
    ).compute_trajectory()
    cv2.polylines(padded, [np.int32(np.c_[path.real, path.imag])], False, (255,))  # type: ignore[list-item]
    return padded


def _add_underline(lines: ImageArray, rng: Rng) -> ImageArray:
    """Add a slightly curved stroke under or through `lines`."""
    height, width = (padded := np.pad(lines, [(0, 30), (0, 0)])).shape
    x = np.linspace(rng.uniform(0, 0.3), rng.uniform(0.6, 1), 60)
    arc = choose_item([-1, 1], rng) * rng.uniform(0.03, 0.25) * (x - x.mean()) ** 2
    y = (height - 15) * min(rng.uniform(0.5, 1.5), 1) + width * (
        arc + rng.normal(0, 0.03) * (x - 0.5)
    )
    cv2.polylines(padded, [np.int32(np.c_[width * x, y])], False, (255,))  # type: ignore[list-item]
    return padded


def _apply_pen(lines: ImageArray, pen_width: float, rng: Rng) -> ImageArray:
    """Give centre lines a width and an opacity that vary along them."""
    distance = cv2.distanceTransform(255 - np.pad(lines, 10), cv2.DIST_L2, 5)
    distance = cv2.GaussianBlur(distance, (0, 0), 0.7) - 0.4
    ink_flow = sample_noise(distance.shape, rng.uniform(8, 40), rng) * rng.uniform(0.03, 0.3)
    coverage = (pen_width / 2 * (1 + ink_flow) - distance + 0.5).clip(0, 1)
    coverage *= (0.9 + ink_flow).clip(0.25, 1)
    coverage *= (1 + rng.uniform(0, 0.25) * sample_noise(distance.shape, 1.6, rng)).clip(0, 1)
    ink = (255 * coverage).astype(np.uint8)
    if rng.random() < 0.4:
        ink = binarize_coverage(
            ink, rng.uniform(0.15, 0.62) * ink.max(), rng.uniform(0.05, 0.4), rng
        )
    return _crop_to_ink(ink)


def _crop_to_ink(coverage: np.ndarray) -> ImageArray:
    left, top, width, height = cv2.boundingRect(coverage)
    return coverage[top : top + max(height, 2), left : left + max(width, 2)].copy()
