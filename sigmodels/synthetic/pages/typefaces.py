"""Random text in the installed fonts, rendered once into strips that are cropped as needed."""

import string
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import cv2
import numpy as np
from matplotlib import font_manager, get_data_path
from PIL import Image, ImageDraw, ImageFont

from sigmodels.synthetic.pages.sampling import Rng, binarize_coverage, choose_item
from sigmodels.types import ImageArray

TextKind = Literal["prose", "capitals", "digits"]
SIZE_PX = 32
LINE_PX = 46
STRIP_PX = 4500
HANDWRITING = (
    *("Because We", "Breip", "Comic Neue", "Dancing Script", "Delphine", "DkgHandwriting"),
    *("Ecolier", "Humor Sans", "Klee", "Kristi", "Rufscript", "Steve", "Yusei"),
)
"""Families that look written by hand. They are never used for running text."""
DISPLAY = "Blankenburg", "Dancing Script", "Kaushan", "Leckerli", "Lobster", "Z003"
"""Script and black-letter families, as logos have them."""
OTHER_ALPHABETS = {
    "KacstOne": range(0x627, 0x63B),
    "Lohit Bengali": range(0x995, 0x9A9),
    "Lohit Devanagari": range(0x915, 0x939),
    "WenQuanYi": range(0x4E00, 0x6E00, 7),
}
_EXCLUDED_FAMILIES = (
    "D05",
    "Standard Symbols",
    "STIXSize",
    "STIXNon",
    "cm",
    "Last",
    "Joscelyn",
    "femke",
)
_LETTERS = "eeeeeetttttaaaaooooiiiinnnnsssrrrhhhddllcumfpgwybvkxjqz"


@dataclass(frozen=True)
class Font:
    path: str
    family: str

    def load_face(self, size: float) -> ImageFont.FreeTypeFont:
        return ImageFont.truetype(self.path, size)

    def sample_word(self, text_kind: TextKind, rng: Rng) -> str:
        length = int(rng.integers(1, 9))
        if text_kind == "digits":
            return "".join(
                choose_item(3 * string.digits + "/-.,$:", rng) for _ in range(length + 1)
            )
        for family, codes in OTHER_ALPHABETS.items():
            if self.family.startswith(family):
                return "".join(chr(choose_item(codes, rng)) for _ in range(length // 2 + 2))
        word = "".join(choose_item(_LETTERS, rng) for _ in range(length))
        if text_kind == "capitals":
            return word.upper()
        word = word.title() if rng.random() < 0.25 else word
        return word + choose_item(["", "", "", "", ","], rng)


def list_installed_fonts() -> list[Font]:
    """List the system's fonts and matplotlib's, so that the list is never empty."""
    paths = font_manager.findSystemFonts() + font_manager.findSystemFonts([get_data_path()])
    by_name = {Path(path).name: path for path in paths}
    faces = [(path, font_manager.get_font(path)) for _, path in sorted(by_name.items())]
    return [
        Font(path, face.family_name)
        for path, face in faces
        if face.scalable and face.get_char_index(ord("0")) + face.get_char_index(0x627)
        if not face.family_name.startswith(_EXCLUDED_FAMILIES) and "Display" not in face.family_name
    ]


@dataclass(frozen=True)
class Typeface:
    """Rendered strips of one font at one level of wear."""

    font: Font
    strips: dict[TextKind, ImageArray]

    @classmethod
    def from_font(cls, font: Font, rng: Rng) -> "Typeface":
        strips: dict[TextKind, ImageArray] = {}
        for text_kind in "prose", "capitals", "digits":
            text = " ".join(font.sample_word(text_kind, rng) for _ in range(70))
            strip = Image.new("L", (STRIP_PX, LINE_PX))
            ImageDraw.Draw(strip).text((0, SIZE_PX + 2), text, 255, font.load_face(SIZE_PX), "ls")
            strips[text_kind] = np.asarray(strip)
        return cls(font, strips)

    def add_wear(self, rng: Rng) -> "Typeface":
        level = rng.uniform(25, 150)
        roughness = rng.uniform(0.05, 0.4)
        strips = {k: binarize_coverage(v, level, roughness, rng) for k, v in self.strips.items()}
        return Typeface(self.font, strips)

    def render_line(self, text_kind: TextKind, size: float, width: float, rng: Rng) -> ImageArray:
        """Return the coverage of a line of text, `size` pixels per em and about `width` long."""
        scale = size / SIZE_PX
        length = int(np.clip(width / scale, SIZE_PX, STRIP_PX - 1))
        start = rng.integers(STRIP_PX - length)
        shape = max(1, round(length * scale)), max(2, round(LINE_PX * scale))
        interpolation = cv2.INTER_AREA if scale < 1 else cv2.INTER_CUBIC
        segment = self.strips[text_kind][:, start : start + length]
        return np.asarray(cv2.resize(segment, shape, interpolation=interpolation), np.uint8)
