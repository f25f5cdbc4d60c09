"""Samples the head's training batches: one episode per writer, round-robin over the data sets."""

from collections import defaultdict
from typing import NamedTuple

import numpy as np
import torch

from sigmodels.data.dataset import WriterIndices
from sigmodels.inference.feature_types import LocalFeatures
from sigmodels.inference.features import FeatureExtractor
from sigmodels.seeds import derive_seed
from sigmodels.training.tensors import to_image_tensor
from sigmodels.types import BoolArray, ImageArray, IndexArray
from sigmodels.verifiers.base import TrainingSet
from sigmodels.verifiers.matcher.config import MatcherConfig


class Episode(NamedTuple):
    """The images of one writer: `genuine_count` genuine signatures, then the impostors."""

    indices: IndexArray
    bitonal: BoolArray
    genuine_count: int


class EpisodeSampler:
    """Samples writers so that every data set contributes equally, whatever its size."""

    def __init__(self, training: TrainingSet, config: MatcherConfig) -> None:
        self._config = config
        writers_by_dataset = defaultdict(list)
        for writer, indices in training.dataset.indices_by_writer.items():
            if len(indices.genuine) > 1:
                writers_by_dataset[training.datasets.get(writer)].append(indices)
        self._datasets = list(writers_by_dataset.values())
        self._genuine_indices = np.flatnonzero(~training.dataset.forged)

    def sample_batch(self, step: int, rng: np.random.Generator) -> list[Episode]:
        """Return the `batch_writers` episodes of optimizer step `step`."""
        count = self._config.batch_writers
        episodes = []
        for index in range(step * count, (step + 1) * count):
            writers = self._datasets[index % len(self._datasets)]
            episodes.append(self._sample_episode(writers[rng.integers(len(writers))], rng))
        return episodes

    def _sample_episode(self, writer: WriterIndices, rng: np.random.Generator) -> Episode:
        count = self._config.batch_per_writer
        impostors = writer.forged
        if not len(impostors):  # Random forgeries replace the missing skilled ones.
            impostors = np.setdiff1d(self._genuine_indices, writer.genuine)
        genuine = rng.permutation(writer.genuine)[:count]
        indices = np.concatenate([genuine, rng.permutation(impostors)[:count]])
        return Episode(indices, rng.random(len(indices)) < self._config.bitonal_share, len(genuine))


def extract_training_features(
    extractor: FeatureExtractor, training: TrainingSet, index: int, bitonal: bool
) -> LocalFeatures:
    """Return the features of image `index`, or of its bitonal version, after augmentation.

    The augmentation is seeded by the image, so its features can be stored. It reseeds PyTorch's
    global generator, so this function is not thread-safe.
    """
    dataset = training.dataset
    images = dataset.bitonal if bitonal and dataset.bitonal is not None else dataset.pixels
    if training.augment is None:
        return extractor.extract_features(images[index])

    def augment_image(image: ImageArray) -> ImageArray:
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(derive_seed(int(image.sum())))
            augmented = training.apply_augmentation(to_image_tensor(image[None], "cpu"))
        return (255 * augmented[0, 0]).round().byte().numpy()

    return extractor.extract_features(images[index], augment_image, training.variant)
