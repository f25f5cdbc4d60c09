"""Random layouts of letters, forms, specimen cards, cheques and cropped signature fields.

Lengths are in pixels, and `em` is the font size.
"""

import cv2
import numpy as np

from sigmodels.synthetic.pages.printing import (
    draw_bar_code,
    draw_box,
    draw_logo,
    draw_rule,
    draw_scan_artifacts,
    draw_security_background,
    draw_stamp,
)
from sigmodels.synthetic.pages.sampling import choose_item, sample_log_uniform
from sigmodels.synthetic.pages.sheet import PENS, Sheet
from sigmodels.synthetic.pages.typefaces import TextKind

TEXT_KINDS: tuple[TextKind, ...] = "prose", "prose", "capitals", "digits"


def draw_letter(sheet: Sheet) -> None:
    rng, width, height = sheet.rng, sheet.width, sheet.height
    em = width * sample_log_uniform(0.014, 0.026, rng)
    margin = width * rng.uniform(0.08, 0.2)
    pitch = em * rng.uniform(1, 1.6)
    text_width = width - 2 * margin
    y = _draw_letterhead(sheet, em)
    end = height * rng.uniform(0.15, 0.88)
    while y < end:
        is_short = y < 0.33 * height and rng.random() < 0.7
        indent = choose_item([0, 0, 0, 0.6], rng)
        x = margin + text_width * indent if is_short else margin
        for _ in range(rng.integers(1, 7)):
            length = text_width * (rng.uniform(0.1, 0.4) if is_short else rng.uniform(0.9, 1))
            sheet.print_text(
                x, y, em, length, "prose" if rng.random() < 0.9 else choose_item(TEXT_KINDS, rng)
            )
            if rng.random() < 0.04:
                draw_rule(sheet, x, y + 1.2 * em, length * rng.random(), 1)
            if (y := y + pitch) > end:
                break
        sheet.print_text(x, y, em, text_width * rng.uniform(0.1, 0.4 if is_short else 0.9))
        y += 2 * pitch
    offsets = [rng.uniform(0.4, 0.65) if rng.random() < 0.6 else 0]
    y = min(y, 0.86 * height)
    for offset in [0, 0.6] if rng.random() < 0.08 else offsets:
        x = margin + text_width * offset
        gap = em * rng.uniform(2.5, 6)
        if rng.random() < 0.85:
            sheet.print_text(x, y, em, em * rng.uniform(4, 10))
        for line in range(choose_item([0, 1, 1, 1, 2, 2, 3, 4], rng)):
            sheet.print_text(x, y + gap + line * pitch, em, em * rng.uniform(6, 15))
        if rng.random() < 0.15:
            draw_rule(sheet, x, y + gap, em * rng.uniform(10, 18), 1)
        if rng.random() < 0.85:
            diagonal = width * sample_log_uniform(0.11 if rng.random() < 0.8 else 0.06, 0.42, rng)
            position = (
                x + diagonal * rng.uniform(0.2, 0.55),
                y + em / 2 + gap * rng.uniform(0.35, 0.7),
            )
            plain_writing = (
                choose_item(sheet.assets.notes["prose"], rng) if rng.random() < 0.1 else None
            )
            # In this position, any handwriting is the signature.
            signature_width, _ = sheet.draw_signature(*position, diagonal, plain_writing)
            if offset == 0 and len(offsets) == 1 and rng.random() < 0.3:  # The date, on a line.
                start = max(
                    position[0] + signature_width / 2 + 3 * em, width * rng.uniform(0.5, 0.7)
                )
                draw_rule(sheet, start, y + gap, 9 * em, 1)
                sheet.print_text(start + 2 * em, y + gap, em, 3 * em)
                sheet.write_note(start + em, y + gap, em * rng.uniform(1.5, 3), 8 * em, "digits")
    for _ in range(rng.integers(0, 6)):
        y += pitch * choose_item([1, 1, 2, 3], rng)
        sheet.print_text(margin, y + 7 * em, em, text_width * rng.uniform(0.05, 0.4))
    _draw_filing_marks(sheet, em)


def _draw_letterhead(sheet: Sheet, em: float) -> float:
    """Draw logos and headings, and return the y at which the body can start."""
    rng = sheet.rng
    body = sheet.face
    for _ in range(rng.integers(0, 3)):
        position = sheet.width * rng.uniform(0.03, 0.7), sheet.height * rng.uniform(0.01, 0.08)
        draw_logo(sheet, *position, sheet.width * sample_log_uniform(0.04, 0.15, rng))
    if rng.random() < 0.08:  # A handwritten logo, as a hard negative.
        bold = np.ones((4, 5), np.uint8)
        name = np.asarray(cv2.dilate(choose_item(sheet.assets.signatures, rng), bold), np.uint8)
        x, y = sheet.width * rng.uniform(0.15, 0.6), sheet.height * rng.uniform(0.04, 0.08)
        sheet.draw_signature(x, y, sheet.width * rng.uniform(0.15, 0.35), name, is_labelled=False)
    for _ in range(rng.integers(0, 5)):
        sheet.face = choose_item(
            sheet.assets.text if rng.random() < 0.8 else sheet.assets.display, rng
        )
        y = sheet.height * (
            rng.uniform(0.02, 0.14) if rng.random() < 0.75 else rng.uniform(0.92, 0.97)
        )
        length = sheet.width * rng.uniform(0.1, 0.6)
        x = rng.uniform(0.05, 0.95) * (sheet.width - length)
        sheet.print_text(
            x, y, em * sample_log_uniform(0.55, 2, rng), length, choose_item(TEXT_KINDS, rng)
        )
    sheet.face = body
    return sheet.height * rng.uniform(0.06, 0.25)


def _draw_filing_marks(sheet: Sheet, em: float) -> None:
    """Draw margin notes, stamps, serial numbers and scan artifacts."""
    rng, width, height = sheet.rng, sheet.width, sheet.height
    for _ in range(choose_item([0, 0, 1, 1, 2, 3], rng)):
        sheet.pen_ink = sheet.sample_ink(PENS, 0.6)
        text_height = em * rng.uniform(1.2, 3.5)
        x, y = (
            width * rng.uniform(0, 0.85),
            height * rng.uniform(0.03, choose_item([0.15, 0.3, 1, 1], rng)),
        )
        if not any(
            top - 2 * text_height < y + text_height < bottom + 3 * text_height
            for _, top, _, bottom in sheet.signatures
        ):
            if rng.random() < 0.2 and y < 0.15 * height:  # Initials, as on a routing slip.
                sheet.draw_signature(x, y, text_height * rng.uniform(1.2, 2.5), is_labelled=False)
                continue
            max_width = width * rng.uniform(0.06, 0.5)
            for line in range(choose_item([1, 1, 2, 3, 4], rng)):
                sheet.write_note(
                    x, y + line * text_height, text_height, max_width, choose_item(TEXT_KINDS, rng)
                )
    for _ in range(choose_item([0, 0, 0, 1, 1, 3], rng)):
        (x, y) = rng.uniform(0.1, 0.9, 2) * (width, height)
        mark = choose_item(sheet.assets.stray_marks, rng)
        sheet.draw_signature(
            x, y, width * sample_log_uniform(0.04, 0.8, rng), mark, is_labelled=False
        )
    if rng.random() < 0.12:
        draw_logo(
            sheet, width * rng.random(), height * rng.random(), width * rng.uniform(0.05, 0.2)
        )
    if rng.random() < 0.3:
        draw_stamp(
            sheet, width * rng.random(), height * rng.random(), width * rng.uniform(0.12, 0.3)
        )
    if rng.random() < 0.5:
        number = choose_item(sheet.assets.text, rng).render_line("digits", 1.7 * em, 8 * em, rng)
        position = width * rng.uniform(0.7, 0.95), height * rng.uniform(0.7, 0.9)
        sheet.print_coverage(
            np.ascontiguousarray(np.rot90(number, int(rng.integers(4)))), *position
        )
    if rng.random() < 0.6:
        draw_scan_artifacts(sheet)


def draw_form(sheet: Sheet) -> None:
    rng, width, height = sheet.rng, sheet.width, sheet.height
    em = max(width, height) * sample_log_uniform(0.009, 0.022, rng)
    margin = width * rng.uniform(0.05, 0.14)
    y = _draw_letterhead(sheet, em)
    end = height * rng.uniform(0.1, 0.8)
    filled = rng.random() < 0.6
    thickness = sample_log_uniform(0.5, 2, rng)
    text_width = width - 2 * margin
    while y < end:
        kind = rng.random()
        columns = rng.integers(1, 4)
        pitch = em * rng.uniform(1.8, 3.5)
        for _ in range(rng.integers(1, 7)):
            if kind < 0.25:
                sheet.print_text(margin, y, em, text_width * rng.uniform(0.7, 1))
            for x in margin + text_width / columns * np.arange(columns if kind >= 0.25 else 0):
                cell_width = text_width / columns
                label_width = em * rng.uniform(2, 7)
                sheet.print_text(
                    x + 2, y + pitch - 1.5 * em, em, label_width, choose_item(TEXT_KINDS, rng)
                )
                if kind < 0.6:
                    draw_box(sheet, x, y, cell_width, pitch, thickness)
                else:
                    draw_rule(
                        sheet,
                        x + label_width,
                        y + pitch,
                        0.95 * cell_width - label_width,
                        thickness,
                    )
                if filled and rng.random() < 0.7:
                    text_height = min(em * rng.uniform(1.3, 2.6), pitch)
                    sheet.write_note(
                        x + label_width + em,
                        y + pitch,
                        text_height,
                        0.9 * cell_width - label_width,
                        choose_item(TEXT_KINDS, rng),
                    )
            if (y := y + (1.3 * em if kind < 0.25 else pitch)) > end:
                break
        y += em
    count = choose_item([1, 1, 1, 2], rng)
    y = rng.uniform(min(y + 0.07 * height, 0.9 * height), 0.92 * height)
    for index in range(count):
        diagonal = min(width, height) * sample_log_uniform(0.14, 0.45 if count == 1 else 0.36, rng)
        x = width * (rng.uniform(0.24, 0.76) if count == 1 else 0.27 + 0.46 * index)
        draw_signature_field(sheet, x, y, diagonal, signed=rng.random() < 0.8, dated=count == 1)
    if rng.random() < 0.3:
        _draw_filing_marks(sheet, em)


def draw_card(sheet: Sheet) -> None:
    """Draw several specimens of one signature in a grid, on rules or on blank paper."""
    rng, width, height = sheet.rng, sheet.width, sheet.height
    columns = choose_item([1, 1, 2, 2, 3], rng)
    rows = int(
        rng.integers(2 if columns == 1 else 1, max(3, round(6 * height / max(width, height)) + 1))
    )
    left, top = width * rng.uniform(0.02, 0.14), height * rng.uniform(0.03, 0.2)
    cell_width, cell_height = (width - 2 * left) / columns, (0.96 * height - top) / rows
    kind = rng.random()
    thickness = sample_log_uniform(0.6, 4, rng)
    em = 0.02 * max(width, height)
    if kind < 0.8 and top > 2 * em:
        x = width * rng.uniform(0.05, 0.5)
        sheet.print_text(x, top - 2 * em, em, 5 * em, "capitals")
        sheet.write_note(
            x + 6 * em, top - 0.7 * em, 1.4 * em, 0.3 * width, choose_item(TEXT_KINDS, rng)
        )
    coverage = choose_item(sheet.assets.signatures, rng)
    fill = rng.uniform(0.35, 0.85)
    for row, column in np.ndindex(rows, columns):
        x, y = left + column * cell_width, top + row * cell_height
        if kind < 0.5:
            draw_box(sheet, x, y, cell_width, cell_height, thickness)
        elif kind < 0.75:
            draw_rule(
                sheet,
                x + 0.05 * cell_width,
                y + 0.75 * cell_height,
                0.9 * cell_width,
                thickness / 2,
            )
        if rng.random() < 0.3:
            sheet.pen_ink = sheet.sample_ink(PENS, 0.25)
            coverage = choose_item(sheet.assets.signatures, rng)
        if rng.random() < 0.9:
            max_scale = min(cell_width / coverage.shape[1], cell_height / len(coverage))
            scale = fill * rng.uniform(0.85, 1.05) * max_scale
            offset = 0.5 + rng.uniform(-0.4, 0.4, 2) * (1 - fill)
            sheet.draw_signature(
                x + offset[0] * cell_width,
                y + offset[1] * cell_height,
                scale * np.hypot(*coverage.shape),
                coverage,
            )


def draw_cheque(sheet: Sheet) -> None:
    """Draw a cheque whose payee, amount and date may be handwritten too."""
    rng, width, height = sheet.rng, sheet.width, sheet.height
    em = height * sample_log_uniform(0.028, 0.055, rng)
    filled = rng.random() < 0.7
    if rng.random() < 0.8:
        draw_security_background(sheet, height / 80)
    if rng.random() < 0.4:
        draw_box(sheet, em / 2, em / 2, width - em, height - em, sample_log_uniform(1, 8, rng))
    for x, y in (0.03, 0.03), (0.05, 0.6), (0.4, 0.03), (0.9, 0.35), (0.4, 0.62):
        if rng.random() < 0.35:
            draw_logo(sheet, x * width, y * height, height * rng.uniform(0.07, 0.17))
        line_count = choose_item([0, 0, 1, 3], rng)
        for line in range(line_count if x < 0.5 else 0):
            position = (x + 0.08) * width, y * height + 1.2 * em * line
            sheet.print_text(
                *position,
                em * rng.uniform(0.7, 1.2),
                width * rng.uniform(0.1, 0.2),
                choose_item(TEXT_KINDS, rng),
            )
    if rng.random() < 0.2:
        x, y = rng.uniform(0.05, 0.97, 2) * (width, height)
        draw_bar_code(sheet, x, y, height * rng.uniform(0.2, 0.5))
    text_height = height * rng.uniform(0.06, 0.14)
    payee_y = rng.uniform(0.22, 0.38)
    fields: list[tuple[float, float, float, TextKind]] = [
        (rng.uniform(0.6, 0.75), rng.uniform(0.1, payee_y - 0.08), 0.22, "digits"),
        (0.04, payee_y, rng.uniform(0.55, 0.75), "prose"),
        (0.04, payee_y + 0.12, rng.uniform(0.55, 0.7), "prose"),
        (rng.uniform(0.72, 0.76), payee_y + rng.uniform(0, 0.15), 0.22, "digits"),
        (0.04, choose_item([payee_y + 0.23, 0.8], rng), 0.36, "prose"),
    ]
    for left, line_y, fraction, text_kind in fields:
        x = left * width
        y = line_y * height
        label_width = em * rng.uniform(1, 4)
        sheet.print_text(x, y - 1.3 * em, em, label_width, choose_item(TEXT_KINDS, rng))
        x = x + label_width
        max_width = fraction * width - label_width
        if text_kind == "digits" and rng.random() < 0.6:
            draw_box(sheet, x, y - 2.2 * em, max_width, 2.4 * em, sample_log_uniform(0.7, 2.5, rng))
        else:
            draw_rule(sheet, x, y, max_width, sample_log_uniform(0.7, 2.2, rng))
        if filled and line_y == payee_y and rng.random() < 0.4:  # A payee, as a hard negative.
            sheet.draw_signature(
                x + max_width * rng.uniform(0.3, 0.5),
                y - text_height / 2,
                3.5 * text_height,
                is_labelled=False,
            )
        elif filled and rng.random() < 0.85:
            text_kind = "capitals" if text_kind == "prose" and rng.random() < 0.25 else text_kind
            sheet.write_note(
                x + em * rng.uniform(0.3, 3), y, text_height, 0.9 * max_width, text_kind
            )
        elif rng.random() < 0.3:
            sheet.print_text(x + em, y - 1.4 * em, em, 0.6 * max_width, text_kind)
    positions = [0.58, 0.84] if rng.random() < 0.07 else [rng.uniform(0.66, 0.86)]
    for x in positions:
        diagonal = width * sample_log_uniform(0.11, 0.36 if len(positions) == 1 else 0.22, rng)
        y = height * rng.uniform(payee_y + 0.3, 0.8)
        draw_signature_field(sheet, x * width, y, diagonal, signed=rng.random() < 0.75)
    sheet.face = choose_item(sheet.assets.text, rng)
    sheet.print_text(
        width * rng.uniform(0.05, 0.3), 0.88 * height, 1.4 * em, 0.55 * width, "digits"
    )


def draw_crop(
    sheet: Sheet,
    clean_probability: float = 0.45,
    stamp_probability: float = 0,
    fill_range: tuple[float, float] = (0.33, 1.3),
) -> None:
    """Draw one signature, on blank paper or as cropped from a document.

    Args:
        sheet: The page to draw on.
        clean_probability: The probability of blank paper.
        stamp_probability: The probability of an additional stamp, if the paper is not blank.
        fill_range: The bounds of the fraction of the image that the signature spans.
    """
    rng, width, height = sheet.rng, sheet.width, sheet.height
    clean = rng.random() < clean_probability
    target_aspect = np.log(width / height)
    coverages = [choose_item(sheet.assets.signatures, rng) for _ in range(3)]
    if height > width and rng.random() < 0.7:
        coverages = [
            np.ascontiguousarray(np.rot90(coverage, choose_item([1, 3], rng)))
            for coverage in coverages
        ]
    elif rng.random() < 0.1:  # A name in plain letters is some people's signature.
        coverages = [choose_item(sheet.assets.notes["prose"], rng)]
    coverage = min(
        coverages,
        key=lambda candidate: abs(np.log(candidate.shape[1] / len(candidate)) - target_aspect),
    )
    if rng.random() < 0.3 and abs(np.log(coverage.shape[1] / len(coverage)) - target_aspect) < 0.5:
        coverage = np.asarray(
            cv2.resize(coverage, (coverage.shape[1], coverage.shape[1] * height // width)), np.uint8
        )
    max_scale = min(width / coverage.shape[1], height / len(coverage))
    scale = min(rng.uniform(*fill_range), 1) * max_scale
    slack = np.array([width, height]) - scale * np.array(coverage.shape[::-1])
    x, y = np.array([width, height]) / 2 + slack * rng.uniform(-0.4, 0.4, 2)
    diagonal = scale * np.hypot(*coverage.shape)
    if clean:
        sheet.draw_signature(x, y, diagonal, coverage)
        return
    if rng.random() < 0.3:
        draw_security_background(sheet, diagonal / sample_log_uniform(35, 90, rng))
    if rng.random() < 0.15:
        em = diagonal * sample_log_uniform(0.04, 0.1, rng)
        for line in np.arange(y - diagonal * rng.uniform(0, 0.3), -em, -1.3 * em):
            sheet.print_text(0, line - em, em, width)
    if rng.random() < 0.12:
        pitch = diagonal * rng.uniform(0.08, 0.3)
        thickness = diagonal * sample_log_uniform(0.002, 0.008, rng)
        sheet.print_ink = sheet.print_ink * rng.uniform(0.25, 1)
        for line in np.arange(pitch * rng.random(), height, pitch):
            draw_rule(sheet, 0, line, width, thickness, solid=True)
    if rng.random() < 0.15:
        inset = rng.uniform(0, 0.12) * min(width, height)
        thickness = diagonal * sample_log_uniform(0.002, 0.035, rng)
        draw_box(sheet, inset, inset, width - 2 * inset, height - 2 * inset, thickness)
    if rng.random() < 0.08:
        draw_logo(
            sheet, width * rng.random(), height * rng.random(), diagonal * rng.uniform(0.15, 0.4)
        )
    if rng.random() < 0.06:
        position = x + diagonal * rng.uniform(-0.6, 0.6), y + diagonal * rng.uniform(-0.25, 0.25)
        draw_bar_code(sheet, *position, diagonal * rng.uniform(0.3, 0.9))
    if rng.random() < stamp_probability:
        draw_stamp(
            sheet, x + diagonal * rng.uniform(-0.4, 0.4), y, diagonal * rng.uniform(0.45, 1.1)
        )
    draw_signature_field(
        sheet, x, y, diagonal, signed=rng.random() < 0.88, dated=True, coverage=coverage
    )


def draw_signature_field(
    sheet: Sheet,
    x: float,
    y: float,
    diagonal: float,
    signed: bool,
    dated: bool = False,
    coverage: np.ndarray | None = None,
) -> None:
    """Draw a signature around (x, y), with the rule, box, captions and stamp that it may cross."""
    rng = sheet.rng
    width, height = (
        sheet.draw_signature(x, y, diagonal, coverage) if signed else (diagonal, 0.35 * diagonal)
    )
    thickness = diagonal * sample_log_uniform(0.002, 0.012, rng)
    em = diagonal * sample_log_uniform(0.04, 0.13, rng)
    length = max(width, 0.7 * diagonal) * rng.uniform(0.8, 1.7)
    baseline = y + height * rng.uniform(0, 0.6)
    left = x - length * rng.uniform(0.4, 0.6)
    if (kind := rng.random()) < 0.5:
        draw_rule(sheet, left, baseline, length, thickness)
    elif kind < 0.72:
        box_height = height * rng.uniform(0.7, 1.8)
        draw_box(
            sheet,
            left,
            y - box_height / 2,
            length,
            box_height,
            thickness * choose_item([1, 1, 2, 3], rng),
        )
        baseline = y + box_height / 2 - em * choose_item([0, 1.6], rng)
    for top, probability in ((baseline, 0.6), (baseline - em, 0.2), (y - height * 0.6 - em, 0.3)):
        if rng.random() < probability:
            caption_width = em * sample_log_uniform(2, 13, rng)
            sheet.print_text(
                left + rng.random() * (length - caption_width),
                top,
                em,
                caption_width,
                choose_item(TEXT_KINDS[:3], rng),
            )
    if rng.random() < 0.2:
        sheet.print_text(left - 4 * em, baseline - 1.2 * em, em, 4 * em)
    if rng.random() < 0.25:
        position = x + width * rng.uniform(-0.55, 0.55), y + height * rng.uniform(-0.5, 0.5)
        draw_stamp(sheet, *position, diagonal * rng.uniform(0.45, 1.1))
    if dated and rng.random() < 0.25:
        start = x + max(width, length) / 2 + 0.12 * diagonal
        if x > 0.55 * sheet.width:
            start = x - max(width, length) / 2 - 0.75 * diagonal
        draw_rule(sheet, start, baseline, 0.6 * diagonal, thickness)
        sheet.write_note(
            start, baseline, diagonal * rng.uniform(0.09, 0.17), 0.6 * diagonal, "digits"
        )
