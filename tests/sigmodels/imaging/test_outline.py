import cv2
import numpy as np
import pytest
from PIL import Image

from sigmodels.imaging.framing import rotate_image
from sigmodels.imaging.preprocessing import OUTLINE_PREPROCESSING
from sigmodels.inference.alignment import compute_polar_descriptor, propose_rotations
from tests.support.signatures import compute_similarity, make_sample, make_scan


def rotate_scan(grey, degrees):
    paper = int(np.median(grey))
    return np.asarray(Image.fromarray(grey).rotate(degrees, Image.BICUBIC, True, fillcolor=paper))


@pytest.mark.parametrize("writer", range(1, 4))
def test_a_broader_or_fainter_pen_gives_the_same_line_width(writer):
    grey = make_scan(writer)
    expected = OUTLINE_PREPROCESSING.preprocess_scan(grey)
    for other in cv2.erode(grey, np.ones((3, 3))), 255 - (255 - grey) // 2:
        image = OUTLINE_PREPROCESSING.preprocess_scan(other)
        assert compute_similarity(expected, image) > 0.9
        assert (image > 12).mean() == pytest.approx((expected > 12).mean(), rel=0.15)


@pytest.mark.parametrize("degrees", [-25, 15, 180, 200])
def test_rotating_the_image_matches_rotating_the_scan(degrees):
    upright, expected = (
        OUTLINE_PREPROCESSING.preprocess_scan(rotate_scan(make_scan(), item))
        for item in (0, degrees)
    )
    assert (
        compute_similarity(rotate_image(upright, degrees)[0], expected)
        > 0.85
        > compute_similarity(upright, expected)
    )


@pytest.mark.parametrize("degrees", [0, 25, 180, 330])
def test_polar_descriptors_find_the_rotation_between_two_signatures(degrees):
    images = (
        OUTLINE_PREPROCESSING.preprocess_scan(make_scan(1, 1)),
        OUTLINE_PREPROCESSING.preprocess_scan(rotate_scan(make_scan(1, 2), degrees)),
    )
    angles = propose_rotations(
        *(compute_polar_descriptor(item)[None] for item in images[::-1]), 0.15, 0.5
    )
    assert np.abs(angles - degrees).min() <= 5
    assert angles.any() == bool(degrees)


def test_projected_points_lie_on_the_rendered_ink():
    strokes = make_sample().strokes
    x, y = (
        (
            OUTLINE_PREPROCESSING.project_points(strokes)
            * [OUTLINE_PREPROCESSING.width, OUTLINE_PREPROCESSING.height]
        )
        .astype(int)
        .T
    )
    inside = (
        (x >= 0) & (x < OUTLINE_PREPROCESSING.width) & (y >= 0) & (y < OUTLINE_PREPROCESSING.height)
    )
    assert inside.mean() > 0.9
    assert (OUTLINE_PREPROCESSING.render_strokes(strokes)[y[inside], x[inside]] > 0).mean() > 0.99


def test_a_deformation_moves_the_whole_outline():
    strokes = make_sample().strokes
    plain = OUTLINE_PREPROCESSING.render_strokes(strokes)
    shifted = OUTLINE_PREPROCESSING.render_strokes(
        strokes, lambda points, pressure: (points + 0.04, pressure)
    )
    waved = OUTLINE_PREPROCESSING.render_strokes(
        strokes, lambda points, pressure: (points + 0.05 * np.sin(9 * points[:, ::-1]), pressure)
    )
    assert compute_similarity(plain, shifted) > 0.98  # The frame follows the ink.
    assert compute_similarity(plain, waved) < 0.9
    assert (waved > 12).mean() == pytest.approx((plain > 12).mean(), rel=0.3)
