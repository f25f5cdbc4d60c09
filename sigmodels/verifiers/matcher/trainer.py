"""Trains the matcher's projection head on frozen features, and exports it to the runtime."""

import copy
from pathlib import Path
from typing import Self

import torch
from torch import Tensor

from sigmodels.files import write_atomic
from sigmodels.inference import imagenet
from sigmodels.inference.feature_types import LocalFeatures
from sigmodels.inference.features import FeatureStore
from sigmodels.inference.matcher import MatcherRuntime
from sigmodels.inference.onnx_encoder import ENCODER_FILE
from sigmodels.inference.starter import load_imagenet_encoder, load_whitening
from sigmodels.seeds import create_rng, derive_seed
from sigmodels.training.loop import Losses, TrainingContext, run_training_loop
from sigmodels.training.tensors import get_weights, use_full_precision
from sigmodels.verifiers.base import TrainingSet, Verifier
from sigmodels.verifiers.matcher.config import MatcherConfig
from sigmodels.verifiers.matcher.episodes import Episode, EpisodeSampler, extract_training_features
from sigmodels.verifiers.matcher.head import Cells, ProjectionHead, compute_ranking_loss
from sigmodels.verifiers.matcher.line_quality import fit_line_quality


class MatcherTrainer(Verifier):
    """Holds the whitening and the projection head of the default verifier."""

    kind = "matcher"
    Config = MatcherConfig
    imagenet_weights = (imagenet.RESNET,)

    def __init__(self, config: MatcherConfig, seed: int = 0) -> None:
        super().__init__(config)
        torch.manual_seed(derive_seed(seed, "head"))
        self.config = config
        self.head = ProjectionHead(config.hidden)
        for name, array in load_whitening().items():
            self.register_buffer(name, torch.tensor(array))

    def export(self, feature_store: FeatureStore | None = None) -> MatcherRuntime:
        """Return a NumPy runtime with a copy of the current weights."""
        encoder = load_imagenet_encoder()
        return MatcherRuntime(encoder, get_weights(self), self.config.constants, feature_store)

    def with_head_share(self, head_share: float) -> Self:
        """Return a copy whose score weights the head by `head_share`."""
        trainer = type(self)(self.config.model_copy(update={"head_share": head_share}))
        trainer.load_state_dict(self.state_dict())
        return trainer

    @classmethod
    def fit(
        cls, training: TrainingSet, config: MatcherConfig, seed: int, context: TrainingContext
    ) -> Self:
        """Train a new head for `config.steps` steps."""
        return cls(config, seed).train_head(training, seed, context)

    def train_head(
        self, training: TrainingSet, seed: int, context: TrainingContext, part: range | None = None
    ) -> Self:
        """Continue training from the current weights, then refit the line quality.

        Args:
            training: The training data. Features are read from its store, and added to it.
            seed: Determines every batch.
            context: The device, the checkpoint and the callbacks.
            part: The range of steps to run. The default is all of them.
        """
        config = self.config
        head = copy.deepcopy(self.head).to(context.device)
        runtime = self.export(training.feature_store)
        sampler = EpisodeSampler(training, config)

        def estimate_distances(episode: Episode) -> Tensor:
            rows = [
                extract_training_features(runtime.extractor, training, index, bitonal)
                for index, bitonal in zip(episode.indices, episode.bitonal, strict=True)
            ]
            batch = LocalFeatures.from_rows(rows)
            positions, descriptors, weights = (
                torch.tensor(array, device=context.device).float()
                for array in (batch.positions, batch.descriptors, batch.weights)
            )
            distances = head.estimate_distances(
                Cells(positions, descriptors), weights, episode.genuine_count, config.stiffness
            )
            return distances.clamp_min(runtime.constants.least_distance)

        def compute_losses(step: int) -> Losses:
            episodes = sampler.sample_batch(step, create_rng(seed, "episodes", step))
            with use_full_precision(head.linear.weight):
                return {"loss": compute_ranking_loss(list(map(estimate_distances, episodes)))}

        optimizer = torch.optim.AdamW(
            head.parameters(), config.learning_rate, weight_decay=config.weight_decay
        )
        run_training_loop(
            head,
            [optimizer],
            compute_losses,
            steps=config.steps,
            decay_fraction=0.9,
            seed=seed,
            context=context,
            step_range=part,
        )
        self.head.load_state_dict(head.state_dict())
        if config.steps:
            line_quality = fit_line_quality(training, runtime.compute_mean_descriptors)
            self.head.fluency.copy_(torch.tensor(line_quality))
        return self

    def save(self, directory: Path) -> None:
        """Write the weights, the spec and the frozen encoder."""
        super().save(directory)
        write_atomic(directory / ENCODER_FILE, load_imagenet_encoder().content)
