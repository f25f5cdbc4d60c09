"""A verdict, the strength of its evidence and its model. Users' text is escaped here."""

from base64 import b64encode
from collections.abc import Mapping, Sequence
from html import escape

import streamlit as st

from inkproof import DecisionRecord, Verification, VerificationModel

GREEN, AMBER, RED, GREY = "#17663f", "#8a5a00", "#b3261e", "#4a5060"
WORDS = {
    "genuine": ("Genuine", GREEN),
    "review": ("Needs a person's review", AMBER),
    "forged": ("Forged", RED),
}
BAR_REACH = 3
"""The bar runs from odds of 1,000 against to 1,000 for."""
STYLE = """<style>
[data-testid=stMainBlockContainer] {padding-top: 4.5rem}
[data-testid=stText] {overflow-wrap: anywhere}
[data-testid=stImage] img {border-radius: .4rem; max-height: 26rem; object-fit: contain}
.stApp:has([data-testid=stFileChip] [role=alert])
  :is(.st-key-answer, [class*=st-key-act]) {display: none}
[data-testid=stFileUploader]:has([data-testid=stFileChip] [role=alert])::after {
  content: "The file in red cannot be used. Remove it to go on."}
</style>"""
"""The browser refuses a file that is too large without telling the script, so CSS must notice."""


def banner(title: str, lines: list[str], colour: str, role: str = "status") -> None:
    st.html(
        f'<div role="{role}" style="background:{colour};color:white;padding:1rem 1.25rem;'
        f"overflow-wrap:anywhere;"
        f'border-radius:.5rem"><div style="font-size:1.6rem;font-weight:600">{escape(title)}</div>'
        + "".join(
            f'<div dir="auto" style="white-space:pre-wrap">{escape(line)}</div>' for line in lines
        )
        + "</div>"
    )


def problem(error: Exception, title: str) -> None:
    banner(title, [str(error)], GREY, role="alert")


def verdict(decision: Verification, model: VerificationModel) -> None:
    title, colour = WORDS[decision.verdict]
    banner(title, list(decision.reasons), colour)
    if (ratio := decision.log10_likelihood_ratio) is None or not decision.by_evidence:
        return  # The strokes of a copy match well, and the scale would point to genuine.
    thresholds = model.bundle.rule.get_thresholds(decision.references)
    red = 0 if thresholds.reject is None else _along(thresholds.reject)
    green = 100 if thresholds.accept is None else _along(thresholds.accept)
    st.html(
        f'<div role="meter" aria-label="Strength of the evidence" aria-valuenow="{ratio}" '
        f'aria-valuemin="-{BAR_REACH}" aria-valuemax="{BAR_REACH}" style="position:relative;'
        "height:1rem;margin-top:.5rem;border-radius:.5rem;background:linear-gradient(to right,"
        f'#e0827c {red}%,#f0cd7a {red}% {green}%,#7cc49e {green}%)"><div style="position:absolute;'
        f"left:calc({_along(ratio)}% - 3px);top:-.4rem;width:6px;height:1.8rem;border-radius:3px;"
        'background:currentColor"></div></div><div style="display:flex;margin-top:.5rem;'
        'justify-content:space-between;font-size:.85rem"><span>1,000 to 1 forged</span>'
        "<span>No evidence</span><span>1,000 to 1 genuine</span></div>"
    )


def error_rates(model: VerificationModel, references: int) -> None:
    fitting = [each for each in model.measured if each.references <= references]
    if not (own := max(fitting, key=lambda each: each.references, default=None)):
        st.text(f"Model: {model.name}. It carries no measured error rates.")
        return
    st.text(
        f"Model: {model.name}. Measured on {own.writers:,} people it had never seen, with "
        f"{own.references} reference{'s' * (own.references > 1)} each:"
    )
    rates = {
        f"{own.forgeries.capitalize()} forgeries accepted": own.false_accept,
        "Genuine refused": own.false_reject,
        "Genuine sent to review": own.review,
    }
    for column, (title, rate) in zip(st.columns(len(rates)), rates.items(), strict=True):
        column.metric(title, f"{rate.value:.1f}%")
        column.caption(f"95% interval: {rate.low:.1f} to {rate.high:.1f}")


def to_data_url(png: bytes) -> str:
    """Pass every image to Streamlit in this form. It serves bytes under /media, with no login."""
    return f"data:image/png;base64,{b64encode(png).decode()}"


def pictures(titled: Mapping[str, bytes], across: int) -> None:
    """Titles are text, and not drawn in, so that they wrap and are in any script."""
    shown = list(titled.items())
    for start in range(0, len(shown), across):
        for column, (title, picture) in zip(st.columns(across), shown[start:], strict=False):
            column.text(title)
            column.image(to_data_url(picture))


def decisions(records: Sequence[DecisionRecord]) -> None:
    """As an HTML table: Streamlit's own are drawn on a canvas, or read as Markdown."""
    rows = [("Time, UTC", "Item", "Verdict", "Outcome", "Decision")]
    rows += [
        (e.time[:16].replace("T", " "), e.item or "", e.verdict, e.outcome or "", e.decision)
        for e in records
    ]
    table(rows)


def table(rows: Sequence[Sequence[str]]) -> None:
    style = "text-align:start;padding:.3rem .8rem .3rem 0;border-bottom:1px solid #8884"
    lines = (
        "".join(f'<{tag} style="{style}">{escape(cell)}</{tag}>' for cell in row)
        for tag, row in zip(["th", *["td"] * len(rows)], rows, strict=False)
    )
    body = "".join(f"<tr>{line}</tr>" for line in lines)
    st.html(
        f'<div style="overflow-x:auto"><table style="border-collapse:collapse;width:100%">{body}'
        "</table></div>"
    )


def _along(log10_ratio: float) -> float:
    return round(50 + 50 * max(-1, min(1, log10_ratio / BAR_REACH)), 1)
