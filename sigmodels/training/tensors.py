"""Conversions between images, tensors, networks and weight files."""

from pathlib import Path

import safetensors.torch
import torch
from torch import Tensor, nn
from torch.nn import functional

from sigmodels.files import WEIGHTS_FILE, write_atomic
from sigmodels.host import disable_heap_trimming
from sigmodels.types import FloatArray, ImageArray

IMAGENET_MEAN, IMAGENET_STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
Weights = dict[str, FloatArray]


def to_image_tensor(pixels: ImageArray, device: str | torch.device) -> Tensor:
    """Convert (N, H, W) uint8 images to (N, 1, H, W), from 0 for paper to 1 for ink."""
    return torch.tensor(pixels, device=device).unsqueeze(1) / 255


def to_imagenet_input(images: Tensor, size: int) -> Tensor:
    """Convert (N, 1, H, W) to (N, 3, size, size), dark on light, with ImageNet normalisation."""
    square = functional.interpolate(1 - images, (size, size), mode="bilinear", antialias=True)
    mean, std = images.new_tensor([IMAGENET_MEAN, IMAGENET_STD])[..., None, None]
    return ((square - mean) / std).contiguous(memory_format=torch.channels_last)


def use_full_precision(images: Tensor) -> torch.autocast:
    """Disable autocast. bfloat16 is too coarse for pixel coordinates and 256 grey levels."""
    return torch.autocast(images.device.type, enabled=False)


def get_device(network: nn.Module) -> torch.device:
    return next(network.parameters()).device


def move_to_device(network: nn.Module, device: str) -> None:
    """Move `network` to `device`, in the channels-last memory format."""
    disable_heap_trimming()
    network.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]


def get_weights(network: nn.Module) -> Weights:
    """Return copies of the floating-point parameters and buffers."""
    state = network.state_dict().items()
    return {name: value.cpu().numpy().copy() for name, value in state if value.is_floating_point()}


def set_weights(network: nn.Module, weights: Weights) -> None:
    network.load_state_dict(network.state_dict() | {k: torch.tensor(v) for k, v in weights.items()})


def save_weights(network: nn.Module, directory: Path) -> None:
    tensors = {name: value.cpu().contiguous() for name, value in network.state_dict().items()}
    write_atomic(directory / WEIGHTS_FILE, safetensors.torch.save(tensors))


def load_weights(network: nn.Module, directory: Path) -> None:
    network.load_state_dict(safetensors.torch.load_file(directory / WEIGHTS_FILE))
