"""The steps that all three reproductions share."""

from typing import Annotated, Any

from zenml import step
from zenml.config import CachePolicy

from sigmodels.data.manifest import Samples
from sigmodels.errors import BadInputError
from sigmodels.evaluation.calibration.fit import fit_calibration
from sigmodels.evaluation.metrics.trials import score_trials
from sigmodels.evaluation.selection.variant_comparison import EvaluationConfig
from sigmodels.inference.decision_rule import Calibration
from sigmodels.papers.protocols import StoredPairs, build_pair_trials, score_pairs
from sigmodels.papers.results import MATCHER_NAME, Results, compute_metrics
from sigmodels.reports.markdown import escape_markdown, format_markdown_table
from sigmodels.training.loop import ComputeConfig
from sigmodels.verifiers.base import TrainingSet, Verifier
from sigmodels.verifiers.registry import VERIFIERS
from steps.provenance import compute_code_hash
from steps.retraining import VerifierMaterializer
from steps.storage import get_image_store
from steps.tracking import get_pipeline_run, track_step
from steps.training_context import create_training_context

MIN_MATCHER_WRITERS = 3


def compute_cache_key() -> str:
    return compute_code_hash(__name__)


@step(enable_cache=False)
def split_matcher_writers(
    scans: Samples,
) -> tuple[Annotated[Samples, "train"], Annotated[Samples, "validation"]]:
    """Hold out every fifth writer, to calibrate our matcher on."""
    with track_step("Splitting our matcher's writers"):
        by_writer = scans.group_by_writer()
        eligible = [name for name in by_writer if by_writer[name].count_label("genuine") > 1]
        if len(eligible) < MIN_MATCHER_WRITERS:
            raise BadInputError(
                f"Our matcher needs {MIN_MATCHER_WRITERS} training writers outside the protocol's "
                f"test set, and {len(eligible)} are left. Give more data."
            )
    held_out = set(eligible[::5])
    return (
        Samples.from_samples(sample for sample in scans.samples if sample.writer not in held_out),
        Samples.from_samples(sample for sample in scans.samples if sample.writer in held_out),
    )


@step(
    cache_policy=CachePolicy(cache_func=compute_cache_key),
    output_materializers=VerifierMaterializer,
)
def fit_verifier(
    train: Samples, config: dict[str, Any], seed: int, compute: ComputeConfig
) -> Annotated[Verifier, "verifier"]:
    verifier_class = VERIFIERS[config["kind"]]
    settings = verifier_class.Config.model_validate(config)
    with track_step("Training the verifier", settings) as run:
        training = TrainingSet(get_image_store().load_dataset(train))
        return verifier_class.fit(training, settings, seed, create_training_context(run, compute))


@step(cache_policy=CachePolicy(cache_func=compute_cache_key))
def calibrate_matcher(
    matcher: Verifier, validation: Samples, config: EvaluationConfig
) -> Annotated[Calibration, "calibration"]:
    with track_step("Calibrating our matcher", config) as run:
        dataset = get_image_store().load_dataset(validation)
        scorer = matcher.export()
        scores = score_trials(scorer, dataset, config.references, config.draws, run.progress)
        return fit_calibration(scores)


@step(cache_policy=CachePolicy(cache_func=compute_cache_key))
def evaluate_matcher(
    matcher: Verifier,
    calibration: Calibration,
    test: Samples,
    stored_pairs: StoredPairs,
    tables: list[str],
    metric_names: list[str],
) -> Annotated[Results, "results"]:
    """Score each pair as a trial with one reference. A likelihood ratio above 1 accepts."""
    with track_step("Evaluating our matcher"):
        dataset = get_image_store().load_dataset(test)
        pairs = stored_pairs.to_pairs()
        ratios = calibration.compute_log10_ratios(score_pairs(matcher.export(), dataset, pairs), 1)
        metrics = compute_metrics(build_pair_trials(dataset, pairs, ratios), metric_names)
        return Results.from_parts(Results.from_metrics(t, {MATCHER_NAME: metrics}) for t in tables)


@step(enable_cache=False)
def log_tables(parts: list[Results], note: str) -> Annotated[Results, "results"]:
    results = Results.from_parts(parts)
    tables = (
        f"## {escape_markdown(title)}\n\n{format_markdown_table(headings, rows)}\n"
        for title, headings, rows in results.to_tables()
    )
    run = get_pipeline_run()
    run.log_file("tables.md", "\n".join([f"{note}\n", *tables]))
    run.log_file("results.json", results.model_dump_json(indent=1))
    run.log_metrics({result.key: result.measured for result in results.results})
    return results
