"""The images that the app shows before a verification."""

from dataclasses import replace
from functools import cache
from typing import NamedTuple

from sigmodels.documents.document import Document
from sigmodels.documents.reading import encode_png
from sigmodels.documents.regions import Box
from sigmodels.errors import BadInputError
from sigmodels.reports.explanation import draw_boxes, to_png
from sigmodels.synthetic.writers import render_signature
from sigmodels.types import Label

BOX_MARGIN = 0.06
EXAMPLE_WRITER = 2


class Preview(NamedTuple):
    locations: list[tuple[int, Box]]
    """The page and the box of each signature, in reading order."""
    pages: dict[str, bytes]
    """A PNG of each signed page with its boxes drawn, by title."""
    error: str | None = None


def render_preview(document: Document) -> Preview:
    try:
        locations = sorted((sample.page, sample.box) for sample in document.require_signatures())
    except BadInputError as error:
        return Preview([], {}, str(error))
    pages = {}
    for page in sorted({page for page, _ in locations}):
        (scan,) = replace(document, page=page).iter_pages()
        boxes = {i: box for i, (box_page, box) in enumerate(locations, 1) if box_page == page}
        image = draw_boxes(scan.colour, boxes, len(locations) > 1)
        pages[f"{document.name}, page {page}"] = to_png(image)
    return Preview(locations, pages)


def select_signature(document: Document, page: int, box: Box) -> Document:
    """Restrict `document` to `box` on `page`, with a margin."""
    margin_x = BOX_MARGIN * (box.right - box.left)
    margin_y = 2 * BOX_MARGIN * (box.bottom - box.top)
    padded = Box(
        max(box.left - margin_x, 0),
        max(box.top - margin_y, 0),
        min(box.right + margin_x, 1),
        min(box.bottom + margin_y, 1),
    )
    return replace(document, page=page, box=padded)


@cache
def render_example(label: Label, number: int) -> bytes:
    """Return a PNG of a synthetic writer's signature."""
    return encode_png(render_signature(EXAMPLE_WRITER, label, number))
