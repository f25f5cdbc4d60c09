"""Calibrate each training variant and select one, without the test writers."""

from typing import Annotated

from zenml import step
from zenml.config import CachePolicy

from sigmodels.data.manifest import Samples
from sigmodels.evaluation.calibration.anchoring import fit_anchored_rule
from sigmodels.evaluation.calibration.fit import fit_calibration
from sigmodels.evaluation.calibration.score_statistics import compute_score_statistics
from sigmodels.evaluation.metrics.error_rates import decide_trials, measure_performance
from sigmodels.evaluation.metrics.trials import StoredScores, score_trials
from sigmodels.evaluation.selection.variant_comparison import (
    Candidate,
    Candidates,
    EvaluationConfig,
    select_candidate,
)
from sigmodels.evaluation.served_trials import build_dataset
from sigmodels.inference.decision_rule import Population
from sigmodels.inference.starter import load_starter
from sigmodels.registry.names import CHAMPION
from sigmodels.types import FrozenModel
from sigmodels.verifiers.variants import VARIANTS
from steps.evaluation import log_performance
from steps.provenance import compute_code_hash
from steps.storage import get_image_store, get_model_store
from steps.tracking import track_step


class ChampionPopulation(FrozenModel):
    population: Population | None


def compute_cache_key() -> str:
    return compute_code_hash(__name__)


@step(enable_cache=False)
def read_population() -> Annotated[ChampionPopulation, "served"]:
    """Read what `inkproof calibrate` stored in the champion. Not cached, because it may change."""
    registry = get_model_store().registry
    if (version := registry.find_version(CHAMPION)) is None:
        return ChampionPopulation(population=None)
    return ChampionPopulation(population=registry.read_bundle(version).population)


@step(name="calibrate", cache_policy=CachePolicy(cache_func=compute_cache_key))
def calibrate_variants(
    scores: list[StoredScores],
    scans: list[Samples],
    served: ChampionPopulation,
    config: EvaluationConfig,
) -> tuple[Annotated[Candidates, "candidates"], Annotated[Candidate, "chosen"]]:
    """Fit each variant's rule, anchored to the starter's, and select the variant to register.

    Args:
        scores: Each variant's held-out scores, in the order of `VARIANTS`.
        scans: The scans of the training and the validation writers.
        served: The champion's calibration, whose limits and anchor are inherited.
        config: The trial settings and the limits.
    """
    starter = load_starter()
    limits = config.limits.with_population(served.population)
    anchor = served.population.starter_rule if served.population else starter.bundle.rule
    with track_step("Calibrating, and choosing an arm", config) as run:
        tables = [stored.to_table() for stored in scores]
        writers = set(tables[0]["writer"])
        genuine = Samples.from_samples(
            sample
            for split in scans
            for sample in split.select_genuine().samples
            if sample.writer in writers
        )
        dataset = build_dataset(genuine, get_image_store(), starter.bundle.preprocessing)
        starter_scores = score_trials(
            starter.verifier,
            dataset,
            config.references,
            config.draws,
            run.progress,
            impostor_count=0,
        )
        starter_statistics = compute_score_statistics(starter_scores)
        candidates = []
        for variant, table in zip(VARIANTS, tables, strict=True):
            calibration = fit_calibration(table)
            statistics = compute_score_statistics(table)
            rule = fit_anchored_rule(calibration, statistics, starter_statistics, anchor, limits)
            candidate = Candidate(
                arm=variant,
                rule=rule,
                borrowed=calibration.forgeries != "skilled",
                population=served.population,
                validation=measure_performance(decide_trials(table, rule)),
            )
            log_performance(run, f"validation.{variant}", candidate.validation)
            candidates.append(candidate)
        return Candidates(arms=tuple(candidates)), select_candidate(candidates)
