"""The last steps of a run: write its report, and end it in MLflow."""

from typing import Annotated, Any

import yaml
from zenml import get_step_context, step

from sigmodels.data.manifest import Samples
from sigmodels.data.splits import SPLITS
from sigmodels.data.validation import SignatureCounts, ValidationResult
from sigmodels.documents.reading import encode_png
from sigmodels.evaluation.audits.generator_attack import AttackResult
from sigmodels.evaluation.audits.screening import ScreeningResult
from sigmodels.evaluation.audits.shortcuts import ShortcutAudit
from sigmodels.evaluation.audits.synthetic_dataset import SynthesisStatistics
from sigmodels.evaluation.selection.promotion_checks import Promotion
from sigmodels.evaluation.selection.variant_comparison import Candidate, VariantComparison
from sigmodels.inference.measurements import CopyRates
from sigmodels.reports.plots import GRID_WRITER_COUNT, render_sample_grid
from sigmodels.reports.run_report import Report, RunSummary, render_report
from steps.evaluation import log_performance
from steps.provenance import compute_code_version
from steps.storage import get_image_store
from steps.tracking import end_pipeline_run, get_pipeline_run


@step(name="report", enable_cache=False)
def write_report(
    findings: ValidationResult,
    audit: ShortcutAudit,
    sides: list[Samples],
    generated: Samples,
    screening: ScreeningResult,
    invention: SynthesisStatistics,
    attack: AttackResult,
    copies: CopyRates,
    comparison: VariantComparison,
    chosen: Candidate,
    version: int,
    promotion: Promotion,
    config: dict[str, Any],
) -> Annotated[Report, "report"]:
    run = get_pipeline_run()
    summary = RunSummary(
        findings=findings,
        audit=audit,
        sides=dict(zip(SPLITS, map(SignatureCounts.from_samples, sides), strict=True)),
        screening=screening,
        invention=invention,
        attack=attack,
        copies=copies,
        comparison=comparison,
        chosen=chosen,
        model_version=version,
        promotion=promotion,
        mlflow_run=run.id,
        zenml_run=str(get_step_context().pipeline_run.id),
        code_version=compute_code_version(),
    )
    datasets = [
        get_image_store().load_dataset(_select_grid_samples(samples, generated))
        for samples in (sides[0], generated)
    ]
    grid = encode_png(render_sample_grid(*datasets))
    html = render_report(summary, grid, yaml.safe_dump(config, sort_keys=False))
    run.log_file("report.html", html)
    run.log_file("sheet.png", grid)
    run.set_tag("chosen_arm", comparison.chosen)
    run.set_tag("model_version", str(version))
    run.set_tag("mlflow.note.content", comparison.format_summary())
    run.log_metrics(
        {
            "screening": screening,
            "generated_less": comparison.generated_less,
            "invention": invention,
            "less_real": comparison.less_real,
        }
    )
    log_performance(run, "test", comparison.test[comparison.chosen])
    return Report(summary=summary, html=html)


@step(name="finish", enable_cache=False)
def finish_run(findings: ValidationResult) -> None:
    run = get_pipeline_run()
    run.set_tag("data_fingerprint", findings.fingerprint)
    run.log_metrics(findings.total)
    end_pipeline_run(run)


def _select_grid_samples(samples: Samples, generated: Samples) -> Samples:
    source = generated if generated.samples else samples
    writers = list(source.group_by_writer())[:GRID_WRITER_COUNT]
    return Samples.from_samples(
        sample for sample in samples.select_genuine().samples if sample.writer in writers
    )
