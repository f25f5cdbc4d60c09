import numpy as np
import pytest
import pywt
import torch

from sigmodels.verifiers.wavelet import CHC


@pytest.mark.parametrize("wavelet", ["haar", "db2", "sym4", "bior2.2"])
def test_the_map_matches_pywavelets(wavelet):
    image = np.random.default_rng(0).random((16, 32), dtype=np.float32)
    _, bands = pywt.dwt2(image, wavelet, mode="periodization")
    magnitude = np.sqrt(np.square(bands).sum(axis=0))
    chc = CHC(wavelet)
    batch = torch.tensor(image)[None, None]
    assert np.allclose(chc.compute_detail_bands(batch)[0], bands, atol=1e-5)
    assert np.allclose(
        chc(batch)[0, 0], (magnitude - magnitude.min()) / np.ptp(magnitude), atol=1e-3
    )


def test_a_blank_image_has_a_finite_gradient():
    blank = torch.zeros(1, 1, 8, 8, requires_grad=True)
    CHC()(blank).sum().backward()
    assert blank.grad.isfinite().all()
