"""The Siamese network of Kulkarni and Wagh: MobileNetV2, two dense layers and an L1 distance."""

from functools import partial
from typing import Literal, Self

import numpy as np
import torch
from pydantic import Field, PositiveFloat, PositiveInt
from torch import Tensor, nn
from torch.nn import functional

from sigmodels.data.dataset import ImageDataset
from sigmodels.data.pairs import Pairs, mine_hard_pairs
from sigmodels.inference import imagenet
from sigmodels.seeds import create_rng, derive_seed
from sigmodels.training.epochs import TrainingPhase, train_in_phases
from sigmodels.training.loop import TrainingContext, use_mixed_precision
from sigmodels.training.pretrained import create_imagenet_network
from sigmodels.training.tensors import move_to_device, to_imagenet_input
from sigmodels.types import FrozenModel, IndexArray
from sigmodels.verifiers.base import PairwiseVerifier, TrainingSet


class SiameseConfig(FrozenModel):
    kind: Literal["siamese"] = "siamese"
    """The kind of network."""
    side_px: int = Field(224, ge=32, le=1024, multiple_of=32)
    """The side of MobileNetV2's square input, in pixels."""
    pairs: int = Field(1523, ge=10)
    """The number of training pairs."""
    hard_share: float = Field(0.3, ge=0, le=1)
    """The fraction of forged pairs that use the forgery nearest to the reference."""
    validation_share: float = Field(0.1, ge=0.1, le=0.5)
    """The fraction of pairs held out for learning-rate reduction and early stopping."""
    batch: PositiveInt = 32
    """The number of pairs per batch."""
    frozen_epochs: PositiveInt = 10
    """The maximum number of epochs in which only the dense layers are trained."""
    frozen_learning_rate: PositiveFloat = 1e-4
    """The learning rate of those epochs."""
    tuning_epochs: int = Field(5, ge=0)
    """The maximum number of epochs in which the top of MobileNetV2 is fine-tuned too."""
    tuning_learning_rate: PositiveFloat = 1e-5
    """The learning rate of those epochs."""


def mine_training_pairs(dataset: ImageDataset, config: SiameseConfig, seed: int) -> Pairs:
    """Sample `config.pairs` pairs with hard-negative mining."""
    return mine_hard_pairs(dataset, config.pairs, config.hard_share, create_rng(seed, "mined"))


class Siamese(PairwiseVerifier):
    """A frozen trunk, a top that can be fine-tuned, and a logistic layer on the L1 distance."""

    kind = "siamese"
    Config = SiameseConfig
    imagenet_weights = (imagenet.MOBILENET,)
    encoding_batch_size = 8

    def __init__(self, config: SiameseConfig, pretrained: bool = False) -> None:
        super().__init__(config)
        self.side_px = config.side_px
        mobilenet = create_imagenet_network(imagenet.MOBILENET, pretrained)
        blocks = [block for stage in mobilenet.blocks for block in stage]
        # Keras's top 20 layers are the last two blocks and the final convolution.
        self.trunk = nn.Sequential(mobilenet.conv_stem, mobilenet.bn1, *blocks[:-2])
        self.top = nn.Sequential(*blocks[-2:], mobilenet.conv_head, mobilenet.bn2)
        self.embed = nn.Sequential(
            nn.Linear(mobilenet.num_features, 256),
            nn.ReLU(),
            nn.Dropout(0.3),
            nn.Linear(256, 128),
            nn.ReLU(),
        )
        self.output = nn.Linear(128, 1)
        for layer in self.embed[0], self.embed[3], self.output:  # Keras's default initialization.
            nn.init.xavier_uniform_(layer.get_parameter("weight"))
            nn.init.zeros_(layer.get_parameter("bias"))
        move_to_device(self, "cpu")

    def compute_feature_maps(self, images: Tensor) -> Tensor:
        """Run the frozen trunk on images of shape (images, 1, height, width)."""
        return self.trunk(to_imagenet_input(images, self.side_px))

    def pool_feature_maps(self, feature_maps: Tensor) -> Tensor:
        """Run the top blocks and global average pooling."""
        return self.top(feature_maps).mean(dim=(2, 3))

    def embed_images(self, images: Tensor) -> Tensor:
        """Return embeddings of shape (images, 128)."""
        return self.embed(self.pool_feature_maps(self.compute_feature_maps(images)))

    def compute_genuine_logits(self, references: Tensor, questioned: Tensor) -> Tensor:
        """Apply the output layer to the absolute difference of the embeddings."""
        return self.output((references - questioned).abs())[..., 0].float()

    def compute_logit_map(self, images: Tensor) -> Tensor:
        """Embed and classify each cell of the feature map before pooling."""
        cells = self.embed(self.top(self.compute_feature_maps(images)).permute(0, 2, 3, 1))
        return self.compute_genuine_logits(*cells)

    @classmethod
    def fit(
        cls, training: TrainingSet, config: SiameseConfig, seed: int, context: TrainingContext
    ) -> Self:
        """Train the dense layers, then fine-tune. Each image is augmented and encoded once."""
        torch.manual_seed(derive_seed(seed, cls.kind))
        device = context.device
        model = cls(config, pretrained=True).to(device).eval()
        all_pairs = training.pairs or mine_training_pairs(training.dataset, config, seed)
        image_indices, pairs = all_pairs.compact_indices()
        pixels = torch.tensor(training.dataset.pixels[image_indices, None])
        with torch.no_grad(), use_mixed_precision(device):
            batches = (
                training.apply_augmentation(batch.to(device) / 255)
                for batch in pixels.split(cls.encoding_batch_size)
            )
            feature_maps = torch.cat(list(map(model.compute_feature_maps, batches)))
            map_batches = feature_maps.split(cls.encoding_batch_size)
            frozen_features = torch.cat(list(map(model.pool_feature_maps, map_batches)))

        def compute_loss(pair_indices: IndexArray, fine_tune: bool) -> Tensor:
            batch = pairs[pair_indices]
            rows = torch.tensor(batch.indices.T.ravel(), device=device)
            features = (
                model.pool_feature_maps(feature_maps[rows]) if fine_tune else frozen_features[rows]
            )
            logits = model.compute_genuine_logits(*model.embed(features).chunk(2))
            targets = torch.tensor(~batch.forged, device=device).float()
            return functional.binary_cross_entropy_with_logits(logits, targets)

        order = create_rng(seed, "held out").permutation(len(pairs))
        validation, train = np.split(order, [round(config.validation_share * len(pairs))])
        head = nn.ModuleList([model.embed, model.output])
        phases = [
            TrainingPhase(
                head,
                config.frozen_epochs,
                config.frozen_learning_rate,
                partial(compute_loss, fine_tune=False),
            ),
            TrainingPhase(
                nn.ModuleList([model.top, head]),
                config.tuning_epochs,
                config.tuning_learning_rate,
                partial(compute_loss, fine_tune=True),
            ),
        ]
        train_in_phases(phases, train, validation, config.batch, seed, context)
        return model.eval()
