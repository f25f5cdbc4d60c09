"""Running the pipelines that check data and train models."""

from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from pydantic import Field

from inkproof.api.child_process import run_in_child_process
from inkproof.api.client import Client
from inkproof.api.inputs import PathLike, Settings, to_assignments, to_source_uris
from inkproof.api.output_files import check_writable, write_output_file
from inkproof.api.results import DataCheck, PromotionResult, TrialRates
from pipelines import environment
from pipelines.stacks.lookup import lock_workspace
from sigmodels.data.validation import ValidationResult
from sigmodels.errors import BadInputError
from sigmodels.evaluation.audits.generator_attack import AttackResult
from sigmodels.evaluation.audits.screening import ScreeningResult
from sigmodels.evaluation.audits.shortcuts import STAGES as STAGES
from sigmodels.evaluation.audits.shortcuts import ShortcutAudit
from sigmodels.evaluation.audits.synthetic_dataset import SynthesisStatistics
from sigmodels.evaluation.metrics.error_rates import Performance
from sigmodels.inference import imagenet
from sigmodels.inference.measurements import CopyRates
from sigmodels.registry.names import CHALLENGER, CHAMPION, VERIFIER_MODEL_NAME
from sigmodels.reports.run_report import RunSummary
from sigmodels.synthetic.writers import write_dataset
from sigmodels.training.loop import resolve_device
from sigmodels.types import FrozenModel
from sigmodels.verifiers.variants import VARIANTS as VARIANTS
from steps.progress import track_progress

if TYPE_CHECKING:
    from pipelines.cost_estimate import CostEstimate
    from sigmodels.segmenter.evaluation import DetectionRates

DEMO_WRITER_COUNT = 30
DEMO_GENUINE_COUNT = 12
DEMO_FORGED_COUNT = 9


class CheckResult(DataCheck):
    """The counts and shortcuts of a data set that is fit to train on."""

    validation: ValidationResult = Field(exclude=True, repr=False)
    audit: ShortcutAudit = Field(exclude=True, repr=False)


class RegisteredModel(FrozenModel):
    name: str = VERIFIER_MODEL_NAME
    version: int
    alias: str = CHALLENGER


class TrainingResult(FrozenModel):
    """The model and the measurements of a training run."""

    model: RegisteredModel
    """The `name`, `version` and `alias` under which the new verifier is registered."""
    promotion: PromotionResult
    """Whether it became the champion, and why."""
    champion: int | None
    """The version that is now in service. It is empty if the starter is."""
    chosen_arm: str
    """The training variant that did best on held-out writers."""
    test: dict[str, list[TrialRates]]
    """Each variant's error rates on the test writers."""
    finding: str
    """Whether generated data helped, in a few sentences."""
    generation: ScreeningResult
    """How many samples were generated and dropped, and how they compare with real ones."""
    invention: SynthesisStatistics
    """The number of synthetic `writers`, and how many of their signatures were dropped."""
    test_by_dataset: dict[str, list[TrialRates]]
    """The chosen variant's error rates on each data set, if there are several."""
    attack: AttackResult
    """How often the generator's imitations were accepted by the score alone."""
    copies: CopyRates
    """The copy detector's detection and false alarm rates on the test writers."""
    data: DataCheck
    """The data's counts and shortcuts."""
    mlflow_run: str
    """The run's id in MLflow."""
    zenml_run: str
    """The run's id in ZenML."""
    report: Path
    """The HTML report."""
    cached_steps: list[str]
    """The steps that were taken from the cache."""
    details: RunSummary = Field(exclude=True, repr=False)


def check(
    client: Client,
    data: PathLike | Iterable[PathLike],
    *,
    config: PathLike | None = None,
    settings: Settings = (),
) -> CheckResult:
    """Ingest and validate signatures, and audit them for shortcuts.

    Args:
        data: Directories, archives, spreadsheets, `s3://` prefixes, `"cedar"` or `"enrolled"`.
        config: A YAML file of settings.
        settings: Settings that override the file, as in `{"diffusion.steps": 500}`.

    Raises:
        CheckFailedError: The data is not fit to train on.
    """
    sources = _require_sources(data)
    return run_in_child_process(partial(_run_check, client, sources, *_to_layers(config, settings)))


def train(
    client: Client,
    data: PathLike | Iterable[PathLike],
    *,
    preset: str | None = None,
    config: PathLike | None = None,
    settings: Settings = (),
    judge_on: PathLike | Iterable[PathLike] = (),
) -> TrainingResult:
    """Run the whole pipeline, register its verifier, and promote it if it is better.

    The run has its own process, so it neither reads nor changes your program's ZenML and MLflow
    settings.

    Args:
        data: Directories, archives, spreadsheets, `s3://` prefixes, `"cedar"` or `"enrolled"`.
        preset: `"cpu"`, `"gpu"` or `"paper"`. Default: `"gpu"` on a stack with GPUs.
        config: A YAML file of settings that override the preset.
        settings: Settings that override the file, as in `{"diffusion.steps": 500}`.
        judge_on: The data on which to decide the promotion, in place of the test writers.

    Raises:
        CheckFailedError: The data is not fit to train on.
    """
    sources = _require_sources(data)
    layers = _to_layers(config, settings)
    return run_in_child_process(
        partial(_run_training, client, sources, to_source_uris(judge_on), preset, *layers)
    )


def estimate_training(
    client: Client,
    data: PathLike | Iterable[PathLike],
    *,
    preset: str | None = None,
    config: PathLike | None = None,
    settings: Settings = (),
) -> "CostEstimate":
    """Estimate the time, memory and disk that `train` needs on this machine, with its arguments."""
    sources = _require_sources(data)
    if client.stack not in {None, "local"}:
        raise BadInputError("--dry-run times this machine, so it cannot speak for a cluster.")
    layers = _to_layers(config, settings)
    return run_in_child_process(partial(_run_estimate, client, sources, preset or "cpu", *layers))


def run_demo(client: Client, *, settings: Settings = ()) -> tuple[TrainingResult, Path]:
    """Train on synthetic writers in the workspace's `demo` directory.

    Returns:
        The run's result, and the directory of the synthetic writers.
    """
    client.workspace.create()
    workspace = client.workspace.demo
    directory = workspace.root / "synthetic"
    with (
        lock_workspace(workspace),
        track_progress(f"Rendering {DEMO_WRITER_COUNT} synthetic writers"),
    ):
        write_dataset(directory, DEMO_WRITER_COUNT, DEMO_GENUINE_COUNT, DEMO_FORGED_COUNT)
    return train(Client(workspace.root), directory, preset="demo", settings=settings), directory


def train_segmenter(
    client: Client, out: PathLike, *, config: PathLike | None = None, settings: Settings = ()
) -> tuple[str, "DetectionRates"]:
    """Train the detector and the separator on synthetic pages, into the directory `out`.

    Returns:
        The run's name, and the detection rates on held-out synthetic pages.
    """
    layers = _to_layers(config, settings)
    return run_in_child_process(partial(_run_segmenter_training, client, Path(out), *layers))


def _require_sources(data: PathLike | Iterable[PathLike]) -> list[str]:
    if not (sources := to_source_uris(data)):
        raise BadInputError("Give some data to train on.")
    return sources


def _to_layers(config: PathLike | None, settings: Settings) -> tuple[Path | None, Sequence[str]]:
    return Path(config) if config else None, to_assignments(settings)


def _run_check(
    client: Client, sources: list[str], config_file: Path | None, assignments: Sequence[str]
) -> CheckResult:
    with client.open_stack() as stack:
        from pipelines import graphs

        config = stack.load_config("cpu", config_file, assignments)
        sources = stack.resolve_step_sources(sources, client.workspace)
        run = stack.run_pipeline(graphs.check, sources=sources, config=config)
        validation = run.load_output("validate", "findings")
        audit = run.load_output("audit", "audit")
    counts = DataCheck.from_validation(validation, audit)
    return CheckResult(**dict(counts), validation=validation, audit=audit)


def _run_training(
    client: Client,
    sources: list[str],
    judge_on: list[str],
    preset: str | None,
    config_file: Path | None,
    assignments: Sequence[str],
) -> TrainingResult:
    with client.open_stack() as stack:
        from pipelines import graphs
        from sigmodels.verifiers.registry import VERIFIERS

        config = stack.load_config(preset, config_file, assignments)
        if stack.model_store.workspace:  # Fail on the device or a download before training starts.
            resolve_device(config.compute.device)
            for model in imagenet.RESNET, *VERIFIERS[config.verifier.kind].imagenet_weights:
                imagenet.fetch_weights_file(model)
        run = stack.run_pipeline(
            graphs.training,
            sources=stack.resolve_step_sources(sources, client.workspace),
            judge_on=stack.resolve_step_sources(judge_on, client.workspace),
            config=config,
        )
        report, report_path = stack.save_report(run, client.workspace)
        champion = stack.model_store.registry.find_version(CHAMPION)
    summary = report.summary
    return TrainingResult(
        model=RegisteredModel(version=summary.model_version),
        promotion=PromotionResult.from_promotion(summary.promotion),
        champion=champion,
        chosen_arm=summary.comparison.chosen,
        test=_to_trial_rates(summary.comparison.test),
        finding=summary.comparison.format_summary(),
        generation=summary.screening,
        invention=summary.invention,
        test_by_dataset=_to_trial_rates(summary.comparison.by_dataset),
        attack=summary.attack,
        copies=summary.copies,
        data=DataCheck.from_validation(summary.findings, summary.audit),
        mlflow_run=summary.mlflow_run,
        zenml_run=summary.zenml_run,
        report=report_path,
        cached_steps=run.cached_steps,
        details=summary,
    )


def _to_trial_rates(groups: Mapping[str, Sequence[Performance]]) -> dict[str, list[TrialRates]]:
    return {name: list(map(TrialRates.from_performance, group)) for name, group in groups.items()}


def _run_estimate(
    client: Client,
    sources: list[str],
    preset: str,
    config_file: Path | None,
    assignments: Sequence[str],
) -> "CostEstimate":
    with lock_workspace(client.workspace):
        environment.confine_to_workspace(client.workspace)
        from pipelines.config import load_config
        from pipelines.cost_estimate import estimate_cost
        from sigmodels.signers.training_data import open_sources

        config = load_config(preset, config_file, assignments)
        return estimate_cost(open_sources(sources, client.workspace), config)


def _run_segmenter_training(
    client: Client, directory: Path, config_file: Path | None, assignments: Sequence[str]
) -> tuple[str, "DetectionRates"]:
    with client.open_stack() as stack:
        from pipelines.segmenter import SegmenterPipelineConfig, rebuild_segmenter
        from pipelines.settings import read_settings

        config = read_settings(SegmenterPipelineConfig, config_file, assignments)
        check_writable(directory / "detector.onnx", inputs=())
        run = stack.run_pipeline(rebuild_segmenter, config=config)
        for name in "detector", "separator":
            network = run.load_output(f"train_{name}", "network")
            write_output_file(directory / f"{name}.onnx", network.onnx, inputs=())
        return run.name, run.load_output("measure_segmenter", "rates")
