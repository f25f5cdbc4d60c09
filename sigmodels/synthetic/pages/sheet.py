"""A page under construction, with separate layers for print and handwriting."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from sigmodels.seeds import create_rng
from sigmodels.synthetic.pages import handwriting
from sigmodels.synthetic.pages.sampling import Rng, choose_item
from sigmodels.synthetic.pages.typefaces import (
    DISPLAY,
    HANDWRITING,
    OTHER_ALPHABETS,
    TextKind,
    Typeface,
    list_installed_fonts,
)
from sigmodels.types import FloatArray, ImageArray

# Inks, as the fractions of red, green and blue light that they absorb.
BLACK = (1, 1, 1)
BLUE = (0.9, 0.8, 0.3)
NAVY = (0.95, 0.88, 0.6)
RED = (0.2, 0.9, 0.85)
GREEN = (0.9, 0.45, 0.75)
VIOLET = (0.55, 0.85, 0.35)
PENS = BLACK, BLACK, BLACK, BLACK, BLUE, BLUE, NAVY, NAVY, RED, GREEN
COLOURS = BLACK, BLACK, BLUE, BLUE, RED, RED, GREEN, VIOLET
LUMA = np.array([0.299, 0.587, 0.114])


@dataclass(frozen=True)
class PageAssets:
    """Pre-rendered typefaces and handwriting, which are slow to render and fast to composite."""

    text: list[Typeface]
    display: list[Typeface]
    signatures: list[ImageArray]
    notes: dict[TextKind, list[ImageArray]]
    stray_marks: list[ImageArray]

    @classmethod
    def from_seed(cls, signature_count: int, seed: int) -> "PageAssets":
        rng = create_rng(seed, "materials")
        fonts = list_installed_fonts()
        scripts = [font for font in fonts if font.family.startswith(HANDWRITING)]
        printed = [font for font in fonts if font not in scripts]
        faces = [
            Typeface.from_font(printed[i], rng)
            for i in rng.permutation(len(printed))[:signature_count]
        ]
        # Typewriter faces are oversampled, because a quarter of old letters are typed.
        typewriter_faces = [
            face
            for face in faces
            if any(word in face.font.family for word in ("Mono", "Typewriter"))
        ]
        faces += [
            Typeface.from_font(font, rng) for font in scripts if font.family.startswith(DISPLAY)
        ]
        faces += [face.add_wear(rng) for face in faces + 3 * typewriter_faces]
        text = [face for face in faces if not face.font.family.startswith(DISPLAY)]
        display = [face for face in faces if face.font.family.startswith(DISPLAY)]
        scripts += [
            font for font in printed if font.family.startswith((*OTHER_ALPHABETS, "DejaVu Math"))
        ]
        scripts += printed[:1]
        text_kinds: tuple[TextKind, ...] = "prose", "capitals", "digits"
        notes = {
            text_kind: [
                handwriting.render_note(scripts, text_kind, rng)
                for _ in range(signature_count // 8 + 1)
            ]
            for text_kind in text_kinds
        }
        rendered_signatures = [
            handwriting.render_signature(scripts, rng) for _ in range(signature_count)
        ]
        marks = [handwriting.render_stray_mark(rng) for _ in range(signature_count // 30 + 1)]
        return cls(text, display or text, rendered_signatures, notes, marks)


class Sheet:
    def __init__(self, height: int, width: int, assets: PageAssets, rng: Rng) -> None:
        self.height = height
        self.width = width
        self.assets = assets
        self.rng = rng
        self.paper = np.full((height, width, 4), 255, np.uint8)
        """RGB without the handwriting, and the transmittance of the print alone."""
        self.pen = np.full((height, width, 4), 255, np.uint8)
        """The same four channels for the handwriting alone."""
        self.signatures: list[tuple[float, float, float, float]] = []
        self.face = choose_item(assets.text, rng)
        self.print_ink = self.sample_ink([BLACK] * 6 + [NAVY], 0.55)
        self.pen_ink = self.sample_ink(PENS, 0.5 if rng.random() < 0.8 else 0.2)

    def sample_ink(self, colours: Sequence[Sequence[float]], min_opacity: float) -> FloatArray:
        colour = np.array(choose_item(colours, self.rng)) + self.rng.normal(0, 0.03, 3)
        colour = (colour * min(self.rng.uniform(min_opacity, 1.15), 1)).clip(0, 1)
        return np.array([*colour, colour @ LUMA], np.float32)

    def print_coverage(
        self, coverage: np.ndarray, x: float, y: float, ink: FloatArray | None = None
    ) -> None:
        _composite_ink(self.paper, coverage, x, y, self.print_ink if ink is None else ink)

    def print_text(
        self, x: float, y: float, size: float, width: float, text_kind: TextKind = "prose"
    ) -> None:
        self.print_coverage(self.face.render_line(text_kind, size, width, self.rng), x, y)

    def draw_signature(
        self,
        x: float,
        y: float,
        diagonal: float,
        coverage: ImageArray | None = None,
        is_labelled: bool = True,
    ) -> tuple[float, float]:
        """Composite a signature centred at (x, y), and return its width and height.

        Its box is added to `signatures` only if `is_labelled`.
        """
        coverage = choose_item(self.assets.signatures, self.rng) if coverage is None else coverage
        coverage = _scale_coverage(coverage, diagonal / np.hypot(*coverage.shape))
        height, width = coverage.shape
        _composite_ink(self.pen, coverage, x - width / 2, y - height / 2, self.pen_ink)
        if is_labelled:
            self.signatures.append((x - width / 2, y - height / 2, x + width / 2, y + height / 2))
        return width, height

    def write_note(
        self, x: float, y: float, height: float, max_width: float, text_kind: TextKind
    ) -> None:
        """Add handwriting on a baseline that starts at (x, y), within `max_width` pixels."""
        end = x + max_width
        while x < end - height:
            coverage = choose_item(self.assets.notes[text_kind], self.rng)
            coverage = _scale_coverage(coverage, height / len(coverage))[:, : int(end - x)]
            _composite_ink(
                self.pen, coverage, x, y - height * self.rng.uniform(0.75, 1.05), self.pen_ink
            )
            x += coverage.shape[1] + 0.6 * height if self.rng.random() < 0.5 else max_width


def _scale_coverage(coverage: np.ndarray, scale: float) -> np.ndarray:
    size = [max(2, round(length * scale)) for length in coverage.shape[::-1]]
    return cv2.resize(
        coverage, size, interpolation=cv2.INTER_AREA if scale < 1 else cv2.INTER_LINEAR
    )


def _composite_ink(
    layer: np.ndarray, coverage: np.ndarray, x: float, y: float, ink: FloatArray
) -> None:
    left, top = round(x), round(y)
    coverage = coverage[max(-top, 0) :, max(-left, 0) :]
    region = layer[max(top, 0) :, max(left, 0) :][: len(coverage), : coverage.shape[1]]
    if region.size:
        coverage = coverage[: len(region), : region.shape[1]]
        transmittance = cv2.transform(coverage, np.c_[-ink, np.full(4, 255)])
        region[:] = cv2.multiply(region, transmittance, scale=1 / 255)
