"""Documents that a visitor uploads or photographs, with the signatures found on them."""

from collections.abc import Sequence

import streamlit as st

from inkproof.api.previews import Preview, render_preview, select_signature
from inkproof.api.serving import Document
from inkproof.app import display
from inkproof.app.memory import Memory

ALL = "All of them"


def documents(label: str, key: str, several: bool, memory: Memory) -> list[Document]:
    """Each is narrowed to the signature that the visitor picks on it."""
    found = st.file_uploader(label, accept_multiple_files=several, key=f"{key}-files")
    files = found if isinstance(found, list) else [found] if found else []
    given = {each.file_id: Document(each.name, each.getvalue()) for each in files}
    photos = memory.values.setdefault(f"{key}-photos", {})
    if st.toggle("Use the camera", key=f"{key}-camera"):
        photo = st.camera_input("Photograph the signature or the page", key=f"{key}-photo")
        if not several:
            photos.clear()
        if photo:
            photos[photo.file_id] = photo.getvalue()
        if several and photos:
            st.caption(f"Photographs taken: {len(photos)}. Switch the camera off to discard them.")
    else:
        photos.clear()
    taken = {own: Document(f"Photograph {n}", photos[own]) for n, own in enumerate(photos, 1)}
    given = given | taken if several else taken or given
    known = memory.values.get(f"{key}-previews", {})
    previews = {own: known.get(own) or render_preview(each) for own, each in given.items()}
    memory.values[f"{key}-previews"] = previews
    return [_picked(each, previews[own], f"{key}-{own}", several) for own, each in given.items()]


def _picked(document: Document, preview: Preview, key: str, one_of_many: bool) -> Document:
    if preview.error:
        st.text(preview.error)
    if len(preview.locations) > 1 or not one_of_many:
        display.pictures(preview.pages, across=1)
    if len(preview.locations) < 2:
        return document
    choices = {f"Number {n}": each for n, each in enumerate(preview.locations, 1)}
    choice = st.radio("Which signature?", [ALL, *choices], horizontal=True, key=key)
    if choice not in choices:
        return document
    return select_signature(document, *choices[choice])


def chosen_signer(signers: Sequence[str], key: str) -> str | None:
    return st.selectbox(
        "Signer",
        signers,
        None,
        lambda each: each if each == each.strip() else repr(each),
        key,
        accept_new_options=True,
        placeholder="Choose or type an id",
    )
