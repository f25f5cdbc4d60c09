"""The page that enrols."""

from collections.abc import Callable

import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from inkproof import Enrolment, InkproofError
from inkproof.app import display
from inkproof.app.inputs import documents
from inkproof.app.memory import Memory
from inkproof.app.server import Backend


def enrol() -> None:
    st.title("Enrol a signer")
    memory = Memory.of("enrol")
    form, outcome = st.columns([2, 3], gap="large")
    with form:
        signer = st.text_input("Your id for this person", key=f"id-{memory.form}")
        take_references(Backend.current.client.enrol, signer, "Enrol", "Enrolled", memory, outcome)
    with outcome:
        memory.show_message()


def take_references(
    store: Callable[..., Enrolment],
    signer: str,
    action: str,
    title: str,
    memory: Memory,
    outcome: DeltaGenerator,
) -> None:
    """Ask for files and store them, with a yes for any doubt. The form is then empty again."""
    key, backend, values = f"{action}-{memory.form}", Backend.current, memory.values
    files = documents("References: five or more is best", key, True, memory)
    if files:
        memory.message = None
    if values.get("given") != (signer, files):
        values.update(given=(signer, files), doubt=None)
    pressed, confirmed = st.button(action, f"act-{key}", type="primary"), False
    with outcome:
        if doubt := values["doubt"]:
            display.banner("Are these all theirs?", [doubt], display.AMBER, role="alert")
            confirmed = st.button("Yes, store them", f"act-confirm-{key}")
        if not (pressed or confirmed):
            return

        def confirm(doubt: str) -> bool:
            values["doubt"] = None if confirmed else doubt
            return confirmed

        try:
            done = store(
                signer,
                files,
                confirm=confirm,
                model=backend.watcher.model,
                actor=f"app: {backend.require_user().name}",
            )
        except InkproofError as error:
            if not values["doubt"]:
                display.problem(error, "Nothing was stored")
                return
        else:
            count = f"{done.references} reference{'s' * (done.references > 1)}"
            memory.done(title, [f"{done.id} has {count}.", *done.notes])
    st.rerun()
