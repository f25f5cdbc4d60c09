"""Fitting a model's thresholds to your own writers."""

from collections.abc import Iterable
from functools import partial
from pathlib import Path
from typing import NamedTuple

from pydantic import ValidationError

from inkproof.api.child_process import run_in_child_process
from inkproof.api.client import Client
from inkproof.api.inputs import ModelName, PathLike, to_model_name, to_source_uris
from inkproof.api.results import PromotionResult, TrialRates
from sigmodels.data.ingestion import ingest_sources
from sigmodels.data.sources import ENROLLED
from sigmodels.data.validation import ExcludedFile, select_unambiguous_samples
from sigmodels.errors import BadInputError, CheckFailedError
from sigmodels.evaluation.calibration.cross_validation import require_audited_cases
from sigmodels.evaluation.calibration.fit import LimitsConfig
from sigmodels.evaluation.recalibration import (
    Recalibration,
    exclude_training_writers,
    recalibrate_model,
)
from sigmodels.evaluation.selection.promotion_checks import Promotion
from sigmodels.evaluation.served_trials import InMemoryImages
from sigmodels.files import compute_checksums, write_atomic
from sigmodels.host import get_current_user
from sigmodels.inference.bundle import BUNDLE_FILE, Bundle
from sigmodels.inference.decision_rule import Thresholds
from sigmodels.inference.measurements import MEASURED_FILE, MeasuredRates
from sigmodels.inference.model import VerificationModel
from sigmodels.inference.starter import load_starter
from sigmodels.registry.export import (
    CARD_FILE,
    copy_bundle_temporarily,
    require_empty_directory,
    write_measurements_and_card,
)
from sigmodels.registry.lookup import load_located_model, locate_model, open_model
from sigmodels.registry.names import CHAMPION
from sigmodels.reports.plots import plot_trade_off
from sigmodels.signers.training_data import count_resolved_cases, open_sources
from sigmodels.types import FrozenModel
from steps.progress import track_progress

PLOT_FILE = "trade-off.png"


class TradeOff(MeasuredRates):
    limit_percent: float


class CalibrationResult(FrozenModel):
    """A model's new thresholds, and the rates to expect of them."""

    model: str
    """The name of the model that was calibrated."""
    thresholds: tuple[Thresholds, ...]
    """For each number of `references`, the log10 likelihood ratios to `accept` and `reject` at."""
    rates: list[TrialRates]
    """The cross-validated error rates of the served verdict, for each number of references."""
    trade_off: list[TradeOff]
    """The `false_accept`, `false_reject` and `review` rates that each `limit_percent` gives."""
    picture: Path
    """A plot of the trade-off."""
    advice: str | None
    """How many writers to add, if more would clearly lower the review rate."""
    writers_left_out: int
    """How many of the writers the model, or the champion that it is compared with, trained on."""
    set_aside: tuple[ExcludedFile, ...]
    """The `path` and `cause` of each file that cannot be used."""
    bundle: Path | None = None
    """The directory that was written, if `out` was given."""
    version: int | None = None
    """Otherwise, the version that was registered."""
    promotion: PromotionResult | None = None
    """Whether that version became the champion, and why."""


def calibrate(
    client: Client,
    data: PathLike | Iterable[PathLike],
    *,
    false_accept: float = 2,
    false_reject: float = 2,
    out: PathLike | None = None,
    model: ModelName = None,
) -> CalibrationResult:
    """Fit a model's thresholds to labelled signatures of the people whom it will serve.

    Without `out`, the result is registered as a new version, and promoted if it passes the
    checks. The alias `challenger` does not move.

    Args:
        data: The labelled signatures.
        false_accept: The percentage of skilled forgeries that may be accepted.
        false_reject: The percentage of genuine signatures that may be refused.
        out: A new or empty directory to write the bundle to, in place of registering it.
        model: The model to calibrate. Default: the one in service.
    """
    try:
        limits = LimitsConfig(
            false_accept_percent=false_accept,
            false_reject_percent=false_reject,
            own_population=True,
        )
    except ValidationError:
        raise BadInputError(
            "Each rate must be a percentage above 0 and below 50, but false_accept is "
            f"{false_accept} and false_reject is {false_reject}."
        ) from None
    if not (uris := to_source_uris(data)):
        raise BadInputError("Give some data to calibrate on.")
    name = to_model_name(model)
    if out is None:
        return run_in_child_process(partial(_calibrate_to_registry, client, uris, limits, name))
    return _calibrate_to_directory(client, uris, limits, name, Path(out).absolute())


class _CalibrationRun(NamedTuple):
    model: VerificationModel
    recalibration: Recalibration
    plot: bytes
    excluded_writer_count: int
    excluded_files: tuple[ExcludedFile, ...]

    def write_bundle(self, directory: Path) -> Bundle:
        """Replace the description in `directory`, which holds a copy of the model's bundle."""
        for name in BUNDLE_FILE, CARD_FILE, MEASURED_FILE, PLOT_FILE:
            (directory / name).unlink(missing_ok=True)
        checksums = compute_checksums(directory)
        bundle = self.recalibration.bundle.with_scorer(self.model.verifier, checksums)
        bundle.write(directory)
        return bundle

    def to_result(self, plot_path: Path, **outcome: object) -> CalibrationResult:
        return CalibrationResult(
            model=self.model.name,
            thresholds=self.recalibration.bundle.rule.thresholds,
            rates=list(map(TrialRates.from_performance, self.recalibration.performances)),
            trade_off=[
                TradeOff(limit_percent=percent, **dict(rates))
                for percent, rates in self.recalibration.trade_off.items()
            ],
            picture=plot_path,
            advice=self.recalibration.advice,
            writers_left_out=self.excluded_writer_count,
            set_aside=self.excluded_files,
            **outcome,
        )


def _run_calibration(
    client: Client,
    uris: list[str],
    limits: LimitsConfig,
    model: VerificationModel,
    incumbent: VerificationModel | None = None,
) -> _CalibrationRun:
    sources = open_sources(uris, client.workspace)
    if ENROLLED in uris:
        cases = count_resolved_cases(client.database)
        if cases.reviewed or set(uris) == {ENROLLED}:
            require_audited_cases(cases.audited, limits)
    starter = load_starter()
    models = [model, incumbent] if incumbent else [model]
    images = InMemoryImages([*models, starter])
    with track_progress("Reading the images") as progress:
        manifest = ingest_sources(sources, images.read_file, progress)
    all_samples, findings = select_unambiguous_samples(manifest)
    samples = exclude_training_writers(all_samples, *(entry.bundle for entry in models))
    excluded_count = len(all_samples.group_by_writer()) - len(samples.group_by_writer())
    with track_progress("Scoring the trials") as progress:
        try:
            result = recalibrate_model(model, starter, incumbent, samples, images, limits, progress)
        except CheckFailedError as error:
            if not excluded_count:
                raise
            raise CheckFailedError(
                f"{error} {excluded_count:,} writers do not count, as a model was trained on them."
            ) from None
    plot = plot_trade_off(result.trade_off, limits.max_false_accept)
    return _CalibrationRun(model, result, plot, excluded_count, findings.rejected)


def _calibrate_to_directory(
    client: Client, uris: list[str], limits: LimitsConfig, name: str | None, directory: Path
) -> CalibrationResult:
    require_empty_directory(directory)
    location = locate_model(name, client.model_store)
    model = load_located_model(location, name, client.model_store)
    calibration = _run_calibration(client, uris, limits, model)
    directory.parent.mkdir(parents=True, exist_ok=True)
    with copy_bundle_temporarily(location, client.model_store, directory.parent) as staged:
        bundle = calibration.write_bundle(staged)
        measured = calibration.recalibration.measured
        write_measurements_and_card(
            staged, VerificationModel(directory.name, bundle, model.verifier, measured)
        )
        (staged / PLOT_FILE).write_bytes(calibration.plot)
        staged.replace(directory)
    return calibration.to_result(directory / PLOT_FILE, bundle=directory)


def _calibrate_to_registry(
    client: Client, uris: list[str], limits: LimitsConfig, name: str | None
) -> CalibrationResult:
    with client.open_stack() as stack:
        from sigmodels.registry.client import GENERATOR_TAG
        from sigmodels.registry.promotion import Promoter
        from sigmodels.registry.training_record import TrainingRecord
        from steps.tracking import start_run

        model_store = stack.model_store
        registry = model_store.registry
        champion = registry.find_version(CHAMPION)
        incumbent = open_model(None, model_store)
        location = locate_model(name, model_store)
        model = load_located_model(location, name, model_store)
        calibration = _run_calibration(client, uris, limits, model, incumbent)
        measured = calibration.recalibration.measured
        run = start_run("calibrate", {"model": model.name})
        run.log_params(limits)
        run.log_metrics({f"validation.references_{rates.references}": rates for rates in measured})
        run.log_file(PLOT_FILE, calibration.plot)
        tags = {}
        if isinstance(location, int) and (generator := registry.find_generator_version(location)):
            tags[GENERATOR_TAG] = str(generator)
        with copy_bundle_temporarily(location, model_store) as staged:
            calibration.write_bundle(staged)
            version = registry.register_verifier(staged, run.id, measured, tags)
        if isinstance(location, int) and (
            record := TrainingRecord.load(model_store.blobs, location)
        ):
            record.save(model_store.blobs, version)  # Schedules measure drift from this data.

        def get_promotion(current_champion: int | None) -> Promotion:
            if current_champion == champion and calibration.recalibration.promotion:
                return calibration.recalibration.promotion
            reason = "Not promoted: the champion changed meanwhile. Calibrate again."
            return Promotion(outcome="refused", reason=reason)

        promoter = Promoter(registry, model_store.blobs, get_current_user())
        promotion = promoter.promote_if(version, get_promotion)
        if promotion.promoted:
            model_store.mark_champion_exists()
        run.set_tag("model_version", str(version))
        run.end()
        client.workspace.create()
        plot_path = client.workspace.reports / f"calibration-{version}.png"
        write_atomic(plot_path, calibration.plot)
    return calibration.to_result(
        plot_path, version=version, promotion=PromotionResult.from_promotion(promotion)
    )
