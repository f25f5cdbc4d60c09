"""What a page remembers of one visitor between runs."""

from dataclasses import dataclass, field
from typing import Any

import streamlit as st

from inkproof.app import display


@dataclass
class Memory:
    """Streamlit may abandon a run whenever its session state is touched. So a page takes this
    first, and work that is done can then always be noted in it."""

    form: int = 0
    """It is in the keys of a form's controls, so counting up empties them."""
    message: tuple[str, list[str], str] | None = None
    values: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def of(cls, page: str) -> "Memory":
        """A page starts afresh when the visitor comes back to it."""
        if st.session_state.get("page") != page:
            st.session_state.update(page=page, memory=cls())
        return st.session_state["memory"]

    def done(self, title: str, lines: list[str]) -> None:
        self.form, self.message, self.values = self.form + 1, (title, lines, display.GREEN), {}

    def show_message(self) -> None:
        if self.message:
            display.banner(*self.message)
