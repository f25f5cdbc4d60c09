"""The generator: a U-Net with its training writers and its image normalisation."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Literal

import numpy as np
import torch
from torch import Tensor, nn

from sigmodels.diffusion.conditions import UNKNOWN_WRITER, Condition
from sigmodels.diffusion.config import DiffusionConfig, GenerationConfig
from sigmodels.diffusion.schedule import NoiseLevel, run_reverse_process, select_inference_timesteps
from sigmodels.diffusion.unet import UNet
from sigmodels.documents.reading import SYNTHETIC_METADATA_KEY, encode_png
from sigmodels.errors import InkproofError
from sigmodels.files import write_atomic
from sigmodels.training.loop import use_mixed_precision
from sigmodels.training.tensors import get_device, load_weights, save_weights, to_image_tensor
from sigmodels.types import FrozenModel, ImageArray

METADATA_FILE = "generator.json"
FORMAT_VERSION = 2


class GeneratorMetadata(FrozenModel):
    format_version: Literal[2] = 2
    config: DiffusionConfig
    writers: tuple[str, ...]
    centre: float
    spread: float


class Generator(nn.Module):
    mean_images: Tensor

    def __init__(self, description: GeneratorMetadata) -> None:
        super().__init__()
        self.description = description
        self.config = description.config
        self.writer_indices = {writer: index for index, writer in enumerate(description.writers)}
        self.unet = UNet(self.config.unet, len(self.writer_indices))
        shape = len(self.writer_indices), 1, self.config.canvas.height, self.config.canvas.width
        self.register_buffer("mean_images", torch.zeros(shape, dtype=torch.uint8))

    def normalize_images(self, images: Tensor) -> Tensor:
        """Map ink in [0, 1] to the scale of the diffusion process."""
        return (images - self.description.centre) / self.description.spread

    def denormalize_images(self, scaled: Tensor) -> Tensor:
        return scaled * self.description.spread + self.description.centre

    def normalize_condition(self, condition: Condition) -> Condition:
        """Return `condition` with its images normalised."""
        return Condition(condition.writer_indices, *map(self.normalize_images, condition[1:]))

    def sample(self, writers: Sequence[str], seeds: Sequence[int], steps: int) -> ImageArray:
        """Sample signatures of training writers.

        Args:
            writers: A writer id for each sample.
            seeds: A seed for each sample.
            steps: The number of inference steps.

        Returns:
            Light-on-dark images of shape (N, H, W), at the size of `config.canvas`.
        """
        indices = torch.tensor(
            [self.writer_indices[writer] for writer in writers], device=get_device(self)
        )
        means = self.mean_images[indices] / 255
        start = self.normalize_images(means) * self.config.unet.mean_image
        condition = Condition(indices, means, torch.zeros_like(means))
        return self._sample_images(start, condition, select_inference_timesteps(steps), seeds)

    def sample_files(self, writers: Sequence[str], seeds: Sequence[int]) -> list[bytes]:
        """Return a PNG for each writer. Stored MLflow models depend on this signature."""
        images = self.sample(writers, seeds, GenerationConfig().sampler_steps)
        return [encode_png(255 - image, {SYNTHETIC_METADATA_KEY: "true"}) for image in images]

    def sample_from_references(
        self, references: Sequence[ImageArray], seeds: Sequence[int], steps: int
    ) -> ImageArray:
        """Sample signatures of any writers, starting from a noised first reference.

        Args:
            references: For each sample, images of shape (references, H, W).
            seeds: A seed for each sample.
            steps: The number of inference steps.

        Returns:
            Light-on-dark images of shape (N, H, W).
        """
        device = get_device(self)
        means = torch.stack([to_image_tensor(images, device).mean(dim=0) for images in references])
        anchors = to_image_tensor(np.stack([images[0] for images in references]), device)
        condition = Condition(
            torch.full((len(seeds),), UNKNOWN_WRITER, device=device), means, anchors
        )
        return self._sample_images(
            self.normalize_images(anchors), condition, select_inference_timesteps(steps), seeds
        )

    @torch.inference_mode()
    def _sample_images(
        self, start: Tensor, condition: Condition, timesteps: Sequence[int], seeds: Sequence[int]
    ) -> ImageArray:
        normalized_condition = self.normalize_condition(condition)

        def predict_original(noisy: Tensor, timestep: int) -> Tensor:
            batch_timesteps = torch.full_like(condition.writer_indices, timestep)
            output = self.unet(noisy, batch_timesteps, normalized_condition).float()
            clean = NoiseLevel.from_timesteps(batch_timesteps).predict_original(
                self.config.prediction, noisy, output
            )
            return self.normalize_images(self.denormalize_images(clean).clamp(0, 1))

        with use_mixed_precision(start.device.type):
            images = self.denormalize_images(
                run_reverse_process(predict_original, start, timesteps, seeds)
            )
        return (255 * images[:, 0]).round().byte().cpu().numpy()

    def save(self, directory: Path) -> None:
        save_weights(self, directory)
        write_atomic(directory / METADATA_FILE, self.description.model_dump_json(indent=1).encode())

    @classmethod
    def load(cls, directory: Path) -> "Generator":
        fields = json.loads((directory / METADATA_FILE).read_bytes())
        if fields["format_version"] > FORMAT_VERSION:
            raise InkproofError(f"{directory} was written by a newer Inkproof. Upgrade to use it.")
        generator = cls(GeneratorMetadata.model_validate(fields))
        load_weights(generator, directory)
        return generator
