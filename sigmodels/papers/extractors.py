"""The federated paper's networks, split into a frozen feature bank and trainable layers."""

from collections.abc import Callable

import cv2
import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional
from torchvision.transforms import InterpolationMode, v2

from sigmodels.inference import imagenet
from sigmodels.inference.starter import load_untrained_matcher
from sigmodels.papers.federated import Clients, ClientsConfig
from sigmodels.seeds import derive_seed
from sigmodels.training.loop import TrainingContext, has_bfloat16, use_mixed_precision
from sigmodels.training.pretrained import create_imagenet_network
from sigmodels.training.tensors import move_to_device, to_image_tensor, to_imagenet_input
from sigmodels.types import ImageArray
from sigmodels.verifiers.variants import distort_images

FROZEN_DENSE_LAYERS = 10
"""Of the last block's 16. Keras's last 40 layers begin at the next one's second convolution."""
POOLED_GRID = (7, 14)
PROJECTION_CHANNELS = 32
_BATCH_SIZE = 4
_JITTER = v2.Compose(
    [
        v2.RandomRotation(40, InterpolationMode.BILINEAR, fill=1),
        v2.ColorJitter(brightness=0.2, contrast=0.2),
    ]
)

Extractor = tuple[Tensor, nn.Sequential]


class DenseTop(nn.Module):
    """DenseNet's last layers. They take the earlier features and the split layer's bottleneck."""

    def __init__(self, split_conv: nn.Conv2d, layers: list[nn.Module], norm: nn.Module) -> None:
        super().__init__()
        self.split_conv = split_conv
        self.layers = nn.ModuleList(layers)
        self.norm = norm

    def forward(self, x: Tensor) -> Tensor:
        cut = -self.split_conv.in_channels
        features = [x[:, :cut], self.split_conv(x[:, cut:])]
        for layer in self.layers:
            features.append(layer(features))
        return self.norm(torch.cat(features, dim=1)).mean(dim=(2, 3))


def build_densenet(
    grey: ImageArray, clients: Clients, config: ClientsConfig, seed: int, context: TrainingContext
) -> Extractor:
    """Split DenseNet-121, on Otsu-binarized scans."""
    network = create_imagenet_network(imagenet.DENSENET, pretrained=True)
    move_to_device(network, context.device)
    *stages, block, norm = network.features
    layers = list(block.values())
    split_layer = layers[FROZEN_DENSE_LAYERS]

    def extract_features(images: Tensor) -> Tensor:
        features = [nn.Sequential(*stages)(to_imagenet_input(images, config.side_px))]
        for layer in layers[:FROZEN_DENSE_LAYERS]:
            features.append(layer(features))
        return torch.cat([*features, split_layer.norm2(split_layer.bottleneck_fn(features))], dim=1)

    def apply_jitter(images: Tensor) -> Tensor:
        return 1 - torch.stack([_JITTER(image) for image in 1 - images])

    binary = np.stack([cv2.threshold(image, 0, 255, cv2.THRESH_OTSU)[1] for image in grey])
    bank = _compute_feature_bank(
        extract_features, apply_jitter, binary, clients, config, seed, context
    )
    top = DenseTop(split_layer.conv2, layers[FROZEN_DENSE_LAYERS + 1 :], norm)
    return bank, nn.Sequential(top, nn.Linear(network.num_features, 1).to(context.device))


def build_matcher_encoder(
    pixels: ImageArray, clients: Clients, config: ClientsConfig, seed: int, context: TrainingContext
) -> Extractor:
    """Put a 1×1 projection and a linear output on the default matcher's frozen encoder."""
    extractor = load_untrained_matcher().extractor

    def extract_features(images: Tensor) -> Tensor:
        batch = (255 * images[:, 0].float()).round().clamp(0, 255).byte().cpu().numpy()
        maps = torch.tensor(extractor.compute_feature_maps(batch), device=images.device)
        return functional.adaptive_avg_pool2d(maps, POOLED_GRID)

    bank = _compute_feature_bank(
        extract_features, distort_images, pixels, clients, config, seed, context
    )
    projection = nn.Conv2d(bank.shape[2], PROJECTION_CHANNELS, 1), nn.ReLU(), nn.Flatten()
    output = nn.Linear(PROJECTION_CHANNELS * POOLED_GRID[0] * POOLED_GRID[1], 1)
    return bank, nn.Sequential(*projection, output).to(context.device)


@torch.no_grad()
def _compute_feature_bank(
    extract_features: Callable[[Tensor], Tensor],
    augment: Callable[[Tensor], Tensor],
    pixels: ImageArray,
    clients: Clients,
    config: ClientsConfig,
    seed: int,
    context: TrainingContext,
) -> Tensor:
    """Return (views, images, C, H, W): view 0 of evaluated images, the rest of trained ones."""
    torch.manual_seed(derive_seed(seed, "views"))
    trained = np.unique(np.concatenate([splits["train"].indices for splits in clients.values()]))
    evaluated = np.setdiff1d(np.arange(len(pixels)), trained)
    channels, *map_size = extract_features(to_image_tensor(pixels[:1], context.device)).shape[1:]
    dtype = torch.bfloat16 if has_bfloat16(context.device) else torch.float32
    shape = 1 + config.views, len(pixels), *map_size, channels
    bank = torch.zeros(shape, dtype=dtype, device=context.device).permute(0, 1, 4, 2, 3)
    for view, indices in enumerate([evaluated] + [trained] * config.views):
        for chunk in np.split(indices, range(_BATCH_SIZE, len(indices), _BATCH_SIZE)):
            images = to_image_tensor(pixels[chunk], context.device)
            images = augment(images) if view else images
            with use_mixed_precision(context.device):
                bank[view, chunk] = extract_features(images).to(dtype)
        context.progress(view + 1, len(bank))
    return bank
