"""The steps of the Siamese paper."""

from typing import Annotated

from zenml import step
from zenml.config import CachePolicy

from sigmodels.data.manifest import Manifest, Samples
from sigmodels.data.pairs import mine_hard_pairs
from sigmodels.papers import siamese as paper
from sigmodels.papers.protocols import (
    PaperProtocol,
    StoredPairs,
    build_pair_trials,
    group_in_file_order,
    score_pairs,
)
from sigmodels.papers.results import Results, compute_metrics
from sigmodels.seeds import create_rng
from sigmodels.verifiers.base import Verifier
from sigmodels.verifiers.siamese import SiameseConfig, mine_training_pairs
from steps.provenance import compute_code_hash
from steps.storage import get_image_store
from steps.tracking import track_step


def compute_cache_key() -> str:
    return compute_code_hash(__name__)


@step(enable_cache=False)
def split_samples(
    manifest: Manifest, unseen: bool
) -> tuple[Annotated[Samples, "train"], Annotated[Samples, "test"]]:
    with track_step("Splitting the signatures"):
        train, test = paper.split_samples(group_in_file_order(manifest), unseen)
        return train, test


@step(cache_policy=CachePolicy(cache_func=compute_cache_key))
def sample_test_pairs(
    test: Samples, count: int, hard_fraction: float
) -> Annotated[StoredPairs, "pairs"]:
    """Mine the pairs once, on the raw scans, so that every system gets the same trials."""
    dataset = get_image_store().load_dataset(test)
    pairs = mine_hard_pairs(dataset, count, hard_fraction, create_rng("test pairs"))
    return StoredPairs.from_pairs(pairs)


@step(cache_policy=CachePolicy(cache_func=compute_cache_key))
def evaluate_systems(
    siamese: Verifier,
    train: Samples,
    test: Samples,
    stored_pairs: StoredPairs,
    protocol: PaperProtocol,
    config: SiameseConfig,
    seed: int,
) -> Annotated[Results, "results"]:
    """Evaluate the network, and the baselines fitted on the same training pairs."""
    with track_step("Fitting the baselines and evaluating", protocol):
        train_set, test_set = map(get_image_store().load_dataset, (train, test))
        train_pairs = mine_training_pairs(train_set, config, seed)
        pairs = stored_pairs.to_pairs()
        scores = {paper.SIAMESE: score_pairs(siamese.export(), test_set, pairs)}
        scores |= paper.score_baselines((train_set, train_pairs), (test_set, pairs), seed)
        measured = {
            name: compute_metrics(build_pair_trials(test_set, pairs, values), paper.METRICS)
            for name, values in scores.items()
        }
        published = paper.PUBLISHED if protocol.is_published else {}
        return Results.from_metrics(protocol.title, measured, published)
