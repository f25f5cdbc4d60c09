"""What `check` and `train` print."""

from typing import TYPE_CHECKING

from rich.console import RenderableType

from inkproof.api.common import format_duration
from inkproof.api.training import STAGES, VARIANTS, ShortcutAudit, TrainingResult
from inkproof.cli.formatting import build_table, describe_excluded_files, format_reference_count

if TYPE_CHECKING:
    from inkproof.api.training import CostEstimate


def summarize_audit(audit: ShortcutAudit) -> list[RenderableType]:
    rows = [
        (shortcut.cue.capitalize(), *(f"{shortcut.eer_percent[stage]}" for stage in STAGES))
        for shortcut in audit.shortcuts
    ]
    table = build_table(["EER % with no reference", "Raw scans", "Preprocessed"], rows)
    return [table, audit.format_summary()] if rows else [audit.format_summary()]


def summarize_training(result: TrainingResult) -> list[RenderableType]:
    summary = result.details
    screening = summary.screening
    parts: list[RenderableType] = [*describe_excluded_files(summary.findings)]
    if any(shortcut.leaks_label("preprocessed") for shortcut in summary.audit.shortcuts):
        parts.append(summary.audit.format_summary())
    attributed = screening.samples.attributed_percent
    attribution = "" if attributed is None else f"{attributed:.1f}% attributed to their writer, "
    model = result.model
    if result.champion == model.version:
        serving = f"Version {model.version} now answers."
    else:
        champion = "The starter" if result.champion is None else f"Version {result.champion}"
        serving = f"{champion} still answers, and version {model.version} does not."
    return [
        *parts,
        _build_eer_table(result),
        f"* Chosen on held-out writers: {model.name} version {model.version}, the {model.alias}.",
        "",
        f"Generated {screening.generated:,} samples and kept {screening.retained_count:,}: "
        f"{attribution}{screening.copies_percent:.1f}% copies.",
        f"Synthesized {result.invention.writers:,} writers, with "
        f"{result.invention.retained_count:,} signatures.",
        result.finding,
        result.attack.format_summary(),
        result.copies.describe_rates(),
        f"Report: {result.report}",
        "",
        serving,
        result.promotion.reason,
    ]


def _build_eer_table(result: TrainingResult) -> RenderableType:
    comparison = result.details.comparison
    kind = comparison.forgeries
    reference_counts = sorted({1, comparison.references})
    performances_by_title = {
        VARIANTS[variant].heading + (" *" if variant == comparison.chosen else ""): performances
        for variant, performances in comparison.test.items()
    } | {f"* on {name}": performances for name, performances in comparison.by_dataset.items()}
    rows = [
        [title]
        + [
            f"{performance.rates[kind].eer_percent}"
            for performance in performances
            if performance.references in reference_counts and kind in performance.rates
        ]
        for title, performances in performances_by_title.items()
    ]
    headings = [f"Test EER %, {kind}", *map(format_reference_count, reference_counts)]
    return build_table(headings, rows)


def summarize_cost(estimate: "CostEstimate") -> list[RenderableType]:
    durations = {**estimate.seconds, "in all": sum(estimate.seconds.values())}
    rows = [(part.capitalize(), format_duration(seconds)) for part, seconds in durations.items()]
    return [
        f"{estimate.files:,} files of {estimate.writers:,} writers. With nothing cached, expect:",
        build_table(["Part", "Time"], rows),
        f"About {estimate.memory_bytes / 1e9:.1f} GB of memory and "
        f"{estimate.disk_bytes / 1e9:.1f} GB of disk.",
    ]
