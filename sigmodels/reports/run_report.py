"""The training run's report, as one self-contained HTML page."""

import base64

import jinja2

from sigmodels.data.splits import Split
from sigmodels.data.validation import SignatureCounts, ValidationResult
from sigmodels.evaluation.audits.generator_attack import AttackResult
from sigmodels.evaluation.audits.screening import ScreeningResult
from sigmodels.evaluation.audits.shortcuts import SHORTCUT_EER_PERCENT, STAGES, ShortcutAudit
from sigmodels.evaluation.audits.synthetic_dataset import SynthesisStatistics
from sigmodels.evaluation.selection.promotion_checks import Promotion
from sigmodels.evaluation.selection.variant_comparison import Candidate, VariantComparison
from sigmodels.inference.measurements import CopyRates
from sigmodels.reports.plots import plot_det_curves
from sigmodels.types import FrozenModel

DET_REFERENCES = 1, 5, 12


class RunSummary(FrozenModel):
    """The results of a training run."""

    findings: ValidationResult
    audit: ShortcutAudit
    sides: dict[Split, SignatureCounts]
    screening: ScreeningResult
    invention: SynthesisStatistics
    attack: AttackResult
    copies: CopyRates
    comparison: VariantComparison
    chosen: Candidate
    model_version: int
    promotion: Promotion
    mlflow_run: str
    zenml_run: str
    code_version: str


class Report(FrozenModel):
    summary: RunSummary
    html: str


def render_report(summary: RunSummary, grid_png: bytes, config_yaml: str) -> str:
    """Return the page's HTML, with the sample grid `grid_png` and the settings embedded."""
    # Importing torchvision creates a cache directory, so the workspace must be set up first.
    from sigmodels.verifiers.variants import VARIANTS

    comparison = summary.comparison
    titles = {name: VARIANTS[name].title for name in comparison.test}
    plots = [
        plot_det_curves(dict(zip(titles.values(), performances, strict=True)), kind)
        for performances in zip(*comparison.test.values(), strict=True)
        if (kind := comparison.forgeries) in performances[0].rates
        and performances[0].references in {*DET_REFERENCES, comparison.references}
    ]
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
    )
    environment.filters["show"] = lambda value, spec="": (
        "–" if value is None else format(value, spec)
    )
    environment.filters["base64"] = lambda content: base64.b64encode(content).decode()
    return environment.get_template("report.html").render(
        dict(summary),
        candidate=summary.chosen,
        variant_titles=titles,
        stages=STAGES,
        shortcut_limit=SHORTCUT_EER_PERCENT,
        grid=grid_png,
        plots=plots,
        config=config_yaml,
    )
