"""Selecting pages of a document, and regions of a page."""

import math
import re
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from sigmodels.errors import BadInputError, UnusableImageError
from sigmodels.types import ImageArray

MAX_PAGES = 100


def select_page_numbers(page: int | None, page_count: int) -> range:
    """Return the 1-based page numbers to read: `page`, or all if it is None."""
    if page is None and page_count > MAX_PAGES:
        raise UnusableImageError(
            f"has more than {MAX_PAGES} pages. Choose the page, or split the document"
        )
    if page is not None and not 1 <= page <= page_count:
        raise UnusableImageError(f"has no page {page}: it has {page_count}")
    return range(page or 1, (page or page_count) + 1)


class Box(NamedTuple):
    """A region, in fractions of the page from its top left corner."""

    left: float
    top: float
    right: float
    bottom: float

    @classmethod
    def from_string(cls, text: str | None) -> "Box | None":
        """Parse four numbers. With decimal commas, the separator is a semicolon or a space."""
        if not text:
            return None
        allows_decimal_comma = re.search(r";|\d\s+\d", text)
        parts = text.replace(";", " ").split() if allows_decimal_comma else text.split(",")
        with suppress(ValueError):
            left, top, right, bottom = (float(part.replace(",", ".")) for part in parts)
            if 0 <= left < right <= 1 and 0 <= top < bottom <= 1:
                return cls(left, top, right, bottom)
        raise BadInputError(
            f"The box {text!r} is not LEFT,TOP,RIGHT,BOTTOM in fractions of the page, "
            "such as 0.5,0.8,1,0.95."
        )

    @property
    def area(self) -> float:
        return (self.right - self.left) * (self.bottom - self.top)

    def crop_image(self, image: ImageArray) -> ImageArray:
        height, width = image.shape[:2]
        rows = slice(math.floor(self.top * height), math.ceil(self.bottom * height))
        columns = slice(math.floor(self.left * width), math.ceil(self.right * width))
        return np.ascontiguousarray(image[rows, columns])

    def to_page_coordinates(self, outer: "Box") -> "Box":
        """Convert from fractions of `outer` to fractions of the page that contains `outer`."""
        size = outer.right - outer.left, outer.bottom - outer.top
        return Box(*(outer[index % 2] + self[index] * size[index % 2] for index in range(4)))

    def round_coordinates(self) -> "Box":
        return Box(*(round(float(coordinate), 4) for coordinate in self))


FULL_PAGE = Box(0, 0, 1, 1)


class Region(NamedTuple):
    """The part of a file to search. The default is the whole of every page."""

    page: int | None = None
    box: Box | None = None

    @classmethod
    def from_strings(cls, page: str, box: str) -> "Region":
        """Parse spreadsheet cells, in which page 2 may appear as 2.0 or 2E+00."""
        if not (match := re.fullmatch(r"(\d{0,9})([.,]0+)?([eE]\+?0+)?", page)):
            raise BadInputError(f"The page {page!r} is not a whole number.")
        return cls(int(match[1] or 0) if page else None, Box.from_string(box))

    def format_suffix(self) -> str:
        """Format the region as a suffix for the file name."""
        parts = [] if self.page is None else [f"page {self.page}"]
        if self.box:
            parts.append(f"box {','.join(f'{coordinate:g}' for coordinate in self.box)}")
        return f" ({', '.join(parts)})" if parts else ""
