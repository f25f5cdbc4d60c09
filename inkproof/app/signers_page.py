"""The page of one signer's references and history."""

import streamlit as st

from inkproof.app import display
from inkproof.app.enrol_page import take_references
from inkproof.app.inputs import chosen_signer
from inkproof.app.memory import Memory
from inkproof.app.server import Backend

MOST_LISTED, MOST_DECISIONS, ACROSS = 200, 50, 4


def signers() -> None:
    st.title("Signers")
    memory, backend = Memory.of("signers"), Backend.current
    message, (left, right) = st.container(), st.columns(2)
    search = left.text_input("Search for a part of an id")
    found = backend.client.list_signers(search=search, limit=MOST_LISTED)
    with right:
        signer = chosen_signer(list(found), f"signer-{st.session_state.get('erasures', 0)}")
    signer = next(iter(found)) if search and len(found) == 1 and signer is None else signer
    if signer is None:
        st.info(
            "Choose a signer." if found else "Nobody matches." if search else "Nobody is enrolled."
        )
    else:
        _signer(backend.client.resolve_signer_id(signer), memory)
    with message:
        memory.show_message()


def _signer(signer: str, memory: Memory) -> None:
    if memory.values.setdefault("signer", signer) != signer:  # Files must not follow to the next.
        memory.form, memory.message, memory.values = memory.form + 1, None, {"signer": signer}
    client = Backend.current.client
    user = Backend.current.require_user()
    may_change = user.is_supervisor
    actor = f"app: {user.name}"
    st.subheader("References", anchor=False)
    st.text(f"Of {signer}." + " Only a supervisor can change them." * (not may_change))
    references, crops = client.list_references(signer), client.read_reference_crops(signer)
    for start in range(0, len(references), ACROSS):
        for column, each in zip(st.columns(ACROSS), references[start:], strict=False):
            column.image(display.to_data_url(crops[each.number]))
            column.text(
                f"{each.number}: {each.name}"
                + (f", retired {each.retired.date()}" if each.retired else "")
                + (". A reviewer found it forged." if each.disputed else "")
            )
            if (
                may_change
                and not each.retired
                and column.button(f"Retire {each.number}", f"retire-{each.number}-{memory.form}")
            ):
                memory.done(
                    "Retired", client.retire_reference(signer, each.number, actor=actor).notes
                )
                st.rerun()
    st.subheader("History", anchor=False)
    if history := client.list_decisions(signer, limit=MOST_DECISIONS):
        display.decisions(history)
    else:
        st.text("Nothing has been verified for them.")
    if changes := client.list_signer_changes(signer, limit=MOST_DECISIONS):
        st.subheader("Changes", anchor=False)
        rows = [
            (f"{change.time:%Y-%m-%d %H:%M}", str(change.reference), change.action, change.actor)
            for change in changes
        ]
        display.table([("Time, UTC", "Reference", "Change", "By"), *rows])
    if may_change:
        st.subheader("Add references", anchor=False)
        form, outcome = st.columns(2, gap="large")
        with form:
            take_references(client.add_references, signer, "Add", "Added", memory, outcome)
        _erasure(signer, actor, memory)


def _erasure(signer: str, actor: str, memory: Memory) -> None:
    st.subheader("Erase this person", anchor=False)
    with st.form(f"erase-{memory.form}", enter_to_submit=False):
        typed = st.text_input("This cannot be undone. Type their id to confirm it.")
        if not st.form_submit_button("Erase"):
            return
    if typed.strip() != signer.strip():
        display.banner("Not erased", ["That is not their id."], display.GREY, role="alert")
        return
    done = Backend.current.client.remove_signer(signer, actor=actor)
    memory.done("Erased", [*done.erased, "", "What is kept:", *done.kept])
    st.session_state["erasures"] = memory.form
    st.rerun()
