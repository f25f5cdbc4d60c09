"""The page that verifies."""

from contextlib import suppress

import streamlit as st

from inkproof import InkproofError, Verification, VerificationModel
from inkproof.api.previews import render_example
from inkproof.api.serving import Document
from inkproof.app import display
from inkproof.app.inputs import chosen_signer, documents
from inkproof.app.memory import Memory
from inkproof.app.server import REFRESH_SECONDS, Backend

SIGNER, FILES, EXAMPLE = "An enrolled signer", "My references", "A synthetic example"
MOST_LISTED = 20_000


def verify() -> None:
    st.title("Is this signature genuine?")
    memory, backend = Memory.of("verify"), Backend.current
    asking, answering = st.columns([2, 3], gap="large")
    with asking:
        questioned, references, signer, item = _question(memory)
        ready = bool(questioned and (references or signer))
        pressed = st.button("Verify", "act-verify", type="primary", disabled=not ready)
    model, caller, answers = (
        backend.watcher.model,
        f"app: {backend.require_user().name}",
        memory.values,
    )
    with answering, st.container(key="answer"):
        try:
            enrolled = signer and Backend.current.client.list_references(signer)
            question = questioned, references, signer, item, enrolled, model.checksum
            if answers.get("question") != question:
                answers.update(question=question, answer=None)
            if pressed and not answers["answer"]:  # A second click records nothing.
                answers["answer"] = Backend.current.client.verify(
                    questioned[0],
                    references or None,
                    signer=signer,
                    item=item,
                    explain=True,
                    caller=caller,
                    model=model,
                )
        except InkproofError as error:
            return display.problem(error, "No verdict")
        if answers["answer"]:
            if signer:
                _watch(signer, enrolled)
            return _show(answers["answer"], model)
        st.info(
            "Press Verify, and the verdict comes here."
            if ready
            else "Choose what to compare, and give a document."
        )
    return None


@st.fragment(run_every=REFRESH_SECONDS)
def _watch(signer: str, references: object) -> None:
    """Take the verdict away when somebody else changes the references that it rests on."""
    with suppress(InkproofError):
        if Backend.current.client.list_references(signer) == references:
            return
    st.rerun()


def _show(result: Verification, model: VerificationModel) -> None:
    display.verdict(result, model)
    if result.decision:
        st.text(f"Recorded as {result.decision}")
    if result.retry_of:
        st.text(f"It is a retry, and repeats decision {result.retry_of}.")
    if len(result.signatures) > 1:
        rows = [(str(row.page), row.verdict or "another person's") for row in result.signatures]
        display.table([("Signature on page", "Its own verdict"), *rows])
    display.pictures(result.panels, across=2)
    display.error_rates(model, result.references)


def _question(memory: Memory) -> tuple[list[Document], list[Document], str | None, str | None]:
    enrolled = Backend.current.client.list_signers(limit=MOST_LISTED)
    first = memory.values.setdefault("first source", 0 if enrolled else 2)
    source = st.radio("Compare with", [SIGNER, FILES, EXAMPLE], first, horizontal=True)
    if source == EXAMPLE:
        examples = [render_example("genuine", number) for number in range(1, 6)]
        st.image([display.to_data_url(example) for example in examples], width=135)
        whose = st.radio("Questioned", ["The writer's own", "A forger's"], horizontal=True)
        is_forged = whose == "A forger's"
        questioned = render_example("forged", 1) if is_forged else render_example("genuine", 6)
        st.image(display.to_data_url(questioned))
        files = [Document(f"example {number}", png) for number, png in enumerate(examples, 1)]
        return [Document("the questioned example", questioned)], files, None, None
    references, signer, item = [], None, None
    if source == FILES:
        references = documents("References: five or more is best", "references", True, memory)
    else:
        signer = chosen_signer(list(enrolled), "signer")
        item = st.text_input("Item number, if the document has one") or None
    return documents("Questioned document", "questioned", False, memory), references, signer, item
