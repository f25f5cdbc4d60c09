import cv2
import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import rankdata

from sigmodels.imaging.components import Components, compute_ranks


@given(seed=st.integers(0, 999), density=st.floats(0, 0.6))
def test_component_stats_match_opencv(seed, density):
    mask = np.random.default_rng(seed).random((23, 40)) < density
    stats = cv2.connectedComponentsWithStats(mask.astype(np.uint8))[2]
    assert np.array_equal(Components.from_mask(mask).compute_stats()[1:], stats[1:])


@given(values=st.lists(st.integers(0, 9), min_size=1))
def test_ranks_match_scipy(values):
    assert np.allclose(compute_ranks(np.array(values)), (rankdata(values) - 0.5) / len(values))
