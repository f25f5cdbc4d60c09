"""The pipelines of `inkproof reproduce`."""

import math
from typing import Any

from zenml import pipeline

from pipelines.paper_settings import DiffusionPaper, FederatedPaper, PaperConfig, SiamesePaper
from sigmodels.imaging.preprocessing import PreprocessingConfig
from sigmodels.papers import diffusion as diffusion_paper
from sigmodels.papers import siamese as siamese_paper
from sigmodels.types import FrozenModel
from steps.generation import generate_samples, train_generator
from steps.ingestion import begin, ingest
from steps.papers import common, diffusion, federated, siamese
from steps.preparation import preprocess_scans
from steps.report import finish_run
from steps.validation import validate


@pipeline
def reproduce_diffusion(sources: list[str], config: DiffusionPaper) -> None:
    training: dict[str, Any] = {"seed": config.seed, "compute": config.compute}
    manifest, validation = _ingest_data(sources, config)
    splits = {
        unseen: diffusion.split_samples(manifest=manifest, unseen=unseen, after=validation)
        for unseen in (False, True)
    }
    matcher = _train_matcher(splits[True][0], config)
    tests = {unseen: _preprocess_scans(test, config.canvas) for unseen, (_, test) in splits.items()}
    pairs = {unseen: diffusion.list_test_pairs(test=test) for unseen, test in tests.items()}
    parts = []

    def fit_classifier(step_id: str, train: Any, generated: Any = None, **overrides: int) -> Any:
        settings = config.classifier.model_copy(update=overrides)
        return diffusion.fit_classifier(
            train=train, generated=generated, config=settings, **training, id=step_id
        )

    def evaluate_classifiers(classifiers: list[Any], test: Any, protocol: Any) -> Any:
        stored_pairs = pairs[protocol.unseen]
        return diffusion.evaluate_classifiers(
            classifiers=classifiers, test=test, stored_pairs=stored_pairs, protocol=protocol
        )

    for name, protocol in diffusion_paper.PROTOCOLS.items():
        preprocessing = config.diffusion.canvas.model_copy(update={"kind": protocol.kind})
        train, test = (
            _preprocess_scans(split, preprocessing, "pairs") for split in splits[protocol.unseen]
        )
        classifiers = [fit_classifier(f"{name}_real", train)]
        generated = []
        for variant, settings in config.get_generator_configs(preprocessing).items():
            generator = train_generator(
                train=train,
                classifier=classifiers[0],
                config=settings,
                **training,
                id=f"{name}_{variant}_generator",
            )
            samples = generate_samples(
                generator=generator,
                scans=train,
                preprocessing=preprocessing,
                config=config.generation,
                **training,
            )
            generated.append(samples)
            classifiers.append(fit_classifier(f"{name}_{variant}", train, samples))
        parts.append(evaluate_classifiers(classifiers, test, protocol))
        parts.append(diffusion.compare_maps(train=train, generated=generated, protocol=protocol))
    for unseen, test in tests.items():
        results = common.evaluate_matcher(
            **matcher,
            test=test,
            stored_pairs=pairs[unseen],
            tables=[p.title for p in diffusion_paper.PROTOCOLS.values() if p.unseen == unseen],
            metric_names=list(diffusion_paper.METRICS),
        )
        parts.append(results)
    full_size = diffusion_paper.PUBLISHED_PREPROCESSING
    if config.diffusion.canvas.width != full_size.width:  # Measure the cost of the smaller size.
        train, test = (_preprocess_scans(split, full_size, "pairs") for split in splits[False])
        steps = math.ceil(config.classifier.steps / 3)
        classifier = fit_classifier("full_size_real", train, steps=steps)
        parts.append(evaluate_classifiers([classifier], test, diffusion_paper.FULL_SIZE))
    finish_run(findings=validation, after=common.log_tables(parts=parts, note=config.note))


@pipeline
def reproduce_siamese(sources: list[str], config: SiamesePaper) -> None:
    manifest, validation = _ingest_data(sources, config)
    splits = {
        unseen: siamese.split_samples(manifest=manifest, unseen=unseen, after=validation)
        for unseen in (False, True)
    }
    matcher_scans, test_scans = splits[True]
    matcher = _train_matcher(matcher_scans, config)
    size = config.siamese.side_px
    preprocessings = {
        "uncropped": PreprocessingConfig(kind="uncropped", height=size, width=size),
        "strokes": PreprocessingConfig(kind="strokes"),
    }
    tests = {
        kind: _preprocess_scans(test_scans, preprocessing)
        for kind, preprocessing in preprocessings.items()
    }
    pairs = siamese.sample_test_pairs(
        test=tests["uncropped"], count=config.test_pairs, hard_fraction=config.siamese.hard_share
    )
    parts = []
    for name, protocol in siamese_paper.PROTOCOLS.items():
        train = _preprocess_scans(
            splits[protocol.unseen][0], preprocessings[protocol.kind], "pairs"
        )
        results = siamese.evaluate_systems(
            siamese=_fit_verifier(f"{name}_siamese", train, config.siamese, config),
            train=train,
            test=tests[protocol.kind],
            stored_pairs=pairs,
            protocol=protocol,
            config=config.siamese,
            seed=config.seed,
        )
        parts.append(results)
    results = common.evaluate_matcher(
        **matcher,
        test=_preprocess_scans(test_scans, config.canvas),
        stored_pairs=pairs,
        tables=[protocol.title for protocol in siamese_paper.PROTOCOLS.values()],
        metric_names=list(siamese_paper.METRICS),
    )
    finish_run(
        findings=validation, after=common.log_tables(parts=[*parts, results], note=config.note)
    )


@pipeline
def reproduce_federated(
    sources: list[str], extra_sources: list[str], config: FederatedPaper
) -> None:
    clients = config.federation
    training: dict[str, Any] = {"config": clients, "seed": config.seed, "compute": config.compute}
    manifest, validation = _ingest_data(sources, config)
    extra_manifest = None
    if extra_sources:
        extra_manifest = ingest(sources=extra_sources, id="ingest_to_pretrain_on", after="begin")
    scans, other_scans = federated.split_samples(
        manifest=manifest, extra_manifest=extra_manifest, config=clients, after=validation
    )
    matcher = _train_matcher(other_scans, config)
    preprocessing = PreprocessingConfig(
        kind="uncropped", height=clients.side_px, width=clients.side_px
    )
    grey = _preprocess_scans(scans, preprocessing, "clients")
    outlines = _preprocess_scans(scans, config.canvas, "clients")
    parts = [
        federated.train_clients(samples=grey, use_densenet=True, **training, id="densenet"),
        federated.train_clients(samples=outlines, use_densenet=False, **training, id="encoder"),
        federated.evaluate_matcher_on_clients(**matcher, samples=outlines, config=clients),
    ]
    finish_run(findings=validation, after=common.log_tables(parts=parts, note=config.note))


PAPERS: dict[str, tuple[Any, type[PaperConfig]]] = {
    "diffusion": (reproduce_diffusion, DiffusionPaper),
    "siamese": (reproduce_siamese, SiamesePaper),
    "federated": (reproduce_federated, FederatedPaper),
}


def _ingest_data(sources: list[str], config: PaperConfig) -> tuple[Any, Any]:
    """Return the manifest and the result of its validation."""
    begin(config=config.model_dump(mode="json"))
    manifest = ingest(sources=sources, after="begin")
    return manifest, validate(manifest=manifest, config=config.validation)[1]


def _preprocess_scans(
    scans: Any, preprocessing: PreprocessingConfig, purpose: str = "testing"
) -> Any:
    return preprocess_scans(scans=scans, preprocessing=preprocessing, purpose=purpose)


def _fit_verifier(step_id: str, train: Any, verifier: FrozenModel, config: PaperConfig) -> Any:
    settings = verifier.model_dump(mode="json")
    return common.fit_verifier(
        train=train, config=settings, seed=config.seed, compute=config.compute, id=step_id
    )


def _train_matcher(scans: Any, config: PaperConfig) -> dict[str, Any]:
    """Return the default `matcher` and its `calibration`, from real signatures only."""
    train, validation = common.split_matcher_writers(scans=scans)
    train = _preprocess_scans(train, config.canvas, "training")
    validation = _preprocess_scans(validation, config.canvas, "calibration")
    matcher = _fit_verifier("matcher", train, config.matcher, config)
    calibration = common.calibrate_matcher(
        matcher=matcher, validation=validation, config=config.evaluation
    )
    return {"matcher": matcher, "calibration": calibration}
