"""A model's served verdicts on a labelled data set, and whether they keep given limits."""

from collections.abc import Sequence

from pydantic import Field

from sigmodels.data.manifest import Manifest, Samples
from sigmodels.data.spreadsheets import format_csv_line
from sigmodels.data.validation import (
    ValidationResult,
    group_entries_by_image,
    select_unambiguous_samples,
)
from sigmodels.errors import BadInputError
from sigmodels.evaluation.metrics.error_rates import Performance, decide_trials, measure_performance
from sigmodels.evaluation.metrics.trials import Scores
from sigmodels.evaluation.selection import gate
from sigmodels.evaluation.selection.promotion_checks import Check
from sigmodels.evaluation.served_trials import TrialImages, run_served_trials
from sigmodels.inference.bundle import Bundle
from sigmodels.inference.decision_rule import DecisionRule
from sigmodels.inference.model import VerificationModel
from sigmodels.inference.policy import decide_signature, select_reasons
from sigmodels.inference.reasons import Flag
from sigmodels.inference.references import MAX_REFERENCES
from sigmodels.progress import ProgressCallback, ignore_progress
from sigmodels.types import FrozenModel

SCORE_COLUMNS = [
    *("writer", "path", "kind", "score", "uncapped_score"),
    *("verdict", "reason_codes", "reference_paths"),
]


class EvaluationRequest(FrozenModel):
    model: str | None
    references: int = Field(ge=1, le=MAX_REFERENCES)
    max_eer: float | None = Field(None, ge=0, le=100)
    max_false_accept: float | None = Field(None, ge=0, le=100)
    max_review: float | None = Field(None, ge=0, le=100)
    no_regression: bool = False

    @property
    def limits(self) -> dict[str, float | None]:
        return {
            "max-eer": self.max_eer,
            "max-false-accept": self.max_false_accept,
            "max-review": self.max_review,
        }


class Evaluation(FrozenModel):
    model: str
    findings: ValidationResult
    performance: Performance
    checks: tuple[Check, ...]
    trials: str
    """A CSV file of `SCORE_COLUMNS`. `score` is the log10 ratio that `verify` reports."""
    seen_writers: int
    short_writers: int
    """The number of writers who have no genuine signature beyond the references."""
    unlisted_writers: int
    """The number of the model's writers at other sites, who could not be excluded."""


def group_hashes_by_writer(samples: Samples) -> dict[str, tuple[str, ...]]:
    """Return each writer's shortened image hashes, as a bundle records them."""
    return {
        writer: tuple(map(Bundle.shorten_hash, group.list_image_hashes()))
        for writer, group in samples.group_by_writer().items()
    }


def exclude_seen_writers(samples: Samples, *bundles: Bundle) -> Samples:
    """Exclude every writer with an image that any of these models was trained or tuned on."""
    images = {image for bundle in bundles for image in bundle.get_seen_images()}
    return exclude_writers_with_images(samples, images)


def exclude_writers_with_images(samples: Samples, images: set[str]) -> Samples:
    """Exclude every writer who has one of `images`, which are shortened hashes."""
    writers = {s.writer for s in samples.samples if Bundle.shorten_hash(s.image) in images}
    return Samples.from_samples(s for s in samples.samples if s.writer not in writers)


def evaluate_model(
    models: Sequence[VerificationModel],
    manifest: Manifest,
    images: TrialImages,
    request: EvaluationRequest,
    progress: ProgressCallback = ignore_progress,
) -> Evaluation:
    """Measure a model's served verdicts on the writers that it has not seen.

    Args:
        models: The model to measure, and optionally a baseline that it must not regress from.
        manifest: The labelled files.
        images: The signatures of the manifest's files.
        request: The number of references and the limits to check.
        progress: Called after each writer.
    """
    samples, findings = select_unambiguous_samples(manifest)
    model = models[0]

    def count_usable_writers(subset: Samples) -> int:
        groups = subset.group_by_writer().values()
        return sum(group.count_label("genuine") > request.references for group in groups)

    def select_unseen(compared: Sequence[VerificationModel]) -> Samples:
        unseen = exclude_seen_writers(samples, *(entry.bundle for entry in compared))
        writer_count = len(unseen.group_by_writer())
        usable_count = count_usable_writers(unseen)
        if not usable_count or (writer_count < 2 and not unseen.count_label("forged")):
            raise BadInputError(
                f"There is nothing to try. Of {findings.total.writers} writers, "
                f"{' or '.join(entry.name for entry in compared)} was trained or tuned on "
                f"{findings.total.writers - writer_count}, and {usable_count} of the rest have "
                f"more than {request.references} genuine signatures. Give other data, or a lower "
                "--references."
            )
        return unseen

    def decide_subset(compared: Sequence[VerificationModel], subset: Samples) -> list[Scores]:
        counts = [request.references]
        tables = run_served_trials(compared, subset, images, counts, progress=progress)
        return list(map(decide_trials, tables, (entry.bundle.rule for entry in compared)))

    unseen = select_unseen([model])
    unseen_by_all = select_unseen(models)
    paired = decide_subset(models, unseen_by_all)
    trials = paired[0] if unseen_by_all == unseen else decide_subset([model], unseen)[0]
    (performance,) = measure_performance(trials)
    checks = list(gate.check_limits(performance, request.limits))
    for baseline, decisions in zip(models[1:], paired[1:], strict=True):
        checks.append(
            gate.check_no_regression(paired[0], model.bundle.rule, decisions, baseline.title)
        )
    entries = group_entries_by_image(manifest)
    paths = [entries[image][0].path for image in unseen.list_image_hashes()]
    unseen_count = len(unseen.group_by_writer())
    return Evaluation(
        model=model.name,
        findings=findings,
        performance=performance,
        checks=tuple(checks),
        trials=_format_trials(trials, paths, model.bundle.rule),
        seen_writers=findings.total.writers - unseen_count,
        short_writers=unseen_count - count_usable_writers(unseen),
        unlisted_writers=model.bundle.unlisted_writers,
    )


def _format_trials(trials: Scores, paths: Sequence[str], rule: DecisionRule) -> str:
    """Format decided trials as CSV. `paths` gives the file of each image row."""
    lines = [format_csv_line(SCORE_COLUMNS)]
    for trial in trials.to_dict("records"):
        ratio = trial["score"]
        count = trial["used_references"]
        reasons = select_reasons(ratio, count, list(map(Flag, trial["flags"])), rule)
        cells = [
            *(trial["writer"], paths[trial["row"]], trial["kind"]),
            *(rule.calibration.clip_ratio(ratio), ratio),
            decide_signature(ratio, count, trial["flags"], rule),
            " ".join(reason.code for reason in reasons),
            "|".join(paths[row] for row in trial["reference_rows"]),
        ]
        lines.append(format_csv_line(cells))
    return "".join(lines)
