"""Whether generated data lowers the EER on unseen writers, and the DDPM's sample quality."""

from collections.abc import Sequence

import numpy as np

from benchmarks.corpus import CACHE, DATASET_TITLES, STORE, Corpus, load_test_corpus
from benchmarks.folds import (
    FEATURE_STORE,
    TRIALS,
    build_training_set,
    create_baseline,
    load_generator_corpus,
)
from benchmarks.tables import print_header, print_row
from pipelines.config import TrainingConfig
from sigmodels.data.dataset import ImageDataset
from sigmodels.diffusion import generation
from sigmodels.diffusion.config import REALISTIC_GENERATION, GenerationConfig
from sigmodels.diffusion.generator import Generator
from sigmodels.diffusion.training import train_generator
from sigmodels.evaluation.audits import screening
from sigmodels.evaluation.audits.generator_attack import run_generator_attack
from sigmodels.evaluation.metrics.intervals import Bootstrap, Estimate
from sigmodels.evaluation.metrics.trials import score_trials
from sigmodels.files import compute_sha256
from sigmodels.imaging.preprocessing import OUTLINE_PREPROCESSING
from sigmodels.inference.scorer import Scorer
from sigmodels.inference.starter import load_starter_bundle, load_untrained_matcher
from sigmodels.training.loop import TrainingContext
from sigmodels.types import FloatArray
from sigmodels.verifiers.matcher.trainer import MatcherTrainer
from sigmodels.verifiers.pair_classifier import PairClassifier
from sigmodels.verifiers.variants import VARIANTS
from steps.provenance import compute_code_hash

SEEDS = 0, 1, 2
CONFIG = TrainingConfig()


def create_context(name: str) -> TrainingContext:
    """Return a context whose checkpoint is reused until the code or the settings change."""
    code_hash = compute_code_hash("sigmodels.diffusion.training")
    key = compute_sha256(f"{name} {code_hash} {CONFIG.classifier} {CONFIG.diffusion}")
    return TrainingContext(checkpoint=CACHE[f"checkpoints/{key}.pt"], checkpoint_seconds=120)


def fit_generator(train: Corpus) -> Generator:
    dataset = STORE.load_dataset(STORE.preprocess_samples(train.scans, CONFIG.diffusion.canvas))
    pairs = VARIANTS["distorted"].create_training_set(dataset)
    classifier = PairClassifier.fit(pairs, CONFIG.classifier, 0, create_context("classifier"))
    genuine = dataset.select_genuine()
    return train_generator(genuine, classifier, CONFIG.diffusion, 0, create_context("generator"))


def generate_dataset(
    generator: Generator, requests: Sequence[generation.SampleRequest], config: GenerationConfig
) -> ImageDataset:
    images = generation.generate_images(
        generator, requests, STORE.load_strokes, OUTLINE_PREPROCESSING, config
    )
    writers = np.array([request.writer for request in requests])
    return ImageDataset(images, writers, np.array([item.label == "forged" for item in requests]))


def generate_screened_dataset(train: Corpus, generator: Generator) -> ImageDataset:
    requests = generation.plan_requests(train.scans, CONFIG.generation, 0, deformations=True)
    generated = generate_dataset(generator, requests, CONFIG.generation)
    mask = np.zeros(len(generated), bool)
    mask[~generated.forged], _ = screening.screen_samples(
        generated.select_genuine(), train.dataset.select_genuine()
    )
    mask[generated.forged] = screening.screen_forgeries(generated[generated.forged], train.dataset)
    return generated[mask]


def compute_eers(scorer: Scorer, corpora: Sequence[Corpus]) -> FloatArray:
    """Return each EER and its resamples, shape (corpora × reference counts, 1 + resamples)."""
    eers = []
    for corpus in corpora:
        scores = score_trials(scorer, corpus.dataset, TRIALS.references, impostor_count=0)
        for _, trials in scores.groupby("references"):
            eers.append(np.append(*Bootstrap(trials, "skilled").resample_eer()))
    return 100 * np.array(eers)


def compare_variants(train: Corpus, generated: ImageDataset) -> None:
    """Train every variant with the default settings, and with the head's full weight."""
    tests = [
        load_test_corpus(name).exclude_writers(train).limit_signatures() for name in DATASET_TITLES
    ]
    results = {"the starter": compute_eers(create_baseline(), tests)}
    for variant in VARIANTS.values():
        training = build_training_set(variant, train, generated)
        trainers = (
            MatcherTrainer.fit(training, CONFIG.verifier, seed, TrainingContext()) for seed in SEEDS
        )
        runs = [compute_eers(trainer.export(FEATURE_STORE), tests) for trainer in trainers]
        results[variant.title] = np.mean(runs, axis=0)
    real_only = (variant.title for variant in VARIANTS.values() if not variant.extra_sets)
    baseline = min(real_only, key=lambda title: results[title][:, 0].mean())
    print_header("Variant", *DATASET_TITLES.values(), "Mean", f"Difference from {baseline}")
    for title, eers in results.items():
        changes = (eers - results[baseline]).mean(axis=0)
        difference = Estimate.from_resamples(changes[0], changes[1:])
        cells = (f"{one:.1f} / {five:.1f}" for one, five in eers[:, 0].reshape(-1, 2))
        print_row(title, *cells, f"{eers[:, 0].mean():.2f}", f"{difference:+.2f}")


def measure_sample_quality(test: Corpus, generator: Generator) -> None:
    """Compare eight samples from five references of each unseen writer with real signatures."""
    requests = [
        generation.build_request(writer, "genuine", scans.list_image_hashes()[:5], index, 0)
        for writer, scans in test.scans.select_genuine().group_by_writer().items()
        for index in range(8)
    ]
    samples = generate_dataset(generator, requests, REALISTIC_GENERATION)
    real = test.dataset.select_genuine()
    _, metrics = screening.screen_samples(samples, real)
    matcher = load_untrained_matcher()
    rule = load_starter_bundle().rule
    accepted = run_generator_attack(
        generator, matcher, rule, test.scans, STORE.load_strokes, OUTLINE_PREPROCESSING
    ).accepted_percent
    print_header(f"Samples of {len(test.writers)} unseen writers", "Measured")
    print_row("Attributed to the right writer", f"{metrics.samples.attributed_percent:.1f}")
    print_row("Copies", f"{metrics.copies_percent:.1f}")
    print_row("Spread among a writer's samples", f"{metrics.samples.spread:.3f}")
    print_row("Spread among their real signatures", f"{metrics.real.spread:.3f}")
    probe_eer = screening.run_rendering_probe(samples, real, matcher)
    print_row("EER of a probe that tells them from real", probe_eer)
    print_row("Accepted by the starter, made from the enrolled references", accepted["enrolled"])
    print_row("Accepted by the starter, made from five other signatures", accepted["other"])


def main() -> None:
    train = load_generator_corpus()
    generator = fit_generator(train)
    compare_variants(train, generate_screened_dataset(train, generator))
    measure_sample_quality(load_test_corpus("cedar").exclude_writers(train), generator)


if __name__ == "__main__":
    main()
