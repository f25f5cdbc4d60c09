"""Markdown formatting that escapes user-supplied text."""

import re
from collections.abc import Iterable, Sequence


def escape_markdown(text: str) -> str:
    return re.sub(r"([\\`*_\[\]<>|#~&$@!])", r"\\\1", " ".join(text.split()))


def format_markdown_table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = headings, ["---"] * len(headings), *rows
    return "\n".join(f"| {' | '.join(map(escape_markdown, cells))} |" for cells in lines)
