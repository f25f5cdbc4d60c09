"""The detector and the separator. With no normalisation layers, a batch may be one image."""

import torch
from torch import Tensor, nn
from torch.nn import functional

INPUT_GAIN = 6
"""Most of a page is blank, so unscaled contrast would give very small activations."""


def _create_convolution(
    in_channels: int, out_channels: int, stride: int = 1, dilation: int = 1
) -> nn.Conv2d:
    layer = nn.Conv2d(in_channels, out_channels, 3, stride, dilation, dilation)
    nn.init.kaiming_normal_(layer.weight)
    return layer


class Stage(nn.Module):
    """A convolution, optionally strided, followed by dilated residual convolutions."""

    def __init__(self, in_channels: int, out_channels: int, stride: int, *dilations: int) -> None:
        super().__init__()
        self.first = _create_convolution(in_channels, out_channels, stride)
        self.rest = nn.ModuleList(
            nn.Conv2d(out_channels, out_channels, 3, 1, rate, rate) for rate in dilations
        )

    def forward(self, x: Tensor) -> Tensor:
        x = self.first(x).relu_()
        for layer in self.rest:
            x = (x + layer(x)).relu_()
        return x


def _upsample_features(x: Tensor) -> Tensor:
    return functional.interpolate(x, scale_factor=2.0)


class Detector(nn.Module):
    """Maps (N, 3, H, W) contrast to (N, 7, H/8, W/8) predictions.

    The channels are the logits of signature centre, handwriting and print, and the log distances
    to the signature's left, top, right and bottom.
    """

    def __init__(self) -> None:
        super().__init__()
        self.patches = nn.Conv2d(3, 32, 4, 4)
        self.eighth = Stage(32, 48, 2, 1)
        self.sixteenth = Stage(48, 64, 2, 1, 2)
        self.place = nn.Conv2d(2, 64, 1)
        self.coarsest = Stage(64, 64, 2, 1, 2, 4)
        self.whole = nn.Conv2d(64, 64, 1)
        self.up_sixteenth = Stage(64, 48, 1, 2)
        self.up_eighth = Stage(48, 32, 1)
        self.head = nn.Conv2d(32, 7, 1)
        self.shortcut = nn.Conv2d(48, 7, 1)
        self.head.bias = nn.Parameter(torch.tensor([-5.0, -3, -2, 0, 0, 0, 0]))

    def forward(self, contrast: Tensor) -> Tensor:
        eighth = self.eighth(self.patches(INPUT_GAIN * contrast).relu_())
        sixteenth = self.sixteenth(eighth)
        # Positional encoding distinguishes a cheque's signature from its payee.
        ones = torch.ones_like(sixteenth[:, :1], dtype=torch.float32)
        grid = torch.cat([ones.cumsum(d) / ones.sum(d, keepdim=True) - 0.5 for d in (2, 3)], 1)
        coarsest = self.coarsest(sixteenth + self.place(grid))
        coarsest = coarsest + self.whole(coarsest.mean((2, 3), keepdim=True))
        x = self.up_sixteenth(sixteenth + _upsample_features(coarsest))
        return self.head(self.up_eighth(eighth + _upsample_features(x))) + self.shortcut(eighth)


class Separator(nn.Module):
    """Maps (N, 3, H, W) contrast to (N, 2, H, W) logits.

    The channels are the pen's fraction of a pixel's darkness, and occlusion of a stroke by print.
    """

    def __init__(self) -> None:
        super().__init__()
        self.patches = nn.Conv2d(3, 16, 4, 2, 1)
        self.half_size = Stage(16, 16, 1)
        self.quarter = Stage(16, 32, 2, 1)
        self.eighth = Stage(32, 48, 2, 1, 2)
        self.sixteenth = Stage(48, 48, 2, 1, 2, 4, 1)
        self.whole = nn.Conv2d(48, 48, 1)
        self.up_eighth = Stage(48, 32, 1, 1)
        self.up_quarter = Stage(32, 32, 1)
        self.narrow = nn.Conv2d(32, 16, 1)
        self.up_half = Stage(16, 16, 1)
        self.head = nn.Conv2d(16, 8, 3, 1, 1)

    def forward(self, contrast: Tensor) -> Tensor:
        half = self.half_size(self.patches(INPUT_GAIN * contrast).relu_())
        quarter = self.quarter(half)
        eighth = self.eighth(quarter)
        coarsest = self.sixteenth(eighth)
        # Global context gives the pen's colour and width, which resolve crossings with print.
        coarsest = coarsest + self.whole(coarsest.mean((2, 3), keepdim=True))
        x = self.up_eighth(eighth + _upsample_features(coarsest))
        x = self.up_quarter(quarter + _upsample_features(x))
        x = self.up_half(half + _upsample_features(self.narrow(x)))
        return functional.pixel_shuffle(self.head(x), 2)
