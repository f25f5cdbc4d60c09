"""The steps of the diffusion paper."""

from typing import Annotated

from zenml import step
from zenml.config import CachePolicy

from sigmodels.data.manifest import Manifest, Samples
from sigmodels.data.pairs import Pairs
from sigmodels.papers import diffusion as paper
from sigmodels.papers.protocols import (
    PaperProtocol,
    StoredPairs,
    build_pair_trials,
    group_in_file_order,
    score_pairs,
)
from sigmodels.papers.results import Metrics, Results, compute_metrics
from sigmodels.training.loop import ComputeConfig
from sigmodels.verifiers.base import TrainingSet
from sigmodels.verifiers.pair_classifier import PairClassifier, PairClassifierConfig
from steps.generation import ClassifierMaterializer
from steps.provenance import compute_code_hash
from steps.storage import get_image_store
from steps.tracking import track_step
from steps.training_context import create_training_context


def compute_cache_key() -> str:
    return compute_code_hash(__name__)


@step(enable_cache=False)
def split_samples(
    manifest: Manifest, unseen: bool
) -> tuple[Annotated[Samples, "train"], Annotated[Samples, "test"]]:
    with track_step("Splitting the signatures"):
        train, test = paper.split_samples(group_in_file_order(manifest), unseen)
        return train, test


@step(
    cache_policy=CachePolicy(cache_func=compute_cache_key),
    output_materializers=ClassifierMaterializer,
)
def fit_classifier(
    train: Samples,
    generated: Samples | None,
    config: PairClassifierConfig,
    seed: int,
    compute: ComputeConfig,
) -> Annotated[PairClassifier, "classifier"]:
    samples = Samples(samples=train.samples + (generated.samples if generated else ()))
    dataset = get_image_store().load_dataset(samples)
    pairs = paper.list_pairs(dataset, real_count=len(train.samples))
    with track_step(f"Training on {len(pairs):,} pairs", config) as run:
        run.log_metrics({"pairs": len(pairs)})
        context = create_training_context(run, compute)
        return PairClassifier.fit(TrainingSet(dataset, pairs=pairs), config, seed, context)


@step(cache_policy=CachePolicy(cache_func=compute_cache_key))
def list_test_pairs(test: Samples) -> Annotated[StoredPairs, "pairs"]:
    return StoredPairs.from_pairs(paper.list_pairs(get_image_store().load_dataset(test)))


@step(cache_policy=CachePolicy(cache_func=compute_cache_key))
def evaluate_classifiers(
    classifiers: list[PairClassifier],
    test: Samples,
    stored_pairs: StoredPairs,
    protocol: PaperProtocol,
) -> Annotated[Results, "results"]:
    """Compute Table 4, and the first classifier's metrics with impostors as references."""
    with track_step("Evaluating on the test pairs", protocol):
        dataset = get_image_store().load_dataset(test)

        def evaluate_pairs(classifier: PairClassifier, pairs: Pairs) -> Metrics:
            scores = score_pairs(classifier.export(), dataset, pairs)
            return compute_metrics(build_pair_trials(dataset, pairs, scores), paper.METRICS)

        pairs = stored_pairs.to_pairs()
        systems = zip(paper.TABLE_4, classifiers, strict=False)
        measured = {name: evaluate_pairs(classifier, pairs) for name, classifier in systems}
        control_pairs = paper.with_impostor_references(dataset, pairs)
        measured[paper.IMPOSTOR_REFERENCE] = evaluate_pairs(classifiers[0], control_pairs)
        published = paper.TABLE_4 if protocol.is_published else {}
        return Results.from_metrics(protocol.title, measured, published)


@step(cache_policy=CachePolicy(cache_func=compute_cache_key))
def compare_maps(
    train: Samples, generated: list[Samples], protocol: PaperProtocol
) -> Annotated[Results, "results"]:
    """Compute Tables 2 and 3."""
    with track_step("Comparing CHC maps", protocol):
        real, auxiliary, plain = map(get_image_store().load_dataset, (train, *generated))
        return paper.compare_chc_maps(real, auxiliary, plain, protocol)
