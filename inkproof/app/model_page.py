"""The page of the model in service, and of how its traffic has moved."""

import streamlit as st

from inkproof.app import display
from inkproof.app.memory import Memory
from inkproof.app.server import Backend

DAYS = 35
COLOURS = {"genuine": "#3f9d6b", "review": "#e0a62f", "forged": "#d9544d"}


def model() -> None:
    st.title("Model")
    Memory.of("model")
    backend = Backend.current
    serving = backend.watcher.model
    st.text(f"In service: {serving.name}. {serving.bundle.provenance}")
    if backend.watcher.last_error:
        display.banner("The registry does not answer", [backend.watcher.last_error], display.AMBER)
    if serving.measured:
        st.subheader("Error rates", anchor=False)
        st.text("In percent, with 95% intervals, on people that the model had never seen.")
        rows = [
            (f"{e.references}", f"{e.false_accept}", f"{e.false_reject}", f"{e.review}")
            for e in serving.measured
        ]
        display.table(
            [("References", "Forgeries accepted", "Genuine refused", "Genuine to review"), *rows]
        )

    st.subheader("The last 7 days against the 28 before", anchor=False)
    watched = backend.client.monitor(track=False)
    if watched.moved:
        display.banner("Something has moved", watched.findings, display.AMBER)
    else:
        st.text(" ".join(watched.findings))
    if watched.measures:
        display.table(
            [("", "Earlier", "Recent"), *(each.format_cells() for each in watched.measures)]
        )
    if len(days := backend.client.count_decisions_by_day(DAYS)):
        counts = (
            days.pivot_table("decisions", "day", "verdict", "sum")
            .reindex(columns=[*COLOURS])
            .fillna(0)
        )
        sums = days.groupby("day")[["ratios", "decisions"]].sum()
        left, right = st.columns(2, gap="large")
        left.text("Verdicts each day")
        left.bar_chart(counts, color=[*COLOURS.values()], x_label="", y_label="")
        right.text("Mean log10 likelihood ratio each day")
        right.scatter_chart(sums["ratios"] / sums["decisions"], x_label="", y_label="")
