"""The steps of the federated paper."""

import copy
from itertools import product
from typing import Annotated

import torch
from zenml import step
from zenml.config import CachePolicy

from sigmodels.data.manifest import Manifest, Samples
from sigmodels.inference.decision_rule import Calibration
from sigmodels.papers import extractors
from sigmodels.papers import federated as paper
from sigmodels.papers.federated import ClientsConfig
from sigmodels.papers.protocols import group_in_file_order
from sigmodels.papers.results import MATCHER_NAME, Results
from sigmodels.seeds import derive_seed
from sigmodels.training.loop import ComputeConfig, TrainingContext, resolve_device
from sigmodels.verifiers.base import Verifier
from steps.provenance import compute_code_hash
from steps.storage import get_image_store
from steps.tracking import track_step


def compute_cache_key() -> str:
    return compute_code_hash(__name__)


@step(enable_cache=False)
def split_samples(
    manifest: Manifest, extra_manifest: Manifest | None, config: ClientsConfig
) -> tuple[Annotated[Samples, "clients"], Annotated[Samples, "others"]]:
    with track_step("Splitting the signatures"):
        extra_writers = group_in_file_order(extra_manifest) if extra_manifest else {}
        clients, others = paper.split_samples(group_in_file_order(manifest), extra_writers, config)
        return clients, others


@step(cache_policy=CachePolicy(cache_func=compute_cache_key))
def train_clients(
    samples: Samples, use_densenet: bool, config: ClientsConfig, seed: int, compute: ComputeConfig
) -> Annotated[Results, "results"]:
    """Federate DenseNet or our encoder: 3 and 5 clients per round, averaged and local outputs."""
    title = "DenseNet-121" if use_densenet else "Our encoder"
    build_network = extractors.build_densenet if use_densenet else extractors.build_matcher_encoder
    device = resolve_device(compute.device)
    with track_step(f"{title}: frozen features", config) as run:
        dataset = get_image_store().load_dataset(samples)
        clients = paper.assign_clients(dataset, config)
        torch.manual_seed(derive_seed(seed, "output"))
        context = TrainingContext(device, progress=run.progress)
        bank, network = build_network(dataset.pixels, clients, config, seed, context)
    measured = {}
    published = {}
    for local, cohort_size in product((False, True), paper.PUBLISHED):
        name = f"{cohort_size} a round, {'local' if local else 'averaged'} output"
        with track_step(f"{title}: {name}", config) as run:
            context = TrainingContext(
                device, progress=run.progress, log_metrics=run.log_step_metrics
            )
            score = paper.train_federated(
                copy.deepcopy(network), bank, clients, cohort_size, local, config, seed, context
            )
            measured[name] = paper.evaluate_clients(clients, score)
            if use_densenet and not local:
                published[name] = paper.PUBLISHED[cohort_size]
            if name in published and cohort_size == 3:
                strict = paper.evaluate_clients(
                    clients, paper.with_published_threshold(clients, score)
                )
                measured["The same, as strict as the paper's"] = strict
    return Results.from_metrics(title, measured, published)


@step(cache_policy=CachePolicy(cache_func=compute_cache_key))
def evaluate_matcher_on_clients(
    matcher: Verifier, calibration: Calibration, samples: Samples, config: ClientsConfig
) -> Annotated[Results, "results"]:
    with track_step("Evaluating our matcher"):
        dataset = get_image_store().load_dataset(samples)
        clients = paper.assign_clients(dataset, config)
        score = paper.create_matcher_scorer(clients, dataset, matcher.export(), calibration)
        metrics = paper.evaluate_clients(clients, score)
        return Results.from_metrics("With no federation", {MATCHER_NAME: metrics})
