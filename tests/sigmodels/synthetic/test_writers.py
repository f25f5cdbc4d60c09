"""The pen model, and the writers rendered from it."""

from itertools import pairwise

import numpy as np
from scipy.stats import lognorm

from sigmodels.synthetic.movement import LOG_RESPONSE_TIME, Gesture
from sigmodels.synthetic.writers import render_signature
from tests.support.signatures import compute_similarity, make_dataset


def test_one_stroke_follows_its_arc_at_lognormal_speed():
    path = Gesture(np.array([0, 2 + 0j]), np.array([np.pi]), np.array([1.0])).compute_trajectory()
    assert np.allclose(np.abs(path - 1), 1)
    progress = np.concatenate([[0], np.abs(np.diff(path)).cumsum()]) / np.pi
    times = np.linspace(0.4, 1.9, len(path))
    assert np.allclose(progress, lognorm.cdf(times, LOG_RESPONSE_TIME), atol=0.005)


def test_a_signature_depends_on_its_arguments_alone():
    assert np.array_equal(render_signature(3, "forged", 2), render_signature(3, "forged", 2))


def test_forgeries_are_less_similar_than_genuine_signatures_and_more_than_impostors():
    dataset = make_dataset(writers=8)
    means = []
    for writer, other in pairwise(dataset.indices_by_writer.values()):
        reference = dataset.pixels[writer.genuine[0]]
        for indices in writer.genuine[1:], writer.forged, other.genuine:
            images = dataset.pixels[indices]
            means.append(np.mean([compute_similarity(reference, image) for image in images]))
    genuine, forged, impostor = np.reshape(means, (-1, 3)).mean(axis=0)
    assert genuine > forged > impostor
