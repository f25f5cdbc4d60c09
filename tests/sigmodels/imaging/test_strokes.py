"""Preprocessing is invariant to how a signature was scanned."""

import io
from itertools import product

import cv2
import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageFont

from benchmarks.conditions import CONDITIONS
from sigmodels.documents.document import Document
from sigmodels.documents.regions import Box
from sigmodels.errors import BadInputError
from sigmodels.imaging.preprocessing import PreprocessingConfig
from sigmodels.imaging.scan_simulation import simulate_bitonal_scan, transfer_paper_and_ink
from sigmodels.imaging.signature_area import find_ink
from sigmodels.imaging.strokes import trace_strokes
from sigmodels.parallel import map_threaded
from tests.support.signatures import compute_similarity, encode_image, make_scan


def make_large_scan(writer=1):
    """Return a signature at about the size of a 300-dpi scan."""
    return cv2.resize(make_scan(writer), None, fx=1.4, fy=1.4, interpolation=cv2.INTER_CUBIC)


def preprocess_file(content, **region):
    file = content if isinstance(content, bytes) else encode_image(content)
    return (
        Document("a.png", file, **region)
        .require_single_signature()
        .render_image(PreprocessingConfig())
    )


def is_same_image(first, second, min_similarity=0.9):
    return (
        max(compute_similarity(first, second), compute_similarity(first, second[::-1, ::-1]))
        > min_similarity
    )


def make_paper(height=600, width=900):
    noise = np.random.default_rng(0).normal(240, 3, (height, width))
    return np.clip(noise, 0, 255).astype(np.uint8)


def add_print(grey, lines, top=60):
    page = Image.fromarray(grey)
    for number, line in enumerate(lines):
        ImageDraw.Draw(page).text((80, top + 50 * number), line, 20, ImageFont.load_default(32))
    return np.array(page)


def make_letter():
    page = add_print(
        make_paper(1750, 1240), ["The undersigned agrees to the terms set out above."] * 15
    )
    signature = make_large_scan()
    page[1300 : 1300 + len(signature), 500 : 500 + signature.shape[1]] = signature
    return page


# Writers 1 and 5 underline their names, and a signing line would hide that underline.
@pytest.mark.parametrize(
    ("condition", "writer"),
    [
        *product([name for name in CONDITIONS if name != "signing line"], [1, 5]),
        ("signing line", 3),
        ("signing line", 7),
    ],
)
def test_the_image_is_invariant_to_scan_conditions(condition, writer):
    file = CONDITIONS[condition](make_large_scan(writer), np.random.default_rng(0))
    assert is_same_image(
        preprocess_file(file),
        preprocess_file(make_large_scan(writer)),
        0.8 if condition == "photograph" else 0.9,
    )


def test_another_signature_by_the_same_writer_gives_another_image():
    assert not is_same_image(preprocess_file(make_scan(1, 1)), preprocess_file(make_scan(1, 2)))


def test_the_image_is_invariant_to_paper_and_ink():
    pale = (150 + 0.25 * make_scan(2)).astype(np.uint8)
    swapped = transfer_paper_and_ink(make_large_scan(), pale, np.random.default_rng(0))
    assert abs(np.median(swapped) - np.median(pale)) <= 1
    assert is_same_image(preprocess_file(swapped), preprocess_file(make_large_scan()), 0.95)


def test_a_printed_caption_is_not_part_of_the_signature():
    page = np.pad(make_large_scan(), ((0, 90), (0, 0)), mode="edge")
    assert is_same_image(
        preprocess_file(add_print(page, ["Customer signature"], len(make_large_scan()) + 10)),
        preprocess_file(make_large_scan()),
    )


def test_a_box_finds_the_signature_on_a_page_of_print():
    assert is_same_image(
        preprocess_file(make_letter(), box=Box.from_string("0.3,0.7,1,1")),
        preprocess_file(make_large_scan()),
    )


@pytest.mark.parametrize(
    ("make_image", "message"),
    [
        (make_paper, "is blank"),
        (lambda: np.zeros((300, 600), np.uint8), "is blank"),
        (lambda: cv2.circle(make_paper(), (300, 300), 9, 0, -1), "is a dot"),
        (lambda: cv2.line(make_paper(), (100, 300), (800, 320), 0, 3), "line"),
        (lambda: make_large_scan()[100:110], "too few pixels"),
        (
            lambda: cv2.resize(
                make_large_scan(), None, fx=0.1, fy=0.1, interpolation=cv2.INTER_AREA
            ),
            "too few pixels",
        ),
        (
            lambda: add_print(make_paper(), ["Nothing was signed on this page"]),
            "no signature found",
        ),
        (
            lambda: np.vstack(
                [make_large_scan(), np.tile(make_large_scan()[:1], (1200, 1)), make_large_scan()]
            ),
            "has 2 signatures",
        ),
    ],
    ids=range(8),
)
def test_an_image_with_no_usable_signature_is_refused(make_image, message):
    with pytest.raises(BadInputError, match=rf"a\.png .*{message}"):
        preprocess_file(make_image())


@pytest.mark.parametrize("format", ["PDF", "TIFF"])
def test_a_page_is_never_selected_implicitly(format):
    first, second = (Image.fromarray(make_large_scan(writer)) for writer in (1, 2))
    first.save(file := io.BytesIO(), format, save_all=True, append_images=[second], resolution=300)
    with pytest.raises(BadInputError, match="has 2 signatures"):
        preprocess_file(file.getvalue())
    with pytest.raises(BadInputError, match="has no page 3"):
        preprocess_file(file.getvalue(), page=3)
    assert is_same_image(
        preprocess_file(file.getvalue(), page=2), preprocess_file(make_large_scan(2))
    )


@pytest.mark.parametrize("text", ["0,0,1", "10,20,300,400", "0.5,0,0.5,1", "nan,0,1,1", "a,b,c,d"])
def test_a_box_outside_the_page_is_refused(text):
    with pytest.raises(BadInputError, match="fractions of the page"):
        Box.from_string(text)


def test_parallel_tracing_is_deterministic():
    def trace_pressure(grey):
        return trace_strokes(find_ink(grey)).pressure.tobytes()

    rng = np.random.default_rng(0)
    cheques = [
        simulate_bitonal_scan(make_scan(writer, n), rng)
        for writer in range(1, 11)
        for n in range(4)
    ] * 3
    assert list(map_threaded(trace_pressure, cheques, 0)) == list(map(trace_pressure, cheques))
