"""Pretrains the forgery classifier, trains the DDPM with it, and generates samples."""

from typing import Annotated

from zenml import step
from zenml.config import CachePolicy

from sigmodels.data.manifest import Sample, Samples
from sigmodels.diffusion import generation, training
from sigmodels.diffusion.config import DiffusionConfig, GenerationConfig
from sigmodels.diffusion.generator import Generator
from sigmodels.documents.reading import SYNTHETIC_METADATA_KEY
from sigmodels.imaging.preprocessing import PreprocessingConfig
from sigmodels.training.loop import ComputeConfig, resolve_device
from sigmodels.training.tensors import move_to_device
from sigmodels.verifiers.pair_classifier import PairClassifier, PairClassifierConfig
from sigmodels.verifiers.variants import DISTORTED
from steps.materializers import NetworkMaterializer
from steps.provenance import compute_code_hash
from steps.storage import get_image_store
from steps.tracking import track_step
from steps.training_context import create_training_context


def compute_cache_key() -> str:
    """Hash the code that this module's steps depend on."""
    return compute_code_hash(__name__)


CACHE_POLICY = CachePolicy(cache_func=compute_cache_key)


class ClassifierMaterializer(NetworkMaterializer):
    ASSOCIATED_TYPES = (PairClassifier,)
    from_directory = PairClassifier.load


class GeneratorMaterializer(NetworkMaterializer):
    ASSOCIATED_TYPES = (Generator,)
    from_directory = Generator.load


@step(cache_policy=CACHE_POLICY, output_materializers=ClassifierMaterializer)
def pretrain_classifier(
    train: Samples, config: PairClassifierConfig, seed: int, compute: ComputeConfig
) -> Annotated[PairClassifier, "classifier"]:
    """Train the classifier of the auxiliary loss, on images preprocessed for the generator."""
    with track_step("Pretraining the forgery classifier", config) as run:
        training_set = DISTORTED.create_training_set(get_image_store().load_dataset(train))
        context = create_training_context(run, compute)
        classifier = PairClassifier.fit(training_set, config, seed, context)
        with run.log_directory("model") as directory:
            classifier.save(directory)
        return classifier


@step(cache_policy=CACHE_POLICY, output_materializers=GeneratorMaterializer)
def train_generator(
    train: Samples,
    classifier: PairClassifier,
    config: DiffusionConfig,
    seed: int,
    compute: ComputeConfig,
) -> Annotated[Generator, "generator"]:
    """Train the DDPM on the training writers' genuine signatures."""
    with track_step("Training the generator", config) as run:
        dataset = get_image_store().load_dataset(train.select_genuine())
        context = create_training_context(run, compute, data_parallel=True)
        return training.train_generator(dataset, classifier, config, seed, context)


@step(name="generate", cache_policy=CACHE_POLICY)
def generate_samples(
    generator: Generator,
    scans: Samples,
    preprocessing: PreprocessingConfig,
    config: GenerationConfig,
    seed: int,
    compute: ComputeConfig,
) -> Annotated[Samples, "samples"]:
    """Generate samples of each training writer. Every file's metadata marks it as synthetic."""
    with track_step("Generating signatures", config) as run:
        move_to_device(generator, resolve_device(compute.device))
        store = get_image_store()
        with_forgeries = generation.uses_deformations(generator.config, config)
        requests = generation.plan_requests(scans, config, seed, with_forgeries)
        images = generation.generate_images(
            generator, requests, store.load_strokes, preprocessing, config, run.progress
        )
        samples = []
        for request, image in zip(requests, images, strict=True):
            metadata = {SYNTHETIC_METADATA_KEY: "true", "seed": str(request.seed)}
            image_hash = store.put(255 - image, metadata)
            samples.append(Sample(writer=request.writer, label=request.label, image=image_hash))
        return Samples(samples=tuple(samples))
