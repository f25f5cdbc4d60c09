import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sigmodels.data.dataset import ImageDataset
from sigmodels.data.pairs import PairSampler, mine_hard_pairs

SIZES = st.lists(st.tuples(st.integers(1, 5), st.integers(0, 3)), min_size=1, max_size=8)


def sample_pairs(dataset, rng):
    return PairSampler(dataset, 3, 4).sample_batch(rng)


def mine_pairs(dataset, rng):
    return mine_hard_pairs(dataset, 21, 0.3, rng).compact_indices()


@pytest.mark.parametrize("make_batch", [sample_pairs, mine_pairs])
@given(SIZES, st.integers(0, 100))
def test_a_pair_is_genuine_only_if_one_person_signed_both(make_batch, sizes, seed):
    rows = [(str(w), i >= g) for w, (g, f) in enumerate([(2, 0), *sizes]) for i in range(g + f)]
    writers, forged = map(np.array, zip(*rows, strict=True))
    dataset = ImageDataset(np.zeros((len(rows), 1, 1), np.uint8), writers, forged)
    indices, batch = make_batch(dataset, np.random.default_rng(seed))
    reference, questioned = indices[batch.indices].T
    assert not forged[reference].any()
    assert (reference != questioned).all()
    different = (writers[reference] != writers[questioned]) | forged[questioned]
    assert np.array_equal(batch.forged, different)
    assert 0 < batch.forged.mean() < 1


def test_the_hard_fraction_of_forgeries_is_the_nearest_by_pixels():
    shades = np.array([100, 100, 101, *range(200, 250)], np.uint8)[:, None, None]
    dataset = ImageDataset(shades, np.full(len(shades), "a"), np.arange(len(shades)) > 1)
    pairs = mine_hard_pairs(dataset, 2001, 0.3, np.random.default_rng(0))
    assert pairs.forged.sum() == 1001
    assert np.mean(pairs[pairs.forged].indices[:, 1] == 2) == pytest.approx(
        0.3 + 0.7 / 51, abs=0.01
    )
