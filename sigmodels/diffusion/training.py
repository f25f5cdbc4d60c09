"""Trains the generator on the training writers' genuine signatures."""

import copy
from functools import partial

import numpy as np
import torch
from torch import nn
from torch.optim import Adam, Optimizer

from sigmodels.data.dataset import ImageDataset
from sigmodels.diffusion.conditions import ExampleSampler
from sigmodels.diffusion.config import DiffusionConfig
from sigmodels.diffusion.generator import Generator, GeneratorMetadata
from sigmodels.diffusion.loss import Batch, Classifier, compute_diffusion_losses
from sigmodels.errors import BadInputError
from sigmodels.seeds import derive_seed
from sigmodels.training.distributed import run_distributed
from sigmodels.training.loop import Losses, TrainingContext, run_training_loop
from sigmodels.training.muon import Muon
from sigmodels.training.tensors import move_to_device


def train_generator(
    genuine: ImageDataset,
    classifier: Classifier,
    config: DiffusionConfig,
    seed: int,
    context: TrainingContext,
) -> Generator:
    """Train the DDPM with its auxiliary classifier loss.

    Args:
        genuine: Genuine signatures, preprocessed with `config.canvas`.
        classifier: The pretrained forgery classifier, which stays frozen.
        config: The architecture and the hyperparameters.
        seed: Determines the initial weights and every batch.
        context: The device, process count, checkpoint and callbacks.

    Returns:
        The generator, with the EMA of its weights.
    """
    if config.batch % context.world_size:
        raise BadInputError(
            f"diffusion.batch must be a multiple of the {context.world_size} devices."
        )
    return run_distributed(partial(_train_replica, genuine, classifier, config, seed), context)


def _train_replica(
    genuine: ImageDataset,
    classifier: Classifier,
    config: DiffusionConfig,
    seed: int,
    context: TrainingContext,
) -> Generator:
    if isinstance(classifier, nn.Module):
        move_to_device(classifier.requires_grad_(False), context.device)
    torch.manual_seed(derive_seed(seed, "generator"))
    generator = initialize_generator(genuine, config)
    move_to_device(generator, context.device)
    ema_model = copy.deepcopy(generator.unet).requires_grad_(False)
    sampler = ExampleSampler(genuine, config.unet.supports_unknown_writers, context.device)
    unet = context.wrap_network(generator.unet)

    def compute_losses(step: int) -> Losses:
        batch = Batch.from_sampler(sampler, config).select_shard(context)
        return compute_diffusion_losses(generator, unet, classifier, batch)

    @torch.no_grad()
    def update_ema(step: int) -> None:
        decay = min(config.ema, step / (step + 10))  # EMA warmup.
        torch._foreach_lerp_([*ema_model.parameters()], [*generator.unet.parameters()], 1 - decay)

    run_training_loop(
        nn.ModuleDict({"latest": generator.unet, "average": ema_model}),
        _create_optimizers(generator),
        compute_losses,
        steps=config.steps,
        decay_fraction=config.decay_share,
        seed=seed,
        context=context,
        after_update=update_ema,
    )
    generator.unet = ema_model
    return generator


def initialize_generator(genuine: ImageDataset, config: DiffusionConfig) -> Generator:
    centre, spread = 0.5, 0.5
    if config.standardise:
        counts = sum(np.bincount(image.ravel(), minlength=256) for image in genuine.pixels)
        levels = np.arange(256) / 255
        centre = float(np.average(levels, weights=counts))
        spread = float(np.average((levels - centre) ** 2, weights=counts) ** 0.5)
    writers = genuine.indices_by_writer
    generator = Generator(
        GeneratorMetadata(config=config, writers=tuple(writers), centre=centre, spread=spread)
    )
    for writer_index, indices in enumerate(writers.values()):
        mean = genuine.pixels[indices.genuine].mean(axis=0)
        generator.mean_images[writer_index, 0] = torch.tensor(mean.round())
    return generator


def _create_optimizers(generator: Generator) -> list[Optimizer]:
    config = generator.config
    if config.muon_learning_rate is None:
        return [Adam(generator.parameters(), config.learning_rate, fused=True)]
    kernels = generator.unet.get_block_kernels()
    other_parameters = [
        parameter
        for parameter in generator.parameters()
        if not any(parameter is kernel for kernel in kernels)
    ]
    return [
        Muon(kernels, config.muon_learning_rate),
        Adam(other_parameters, config.learning_rate, fused=True),
    ]
