"""The differentiable combined high-coefficient (CHC) map of Hong et al."""

import numpy as np
import pywt
import torch
from torch import Tensor, nn
from torch.nn import functional

from sigmodels.training.tensors import use_full_precision

MIN_ENERGY = 1e-6


class CHC(nn.Module):
    """Maps (images, 1, height, width) to normalized wavelet magnitudes at half the resolution."""

    filters: Tensor

    def __init__(self, wavelet: str = "haar") -> None:
        super().__init__()
        bank = pywt.Wavelet(wavelet)
        # The filters are reversed because conv2d cross-correlates, whereas a DWT convolves.
        low = bank.dec_lo[::-1]
        high = bank.dec_hi[::-1]
        filters = np.stack([np.outer(high, low), np.outer(low, high), np.outer(high, high)])
        self.register_buffer("filters", torch.tensor(filters).float()[:, None], persistent=False)

    def compute_detail_bands(self, images: Tensor) -> Tensor:
        """Return cH, cV and cD as three channels, as in PyWavelets' `periodization` mode."""
        padding = self.filters.shape[-1] // 2 - 1
        with use_full_precision(images):
            padded = functional.pad(images, (padding,) * 4, "circular") if padding else images
            return functional.conv2d(padded, self.filters, stride=2)

    def forward(self, images: Tensor) -> Tensor:
        """Compute equations 13 and 14."""
        energy = self.compute_detail_bands(images).square().sum(dim=1, keepdim=True)
        # The gradient of the square root is infinite on a blank region, whose energy is 0.
        magnitude = (energy + MIN_ENERGY).sqrt()
        minimum = magnitude.amin(dim=(2, 3), keepdim=True)
        maximum = magnitude.amax(dim=(2, 3), keepdim=True)
        return (magnitude - minimum) / (maximum - minimum).clamp_min(MIN_ENERGY)
