"""Evaluation results for CI systems: JUnit XML and a Markdown summary."""

from xml.etree import ElementTree

from sigmodels.evaluation.metrics.error_rates import RATE_TITLES, Performance
from sigmodels.evaluation.selection.promotion_checks import Check
from sigmodels.reports.markdown import escape_markdown, format_markdown_table


def render_junit(model: str, performance: Performance, checks: tuple[Check, ...]) -> bytes:
    """Return one test case for the evaluation itself, and one for each of `checks`."""
    eer = f"EER {performance.primary_rates.eer_percent}% on {performance.writers} writers."
    cases = Check(name="evaluation", passed=True, finding=eer), *checks
    counts = {"tests": str(len(cases)), "failures": str(sum(not check.passed for check in cases))}
    root = ElementTree.Element("testsuites", counts)
    suite = ElementTree.SubElement(root, "testsuite", counts, name="inkproof evaluate", errors="0")
    for check in cases:
        case = ElementTree.SubElement(suite, "testcase", name=check.name, classname=model)
        if not check.passed:
            ElementTree.SubElement(case, "failure", message=check.finding)
        ElementTree.SubElement(case, "system-out").text = check.finding
    return ElementTree.tostring(root, "utf-8", xml_declaration=True)


def render_summary(model: str, performance: Performance, checks: tuple[Check, ...]) -> str:
    rates_by_kind = performance.rates
    rows = [
        (title, *(f"{getattr(rates, name)}" for rates in rates_by_kind.values()))
        for name, title in RATE_TITLES.items()
    ]
    status = "passed" if all(check.passed for check in checks) else "failed"
    parts = [
        f"## {escape_markdown(model)}: {status}",
        "\n".join(
            f"- {'Pass' if check.passed else '**Fail**'}: {escape_markdown(check.finding)}"
            for check in checks
        ),
        f"Unseen writers: {performance.writers:,}. References: {performance.references}.",
        format_markdown_table(
            ["With 95% intervals", *(f"{k.capitalize()} forgeries" for k in rates_by_kind)], rows
        ),
    ]
    return "\n\n".join(filter(None, parts)) + "\n"
