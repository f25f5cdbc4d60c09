"""The page on which a person settles the decisions that wait."""

import streamlit as st

from inkproof import DecisionDetails, InkproofError
from inkproof.api.reviews import KeptSignature
from inkproof.api.serving import Label
from inkproof.api.signers import UnconfirmedError
from inkproof.app import display
from inkproof.app.memory import Memory
from inkproof.app.server import Backend

MOST_LISTED = 200


def review() -> None:
    st.title("Review")
    memory, client = Memory.of("review"), Backend.current.client
    memory.show_message()
    queue = {e.decision: e for e in client.list_reviews(limit=MOST_LISTED)}
    count = f"{len(queue)}{' or more' * (len(queue) == MOST_LISTED)}"
    # A case stays open before its reviewer, even if a colleague settles it meanwhile.
    shown = memory.values.get("shown")
    choices = [*[shown] * (shown is not None and shown not in queue), *queue]

    def described(decision: str) -> str:
        own = queue.get(decision)
        return f"{own.time[:16].replace('T', ' ')}, {own.signer}" if own else decision

    left, right = st.columns(2)
    chosen = left.selectbox(
        f"Waiting, the oldest first: {count}",
        choices,
        0,
        described,
        f"queue-{memory.form}",
        disabled=not choices,
    )
    memory.values["shown"] = chosen
    if (
        decision := right.text_input("Or the id of any decision", key=f"any-{memory.form}")
        or chosen
    ):
        _case(client.show_decision(decision), memory)
    else:
        st.info("Nothing is waiting.")


def _case(case: DecisionDetails, memory: Memory) -> None:
    questioned, references = st.columns(2, gap="large")
    with references:
        st.subheader("References", anchor=False)
        display.pictures({f"{e.number}: {e.name}": e.png for e in case.references}, across=2)
    with questioned:
        st.subheader("Questioned", anchor=False)
        _show_signatures(case)
        st.text(f"Signer: {case.signer or '(erased)'}. Item: {case.item or 'none'}.")
        if case.waiting and case.verdict != "review":  # The verdict would sway the reviewer.
            st.text("It was drawn at random for audit.")
        else:
            st.text(" ".join([f"Verdict: {case.verdict}.", *case.reasons]))
        for each in case.findings:
            subject = f"signature {each.signature}" if len(case.signatures) > 1 else "it"
            st.text(
                f"{each.reviewer} found {subject} {each.outcome} on {each.time[:10]}. {each.note}"
            )
        if case.signer is not None:
            _form(case, memory)


def _show_signatures(case: DecisionDetails) -> None:
    if "no_signature" in case.reason_codes:
        st.text("No signature was found. This is the page.")
    if len(case.signatures) < 2:
        _show_crop(case.signature)
        return
    is_audit = case.waiting and case.verdict != "review"
    for signature in case.signatures:
        verdict = f": {signature.verdict or 'it resembles no reference'}"
        st.text(_format_signature(signature) + ("" if is_audit else verdict))
        _show_crop(signature.png)


def _show_crop(png: bytes | None) -> None:
    if png:
        st.image(display.to_data_url(png))
    else:
        st.text("Its crop is not kept.")


def _format_signature(signature: KeptSignature) -> str:
    return f"Signature {signature.number}, on page {signature.page}"


def _form(case: DecisionDetails, memory: Memory) -> None:
    backend = Backend.current
    key = f"{case.decision}-{memory.form}"
    numbers = {_format_signature(signature): signature.number for signature in case.signatures}

    def resolve(outcome: Label) -> None:
        """Streamlit calls it with the case as the reviewer saw it."""
        state = st.session_state
        try:
            user = backend.require_user()
            done = backend.client.resolve(
                case.decision,
                outcome,
                note=state.get(f"note-{key}") or "",
                signature=numbers.get(state.get(f"signature-{key}", "")),
                as_reference=bool(state.get(f"reference-{key}")) and outcome == "genuine",
                confirm=bool(state.get(f"confirm-{key}")),
                findings_seen=len(case.findings),
                reviewer=user.name,
                supervisor=user.is_supervisor,
                model=backend.watcher.model,
            )
        except InkproofError as error:
            memory.message = "Not recorded", [str(error)], display.GREY
            if isinstance(error, UnconfirmedError):
                memory.values["unconfirmed"] = key
        else:
            memory.done(f"Recorded as {outcome}", [f"The signature of {done.signer}.", *done.notes])

    with st.form(key, enter_to_submit=False):
        if len(numbers) > 1:
            index = case.findings[-1].signature - 1 if case.findings else 0
            st.radio("The finding is about", list(numbers), index, key=f"signature-{key}")
        st.text_input("Note", key=f"note-{key}")
        if backend.require_user().is_supervisor and "no_signature" not in case.reason_codes:
            st.checkbox("If it is genuine, add it to the references", key=f"reference-{key}")
            if memory.values.get("unconfirmed") == key:
                st.checkbox("Add it despite that warning", key=f"confirm-{key}")
        with st.container(horizontal=True):
            for outcome in "genuine", "forged":
                st.form_submit_button(f"It is {outcome}", on_click=resolve, args=(outcome,))
