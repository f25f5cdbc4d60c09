"""Extracts the matcher's features once, then trains and validates each variant's verifier."""

from collections.abc import Sequence
from itertools import product
from typing import Annotated, Any

import numpy as np
from zenml import step
from zenml.config import CachePolicy
from zenml.enums import ArtifactType

from sigmodels.data.dataset import ImageDataset
from sigmodels.data.manifest import Samples
from sigmodels.evaluation.metrics.trials import StoredScores
from sigmodels.evaluation.selection.cross_fitting import CrossFitter
from sigmodels.evaluation.selection.variant_comparison import EvaluationConfig
from sigmodels.inference.features import FeatureStore
from sigmodels.parallel import single_blas_thread
from sigmodels.synthetic.training_writers import SYNTHETIC_DATASET
from sigmodels.training.loop import ComputeConfig, TrainingContext
from sigmodels.verifiers.base import Verifier
from sigmodels.verifiers.matcher.config import MatcherConfig
from sigmodels.verifiers.matcher.episodes import extract_training_features
from sigmodels.verifiers.matcher.trainer import MatcherTrainer
from sigmodels.verifiers.registry import VERIFIERS, load_verifier
from sigmodels.verifiers.variants import REAL, VARIANTS
from steps.materializers import NetworkMaterializer
from steps.provenance import compute_code_hash
from steps.storage import get_image_store
from steps.tracking import TrackedRun, track_step
from steps.training_context import create_training_context


def compute_cache_key() -> str:
    """Hash the code that this module's steps depend on."""
    return compute_code_hash(__name__)


CACHE_POLICY = CachePolicy(cache_func=compute_cache_key)


class VerifierMaterializer(NetworkMaterializer):
    ASSOCIATED_TYPES = (Verifier,)
    from_directory = staticmethod(load_verifier)


class FeatureStoreMaterializer(NetworkMaterializer):
    ASSOCIATED_TYPES = (FeatureStore,)
    ASSOCIATED_ARTIFACT_TYPE = ArtifactType.DATA
    from_directory = FeatureStore.load


@step(cache_policy=CACHE_POLICY, output_materializers={"features": FeatureStoreMaterializer})
def extract_features(
    real: list[Samples], datasets: dict[str, str], config: MatcherConfig, trials: EvaluationConfig
) -> tuple[Annotated[FeatureStore, "features"], Annotated[StoredScores, "baseline_scores"]]:
    """Do the matcher's work on real signatures that is the same in every variant and fold.

    Args:
        real: The preprocessed training and validation splits.
        datasets: The data set key of each writer.
        config: The untrained matcher's settings.
        trials: The reference counts and the number of draws.

    Returns:
        The frozen features of the images and of the rotations that scoring tries, and the
        untrained matcher's score for every cross-fitting trial.
    """
    with track_step("Extracting the matcher's features", config) as run:
        dataset = _load_dataset(real)
        training = REAL.create_training_set(dataset, datasets)
        scores = CrossFitter(training, dataset, trials, 0, TrainingContext()).score_baseline(config)
        _fill_store(training.feature_store, dataset, list(VARIANTS), config, run)
        return training.feature_store, StoredScores.from_table(scores)


@step(cache_policy=CACHE_POLICY, output_materializers=FeatureStoreMaterializer)
def extract_extra_features(
    samples: Samples, variants: list[str], config: MatcherConfig
) -> Annotated[FeatureStore, "features"]:
    """Extract the features of a generated set. Only the `variants` that use it depend on this."""
    with track_step(f"Extracting the matcher's features: {', '.join(variants)}", config) as run:
        store = FeatureStore()
        _fill_store(store, _load_dataset([samples]), variants, config, run)
        return store


@step(cache_policy=CACHE_POLICY, output_materializers={"verifier": VerifierMaterializer})
def train_verifier(
    variant: str,
    train: Samples,
    validation: Samples,
    extra: list[Samples],
    datasets: dict[str, str],
    config: dict[str, Any],
    trials: EvaluationConfig,
    seed: int,
    compute: ComputeConfig,
    features: list[FeatureStore],
    baseline_scores: StoredScores | None = None,
) -> tuple[Annotated[Verifier, "verifier"], Annotated[StoredScores, "scores"]]:
    """Train one variant's verifier, and score writers that it was not trained on.

    Args:
        variant: A key of `VARIANTS`.
        train: The preprocessed training split.
        validation: The preprocessed validation split.
        extra: The generated and synthetic sets that the variant adds.
        datasets: The data set key of each real writer.
        config: The verifier's settings.
        trials: The reference counts and the number of draws.
        seed: The same for all variants, so that they share their initial weights.
        compute: Selects the device and the checkpoint interval.
        features: The feature stores of the real and the extra sets. Only the matcher has any.
        baseline_scores: From `extract_features`, for the matcher only.
    """
    settings = VERIFIERS[config["kind"]].Config.model_validate(config)
    with track_step(f"Training the verifier: {variant}", settings) as run:
        dataset = _load_dataset([train, validation, *extra])
        real = dataset[np.arange(len(train.samples) + len(validation.samples))]
        synthetic = {
            sample.writer: SYNTHETIC_DATASET
            for part in extra
            for sample in part.samples
            if sample.dataset == SYNTHETIC_DATASET
        }
        training = VARIANTS[variant].create_training_set(dataset, datasets | synthetic)
        for store in features:
            training.feature_store.merge_entries(store)
        fitter = CrossFitter(training, real, trials, seed, create_training_context(run, compute))
        baseline = baseline_scores.to_table() if baseline_scores else None
        verifier, scores = fitter.fit_and_validate(settings, validation.group_by_writer(), baseline)
        with run.log_directory("model") as directory:
            verifier.save(directory)
        return verifier, StoredScores.from_table(scores)


def _load_dataset(parts: Sequence[Samples]) -> ImageDataset:
    """Concatenate `parts` without sorting, so that the real signatures keep their row indices."""
    samples = Samples(samples=tuple(sample for part in parts for sample in part.samples))
    return get_image_store().load_dataset(samples)


@single_blas_thread
def _fill_store(
    store: FeatureStore,
    dataset: ImageDataset,
    variants: Sequence[str],
    config: MatcherConfig,
    run: TrackedRun,
) -> None:
    """Add every version of `dataset`'s images that the `variants` can sample, while it fits."""
    extractor = MatcherTrainer(config).export(store).extractor
    training_sets = [VARIANTS[name].create_training_set(dataset) for name in variants]
    for index in range(len(dataset)):
        if store.is_full():
            break
        for training, bitonal in product(training_sets, (False, True)):
            extract_training_features(extractor, training, index, bitonal)
        run.progress(index + 1, len(dataset))
    run.log_metrics({"stored_images": len(store)})
