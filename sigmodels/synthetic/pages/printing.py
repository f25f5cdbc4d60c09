"""Printed elements other than text: rules, boxes, stamps, logos, backgrounds and artifacts."""

import cv2
import numpy as np

from sigmodels.synthetic.pages.sampling import (
    binarize_coverage,
    choose_item,
    sample_log_uniform,
    sample_noise,
)
from sigmodels.synthetic.pages.sheet import BLACK, COLOURS, Sheet
from sigmodels.synthetic.pages.typefaces import TextKind

STAMP_TEXT_KINDS: tuple[TextKind, ...] = "capitals", "capitals", "digits", "prose"


def draw_rule(
    sheet: Sheet, x: float, y: float, length: float, thickness: float, solid: bool = False
) -> None:
    """Draw a horizontal line: solid, dashed or dotted."""
    rng = sheet.rng
    columns = np.arange(max(2, int(length)))
    profile = np.clip(thickness / 2 + 0.5 - np.abs(np.arange(-6, 7) - rng.random()), 0, 1)
    period = max(thickness, 1.2) * rng.uniform(2, 9)
    duty_cycle = 1 if solid or rng.random() < 0.65 else rng.uniform(0.3, 0.75)
    dashes = columns % period < period * duty_cycle
    sheet.print_coverage(np.outer(255 * profile, dashes).astype(np.uint8), x, y - 6)


def draw_box(
    sheet: Sheet, x: float, y: float, width: float, height: float, thickness: float
) -> None:
    """Draw a rectangle, which may have rounded corners or a dashed outline."""
    rng = sheet.rng
    pad = thickness + 2
    rows, columns = (
        np.abs(np.arange(int(length + 2 * pad)) - pad - length / 2) - length / 2
        for length in (height, width)
    )
    radius = min(width, height) * choose_item([0, 0, 0, 0.05, 0.15, 0.3], rng)
    dy = np.float32(rows[:, None] + radius)
    dx = np.float32(columns + radius)
    distance = np.maximum(dy, dx)
    if radius:
        distance = np.where(np.minimum(dy, dx) > 0, np.hypot(dy, dx), distance)
    coverage = np.clip(thickness / 2 + 0.5 - np.abs(distance - radius), 0, 1)
    if rng.random() < 0.12:
        coverage *= (dy + dx) // (max(thickness, 1) * rng.uniform(2, 6)) % 2
    sheet.print_coverage((255 * coverage).astype(np.uint8), x - pad, y - pad)


def draw_stamp(sheet: Sheet, x: float, y: float, size: float) -> None:
    """Draw an unevenly inked round, oval or rectangular stamp centred at (x, y)."""
    rng = sheet.rng
    canvas_size = int(np.clip(size, 160, 400))
    face = choose_item(sheet.assets.text, rng)
    canvas = np.zeros((canvas_size, canvas_size), np.uint8)
    half = canvas_size // 2
    thickness = max(1, round(canvas_size * sample_log_uniform(0.006, 0.028, rng)))
    aspect = rng.uniform(0.35, 0.7)
    if is_round := rng.random() < 0.6:
        inner = rng.uniform(0.55, 0.75)
        if rng.random() < 0.6:
            rim = face.render_line("capitals", 0.1 * canvas_size, 2.4 * canvas_size, rng)
            polar = canvas.repeat(3, axis=0)
            band = np.s_[:, int(canvas_size * (inner + 0.02)) : int(canvas_size * 0.92)]
            polar[band] = cv2.resize(rim[::-1].T, polar[band].shape[::-1])
            inverse = cv2.WARP_INVERSE_MAP | cv2.WARP_FILL_OUTLIERS | cv2.INTER_LINEAR
            canvas = cv2.warpPolar(polar, (canvas_size, canvas_size), (half, half), half, inverse)  # type: ignore[assignment]
            canvas[cv2.circle(np.zeros_like(canvas), (half, half), half - 3, (1,), -1) == 0] = 0
        for ring in (0.96, inner, 0.91)[: rng.integers(1, 4)]:
            cv2.circle(canvas, (half, half), int(half * ring), (255,), thickness, cv2.LINE_AA)
    elif rng.random() < 0.8:
        corners = (
            (thickness, int(half * (1 - aspect))),
            (canvas_size - thickness, int(half * (1 + aspect))),
        )
        cv2.rectangle(canvas, *corners, (255,), thickness)
    count = rng.integers(1, 4)
    font_size = canvas_size * rng.uniform(0.07, 0.14)
    for index in range(count):
        text_kind = choose_item(STAMP_TEXT_KINDS, rng)
        line = face.render_line(
            text_kind, font_size, canvas_size * rng.uniform(0.35, 0.6 if is_round else 0.85), rng
        )
        top, left = int(half + 1.3 * font_size * (index - count / 2)), half - line.shape[1] // 2
        canvas[top : top + len(line), left : left + line.shape[1]] |= line
    matrix = cv2.getRotationMatrix2D(
        (half, half), rng.normal(0, choose_item([1, 8, 30], rng)), 0.85
    )
    matrix[1] *= (vertical_scale := 0.65 if is_round and rng.random() < 0.25 else 1)
    matrix[1, 2] += half * (1 - vertical_scale)
    fading = max(rng.uniform(-0.2, 0.5), 0)
    noise = sample_noise(canvas.shape, sample_log_uniform(2, 50, rng), rng)
    opacity = 1 - fading * noise.clip(0, 2)
    warped = (cv2.warpAffine(canvas, matrix, (canvas_size, canvas_size)) * opacity).astype(np.uint8)
    coverage = cv2.resize(warped, (max(2, int(size)),) * 2, interpolation=cv2.INTER_AREA)
    sheet.print_coverage(coverage, x - size / 2, y - size / 2, sheet.sample_ink(COLOURS, 0.45))


def draw_logo(sheet: Sheet, x: float, y: float, size: float) -> None:
    """Draw a name in a display font, or a random emblem."""
    rng = sheet.rng
    canvas = np.zeros((96, 96), np.uint8)
    kind = sheet.rng.random()
    ink = sheet.sample_ink([BLACK] * 6 + list(COLOURS), 0.6)
    if kind < 0.4:
        face = choose_item(sheet.assets.display if kind < 0.28 else sheet.assets.text, rng)
        font_size = size * rng.uniform(0.45, 0.9)
        sheet.print_coverage(
            face.render_line("prose", font_size, size * rng.uniform(1.5, 4), rng), x, y, ink
        )
        return
    if kind < 0.65:
        field = sample_noise(canvas.shape, sample_log_uniform(2.5, 14, rng), rng)
        field = field + field[:, ::-1] if rng.random() < 0.6 else field
        canvas[np.abs(field) < 0.3 if rng.random() < 0.4 else field > rng.normal(0, 0.5)] = 255
        if rng.random() < 0.7:
            canvas[cv2.circle(np.zeros_like(canvas), (48, 48), 46, (1,), -1) == 0] = 0
    for _ in range(rng.integers(1, 4)):
        vertex_count = choose_item([3, 4, 4, 6, 40, 40], rng)
        directions = np.exp(2j * np.pi * (np.arange(vertex_count) + 0.5) / vertex_count)
        corners = rng.uniform(12, 46) * directions + 48 + 48j
        outline = [np.c_[corners.real, corners.imag].astype(np.int32)]
        cv2.polylines(canvas, outline, True, (255,), int(rng.integers(1, 8)), cv2.LINE_AA)
    shape = max(2, int(size * sample_log_uniform(0.8, 1.8, rng))), max(2, int(size))
    sheet.print_coverage(cv2.resize(canvas, shape, interpolation=cv2.INTER_AREA), x, y, ink)


def draw_bar_code(sheet: Sheet, x: float, y: float, length: float) -> None:
    """Draw a horizontal or vertical bar code centred at (x, y)."""
    rng = sheet.rng
    bars = np.uint8(255) * (rng.random((1, rng.integers(30, 110))) < 0.55).repeat(6, axis=1)
    size = max(2, int(length)), max(2, int(length * rng.uniform(0.1, 0.45)))
    coverage = cv2.resize(bars, size, interpolation=cv2.INTER_AREA)
    coverage = np.ascontiguousarray(coverage.T) if rng.random() < 0.5 else coverage
    sheet.print_coverage(coverage, x - coverage.shape[1] / 2, y - len(coverage) / 2)


def draw_security_background(sheet: Sheet, pitch: float) -> None:
    """Tint the page, and draw waves, hatching, tiles, microtext or guilloche on it."""
    rng = sheet.rng
    shape = (sheet.height, sheet.width)
    tint = 1 - rng.uniform(0, 0.4) * rng.random(3) - rng.uniform(0, 0.1)
    sheet.paper[:] = cv2.multiply(sheet.paper, np.array([*tint, 1]))
    for _ in range(rng.integers(1, 3)):
        canvas = np.zeros(shape, np.uint8)
        kind = rng.random()
        step = pitch * sample_log_uniform(0.6, 4, rng)
        if kind < 0.4:
            x = np.arange(0, sheet.width + 6, 6)
            slope = choose_item([0, 0, 0.6, -1], rng)
            amplitude = rng.uniform(0, 8) * step
            wavelength = sample_log_uniform(1, 25, rng) * step
            drift = choose_item([0, 0.05, 0.15], rng)
            starts = np.arange(
                -abs(slope) * sheet.width, sheet.height + abs(slope) * sheet.width, step
            )
            if rng.random() < 0.55:  # One dense ribbon.
                top = sheet.height * rng.uniform(0.2, 1)
                starts = top + step * rng.uniform(0.15, 0.6) * np.arange(30)
                amplitude = sheet.height * rng.uniform(0.1, 0.4)
                wavelength = sheet.width / rng.uniform(4, 12)
                drift = sample_log_uniform(0.03, 0.4, rng)
            curves = [
                np.c_[x, y + slope * x + amplitude * np.sin(x / wavelength + drift * y / step)]
                for y in starts
            ]
            _draw_curves(canvas, curves)
        elif kind < 0.65:
            angles = np.linspace(0, 2 * np.pi, 2500)
            petals = rng.integers(12, 60)
            size = min(shape) * rng.uniform(0.25, 1.2)
            arms = np.exp(1j * angles * rng.integers(1, 8))
            arms += rng.uniform(0.3, 1) * np.exp(1j * petals * angles)
            curve = size * arms / 2 + complex(*rng.uniform(0.1, 0.9, 2) * shape[::-1])
            _draw_curves(canvas, [np.c_[curve.real, curve.imag]])
        else:
            tile_size = int(4 * step) + 4
            tile = np.uint8(255) * (
                sample_noise((tile_size, tile_size), tile_size / rng.uniform(2, 5), rng) > 0.5
            )
            if kind < 0.76:
                tile = sheet.face.render_line("capitals", step + 2, 12 * step, rng)
            canvas = np.tile(tile, (shape[0] // len(tile) + 1, shape[1] // tile.shape[1] + 1))
        sheet.print_coverage(
            canvas, 0, 0, sheet.sample_ink(COLOURS, 1) * sample_log_uniform(0.06, 0.55, rng)
        )


def _draw_curves(canvas: np.ndarray, curves: list[np.ndarray]) -> None:
    """Draw antialiased (N, 2) polylines with 4 bits of subpixel precision."""
    points = [(16 * curve).astype(np.int32) for curve in curves]
    cv2.polylines(canvas, points, False, (255,), 1, cv2.LINE_AA, 4)


def draw_scan_artifacts(sheet: Sheet) -> None:
    """Draw specks, smudges, punched holes and dark scanner edges."""
    rng = sheet.rng
    (height, width) = (sheet.height, sheet.width)
    canvas = np.zeros((height, width), np.uint8)
    canvas.ravel()[rng.integers(canvas.size, size=int(sample_log_uniform(3, 600, rng)))] = (
        rng.integers(90, 255)
    )
    for _ in range(rng.integers(0, 4)):
        patch_height, patch_width = (
            int(sample_log_uniform(6, 0.4 * length, rng)) for length in (height, width)
        )
        window = np.outer(np.hanning(patch_height), np.hanning(patch_width)) * rng.uniform(1, 4.5)
        patch = canvas[rng.integers(height - patch_height) :, rng.integers(width - patch_width) :]
        patch = patch[:patch_height, :patch_width]
        patch[window + sample_noise(window.shape, rng.uniform(1, 3), rng) > 3] = rng.integers(
            120, 255
        )
    for _ in range(choose_item([0, 0, 2, 3], rng)):
        centre = (int(rng.uniform(10, 40)), int(rng.uniform(0, height)))
        cv2.circle(
            canvas,
            centre if rng.random() < 0.6 else centre[::-1],
            int(rng.integers(4, 12)),
            (255,),
            -1,
        )
    for edge in canvas, canvas.T, canvas[::-1], canvas.T[::-1]:
        if rng.random() < 0.25:
            band = edge[rng.integers(0, 25) :][: rng.integers(1, 9), rng.integers(0, 200) :]
            if band.size:
                band[:] = binarize_coverage(
                    np.full(band.shape, 128, np.uint8), rng.uniform(60, 150), 0.4, rng
                )
    sheet.print_coverage(canvas, 0, 0)
