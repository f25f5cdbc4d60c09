"""The base classes of trainable verifiers."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar, Self

import torch
from torch import Tensor, nn

from sigmodels.data.dataset import ImageDataset
from sigmodels.data.pairs import Pairs
from sigmodels.inference.feature_types import Embeddings
from sigmodels.inference.features import FeatureStore
from sigmodels.inference.scorer import Scorer
from sigmodels.inference.verifier_spec import VerifierSpec
from sigmodels.training.loop import TrainingContext
from sigmodels.training.tensors import get_device, load_weights, save_weights, to_image_tensor
from sigmodels.types import FloatArray, FrozenModel, ImageArray


@dataclass(frozen=True)
class TrainingSet:
    """The inputs of one training.

    Attributes:
        dataset: The preprocessed images with their writers and labels.
        augment: Maps a batch of shape (images, 1, height, width) to its augmented version.
        pairs: The pairs that a protocol prescribes. By default a pairwise verifier samples them.
        datasets: The data set of each writer. The matcher samples all data sets equally often.
        feature_store: Shares the matcher's frozen features with other trainings.
        variant: Identifies `augment` in `feature_store`.
    """

    dataset: ImageDataset
    augment: Callable[[Tensor], Tensor] | None = None
    pairs: Pairs | None = None
    datasets: Mapping[str, str] = field(default_factory=dict)
    feature_store: FeatureStore = field(default_factory=FeatureStore)
    variant: str = "custom"

    def apply_augmentation(self, images: Tensor) -> Tensor:
        """Return `images`, augmented if there is an augmentation."""
        return self.augment(images) if self.augment else images


class Verifier(nn.Module, ABC):
    """A network that can be trained, saved, and exported to a `Scorer`."""

    kind: ClassVar[str]
    Config: ClassVar[type[FrozenModel]]
    """The settings class. It has the field `kind`, and `steps` if training counts steps."""
    imagenet_weights: ClassVar[tuple[str, ...]] = ()
    """The pretrained weights that a run downloads before its first step."""

    def __init__(self, config: FrozenModel) -> None:
        super().__init__()
        self.spec = VerifierSpec(kind=self.kind, config=config.model_dump(mode="json"))

    @classmethod
    @abstractmethod
    def fit(cls, training: TrainingSet, config: Any, seed: int, context: TrainingContext) -> Self:
        """Train a new verifier.

        Args:
            training: The training data.
            config: An instance of `Config`.
            seed: Determines the initial weights and every batch.
            context: The device, the checkpoint and the callbacks.
        """

    @abstractmethod
    def export(self, feature_store: FeatureStore | None = None) -> Scorer:
        """Return the scorer for the current weights. Only the matcher uses `feature_store`."""

    def save(self, directory: Path) -> None:
        """Write the weights and the spec to `directory`."""
        save_weights(self, directory)
        self.spec.write(directory)

    @classmethod
    def load(cls, directory: Path) -> Self:
        """Read the files that `save` wrote."""
        verifier = cls(cls.Config.model_validate(VerifierSpec.read(directory).config))
        load_weights(verifier, directory)
        return verifier.eval()


class PairwiseVerifier(Verifier):
    """A verifier that embeds each image and classifies pairs of embeddings."""

    encoding_batch_size: ClassVar[int]

    @abstractmethod
    def embed_images(self, images: Tensor) -> Tensor:
        """Map (images, 1, height, width) to embeddings of shape (images, ...)."""

    @abstractmethod
    def compute_genuine_logits(self, references: Tensor, questioned: Tensor) -> Tensor:
        """Return one logit per pair of embeddings. The batch axes broadcast."""

    @abstractmethod
    def compute_logit_map(self, images: Tensor) -> Tensor:
        """Map one pair (2, 1, height, width) to the genuine logits (rows, columns) of its cells."""

    def export(self, feature_store: FeatureStore | None = None) -> Scorer:
        """Return a scorer that runs this network in PyTorch."""
        return PairwiseScorer(self)


@dataclass(frozen=True)
class PairwiseScorer(Scorer):
    """Scores an image by its mean genuine logit over the references."""

    network: PairwiseVerifier

    @torch.inference_mode()
    def encode(self, images: ImageArray) -> Embeddings:
        """Embed the images in batches."""
        size = self.network.encoding_batch_size
        batches = (
            to_image_tensor(images[start : start + size], get_device(self.network))
            for start in range(0, len(images), size)
        )
        return Embeddings(torch.cat(list(map(self.network.embed_images, batches))).cpu().numpy())

    @torch.inference_mode()
    def compare(self, references: Embeddings, questioned: Embeddings) -> FloatArray:
        """Return the genuine logits, of shape (references, questioned)."""
        keys, queries = (
            torch.tensor(batch.values, device=get_device(self.network)).float()
            for batch in (references, questioned)
        )
        logits = [self.network.compute_genuine_logits(key[None], queries) for key in keys]
        return torch.stack(logits).cpu().numpy()

    def pool(self, costs: FloatArray, reference_costs: FloatArray) -> FloatArray:
        """Average the logits over the references."""
        return costs.mean(axis=0)

    @torch.inference_mode()
    def compute_score_map(self, reference: ImageArray, questioned: ImageArray) -> FloatArray:
        """Return the genuine logit of each cell of the feature map."""
        device = get_device(self.network)
        images = [to_image_tensor(image[None], device) for image in (reference, questioned)]
        return self.network.compute_logit_map(torch.cat(images)).cpu().numpy()
