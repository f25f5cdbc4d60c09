"""The model card: a version's training data, thresholds, error rates and promotion checks."""

from typing import TYPE_CHECKING

from sigmodels.inference.bundle import Bundle
from sigmodels.inference.decision_rule import DecisionRule
from sigmodels.inference.measurements import MeasuredRates
from sigmodels.reports.markdown import escape_markdown, format_markdown_table

if TYPE_CHECKING:
    from sigmodels.evaluation.selection.promotion_checks import Promotion


def _render_thresholds(rule: DecisionRule) -> str:
    rows = [
        (
            str(row.references),
            *("never" if v is None else f"{v:+.2f}" for v in (row.accept, row.reject)),
        )
        for row in rule.thresholds
    ]
    meaning = (
        "The model gives a log10 likelihood ratio: +2 means that the strokes are 100 times as "
        "likely if the signature is genuine, and -2 as much the other way. A signature between "
        "the two thresholds goes to review. Each row holds up to the next row's references."
    )
    table = format_markdown_table(["References", "Genuine above", "Forged below"], rows)
    return f"{meaning}\n\n{table}"


def render_model_card(
    name: str, bundle: Bundle, measured: tuple[MeasuredRates, ...], promotion: "Promotion | None"
) -> str:
    """Return the card as Markdown, with `name` as its title."""
    remote_count = bundle.unlisted_writers
    other_sites = f", and {remote_count:,} at other sites" if remote_count else ""
    inputs = "strokes only" if bundle.preprocessing.is_traced else "paper and ink too"
    parts = [
        f"# {name}",
        "Compares a questioned handwritten signature with a person's references. It is evidence "
        "for a decision, and other people, pens or scanners can give other error rates.",
        f"{bundle.provenance} Writers: {len(bundle.trained_on):,} to train on and "
        f"{len(bundle.tuned_on):,} to choose and calibrate on{other_sites}. It sees {inputs}.",
        "## Thresholds",
        _render_thresholds(bundle.rule),
        "## Error rates",
    ]
    if not any(rates.forgeries == "skilled" for rates in measured):
        parts.append(
            "**Its false-accept rate on skilled forgeries was not measured on this data.**"
        )
    if measured:
        headings = "References", "Writers", "Forgeries", "EER", "Accepted", "Genuine refused"
        rows = [
            (
                *(f"{value}" for value in (rates.references, rates.writers, rates.forgeries)),
                *(f"{rate}" for rate in (rates.eer, rates.false_accept, rates.false_reject)),
                f"{rates.review}",
            )
            for rates in measured
        ]
        parts.append("In percent, on test writers, with 95% intervals.")
        parts.append(format_markdown_table([*headings, "Genuine to review"], rows))
    if copies := next((rates.copies for rates in measured if rates.copies), None):
        parts += ["## Copies", copies.describe_rates()]
    if promotion:
        checks = (
            f"- {'Pass' if check.passed else 'Fail'}: {escape_markdown(check.finding)}"
            for check in promotion.checks
        )
        parts += ["## Promotion", escape_markdown(promotion.reason), "\n".join(checks)]
        parts.append(
            "Promotion is the one decision that is taken on test writers, so the rates of a model "
            "that won it are slightly optimistic."
        )
    return "\n\n".join(filter(None, parts)) + "\n"
