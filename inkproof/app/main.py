"""The script that Streamlit runs."""

import streamlit as st

from inkproof import InkproofError
from inkproof.app import display
from inkproof.app.enrol_page import enrol
from inkproof.app.model_page import model
from inkproof.app.review_page import review
from inkproof.app.server import REFRESH_SECONDS, Backend
from inkproof.app.signers_page import signers
from inkproof.app.verify_page import verify

authenticator = Backend.current.authenticator


@st.fragment(run_every=REFRESH_SECONDS)
def watch_session() -> None:
    """Clear an idle page when its session expires, or ends in another tab."""
    if not authenticator.get_user():
        st.rerun()


st.set_page_config("Inkproof", layout="wide")
st.html(display.STYLE)
pages = [
    st.Page(page, title=page.__name__.title()) for page in (verify, enrol, review, signers, model)
]
current_page = st.navigation(pages, position="top")
if user := authenticator.get_user():
    try:
        current_page.run()
    except InkproofError as error:
        display.problem(error, "That did not work")
    if authenticator.requires_login:
        st.divider()
        st.text(f"Signed in as {user.name}{', a supervisor' if user.is_supervisor else ''}.")
    if authenticator.secrets_path:
        st.button("Sign out", on_click=authenticator.sign_out)
        watch_session()
elif authenticator.secrets_path:
    st.title("Inkproof")
    st.button("Sign in", type="primary", on_click=st.login)
else:
    display.banner(
        "Not signed in", ["Open the app through your organisation's login."], display.GREY
    )
