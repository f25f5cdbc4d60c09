"""The check, training and evaluation pipelines. Stored runs are grouped by their names."""

from typing import Any

from zenml import pipeline
from zenml.pipelines.pipeline_definition import Pipeline

from pipelines.config import TrainingConfig
from sigmodels.diffusion.generation import uses_deformations
from sigmodels.evaluation.assessment import EvaluationRequest
from sigmodels.evaluation.calibration.fit import LimitsConfig
from sigmodels.verifiers.matcher.config import MatcherConfig
from sigmodels.verifiers.variants import VARIANTS
from steps.assessment import assess_model
from steps.audit import audit_dataset
from steps.calibration import calibrate_variants, read_population
from steps.copies import fit_copy_detector, measure_copy_detector
from steps.evaluation import evaluate_variants
from steps.generation import generate_samples, pretrain_classifier, train_generator
from steps.generator_attack import measure_generator_attack
from steps.ingestion import begin, ingest
from steps.preparation import preprocess_scans, read_holdout, split_writers
from steps.promotion import promote_challenger
from steps.registration import register
from steps.report import finish_run, write_report
from steps.retraining import extract_extra_features, extract_features, train_verifier
from steps.screening import screen_samples
from steps.synthesis import synthesize_writers
from steps.validation import validate


@pipeline
def check(sources: list[str], config: TrainingConfig) -> None:
    """Ingest, validate and audit `sources`."""
    begin(config=config.model_dump(mode="json"))
    manifest = ingest(sources=sources, after="begin")
    signatures, findings = validate(manifest=manifest, config=config.validation)
    audit = audit_dataset(signatures=signatures, preprocessing=config.canvas)
    finish_run(findings=findings, after=audit)


@pipeline
def training(sources: list[str], judge_on: list[str], config: TrainingConfig) -> None:
    """Train on `sources`, and decide the promotion on `judge_on` or else on the test split."""
    settings = config.model_dump(mode="json")
    begin(config=settings)
    manifest = ingest(sources=sources, after="begin")
    signatures, findings = validate(manifest=manifest, config=config.validation)
    audit = audit_dataset(signatures=signatures, preprocessing=config.canvas)
    train_scans, validation_scans, test_scans, test_holdout, datasets = split_writers(
        signatures=signatures, config=config.split, after=audit
    )
    holdout = test_holdout
    if judge_on:
        judging_manifest = ingest(sources=judge_on, id="ingest_to_judge_on", after="begin")
        holdout = read_holdout(manifest=judging_manifest)
    train, validation, test, generator_train = (
        preprocess_scans(
            scans=scans, preprocessing=preprocessing, purpose=purpose, id=f"extract_for_{purpose}"
        )
        for scans, preprocessing, purpose in [
            (train_scans, config.canvas, "training"),
            (validation_scans, config.canvas, "validation"),
            (test_scans, config.canvas, "testing"),
            (train_scans, config.diffusion.canvas, "generation"),
        ]
    )

    generator, generated, screening = _add_generation_steps(
        config, scans=train_scans, train=train, generator_train=generator_train
    )
    synthetic, synthesis = synthesize_writers(
        config=config.invention, preprocessing=config.canvas, seed=config.seed, after=audit
    )
    verifiers, scores = _add_verifier_steps(
        config,
        train=train,
        validation=validation,
        generated=generated,
        synthetic=synthetic,
        datasets=datasets,
    )

    candidates, chosen = calibrate_variants(
        scores=scores,
        scans=[train_scans, validation_scans],
        served=read_population(after="begin"),
        config=config.evaluation,
    )
    detector = fit_copy_detector(
        generator=generator, scans=[train_scans, validation_scans], config=config.copies
    )
    comparison = evaluate_variants(
        verifiers=verifiers,
        candidates=candidates,
        chosen=chosen,
        detector=detector,
        holdout=test_holdout,
        preprocessing=config.canvas,
        config=config.evaluation,
        id="evaluate",
    )
    attack = measure_generator_attack(
        generator=generator,
        verifiers=verifiers,
        chosen=chosen,
        test=test_scans,
        preprocessing=config.canvas,
    )
    copies = measure_copy_detector(
        detector=detector, generator=generator, test=test_scans, config=config.copies
    )

    version = register(
        verifiers=verifiers,
        chosen=chosen,
        detector=detector,
        generator=generator,
        train=train_scans,
        validation=validation_scans,
        canvas=config.canvas,
        comparison=comparison,
        copies=copies,
    )
    promotion = promote_challenger(
        version=version, signatures=signatures, holdout=holdout, policy=config.policy
    )
    run_report = write_report(
        findings=findings,
        audit=audit,
        sides=[train, validation, test],
        generated=generated,
        screening=screening,
        invention=synthesis,
        attack=attack,
        copies=copies,
        comparison=comparison,
        chosen=chosen,
        version=version,
        promotion=promotion,
        config=settings,
    )
    finish_run(findings=findings, after=run_report)


@pipeline
def evaluation(sources: list[str], request: EvaluationRequest) -> None:
    """Measure a model on `sources`."""
    begin(config=request.model_dump(mode="json"))
    assess_model(manifest=ingest(sources=sources, after="begin"), request=request)


def list_gpu_steps(graph: Pipeline) -> list[str]:
    """Return the ids of the steps of `graph` that request a GPU."""
    if graph is not training:
        return []
    verifier_steps = [f"retrain_{name}" for name in VARIANTS]
    return ["pretrain_classifier", "train_generator", "generate", *verifier_steps]


def _add_generation_steps(
    config: TrainingConfig, *, scans: Any, train: Any, generator_train: Any
) -> tuple[Any, Any, Any]:
    """Return the artifacts of the generator, its screened samples and the screening's metrics."""
    classifier = pretrain_classifier(
        train=generator_train, config=config.classifier, seed=config.seed, compute=config.compute
    )
    generator = train_generator(
        train=generator_train,
        classifier=classifier,
        config=config.diffusion,
        seed=config.seed,
        compute=config.compute,
    )
    samples = generate_samples(
        generator=generator,
        scans=scans,
        preprocessing=config.canvas,
        config=config.generation,
        seed=config.seed,
        compute=config.compute,
    )
    deformed = uses_deformations(config.diffusion, config.generation)
    generated, screening = screen_samples(
        samples=samples,
        train=train,
        generator_train=generator_train,
        preprocessing=config.canvas,
        generator_preprocessing=None if deformed else config.diffusion.canvas,
    )
    return generator, generated, screening


def _add_verifier_steps(
    config: TrainingConfig,
    *,
    train: Any,
    validation: Any,
    generated: Any,
    synthetic: Any,
    datasets: Any,
) -> tuple[list[Any], list[Any]]:
    """Return the artifacts of each variant's verifier, and of its held-out scores."""
    # The limits do not affect training, so they must not invalidate these steps' cache.
    trials = config.evaluation.model_copy(update={"limits": LimitsConfig()})
    extra = {"generated": generated, "synthetic": synthetic}
    features = {}
    baseline_scores = None
    if isinstance(config.verifier, MatcherConfig):
        baseline = config.verifier.to_baseline()
        features["real"], baseline_scores = extract_features(
            real=[train, validation], datasets=datasets, config=baseline, trials=trials
        )
        for key, samples in extra.items():
            features[key] = extract_extra_features(
                samples=samples,
                variants=[name for name, variant in VARIANTS.items() if key in variant.extra_sets],
                config=baseline,
                id=f"extract_{key}_features",
            )
    outputs = [
        train_verifier(
            variant=name,
            train=train,
            validation=validation,
            extra=[extra[key] for key in variant.extra_sets],
            datasets=datasets,
            config=config.verifier.model_dump(mode="json"),
            trials=trials,
            seed=config.seed,
            compute=config.compute,
            features=[features[key] for key in ("real", *variant.extra_sets) if key in features],
            baseline_scores=baseline_scores,
            id=f"retrain_{name}",
        )
        for name, variant in VARIANTS.items()
    ]
    return [verifier for verifier, _ in outputs], [scores for _, scores in outputs]
