"""Synthetic training writers, with three scripts, varied pens and forgers of varied skill."""

from dataclasses import dataclass, replace

import cv2
import numpy as np
from pydantic import Field
from scipy.ndimage import gaussian_filter1d

from sigmodels.imaging.ink import blur_image
from sigmodels.imaging.signature_area import STANDARD_RADIUS_PX
from sigmodels.seeds import create_rng
from sigmodels.synthetic.scripts import generate_characters, generate_cursive, generate_scrawl
from sigmodels.synthetic.writers import WriterModel
from sigmodels.types import FrozenModel, ImageArray, Label

SYNTHETIC_DATASET = "invented"
"""The name of their data set."""
SCRIPTS = generate_cursive, generate_scrawl, generate_characters
BITONAL_PROBABILITY = 0.25
MARGIN_PX = 24


class SyntheticWritersConfig(FrozenModel):
    writers: int = Field(240, ge=2)
    """The number of synthetic writers."""
    per_writer: int = Field(4, ge=2)
    """The number of genuine signatures per writer, and of forgeries, each by another forger."""


@dataclass(frozen=True)
class WritingStyle:
    model: WriterModel
    stretch: float
    taper: float
    """How far a line fades as the pen lands and lifts."""
    fading: float
    """How much lighter a fast line is."""
    pressure_direction: complex
    """The direction in which the pen is pressed harder."""

    @classmethod
    def from_model(
        cls, model: WriterModel, stretch: float, line_quality: float, rng: np.random.Generator
    ) -> "WritingStyle":
        pressure_direction = rng.uniform(0.05, 0.2) * np.exp(1j * rng.normal(-np.pi / 2, 0.8))
        taper = rng.uniform(0.2, 0.7)
        fading = rng.uniform(0.05, 0.2)
        return cls(
            model,
            stretch,
            line_quality * taper,
            line_quality * fading,
            line_quality * pressure_direction,
        )

    def simulate_forger(self, variability: float, rng: np.random.Generator) -> "WritingStyle":
        """Sample a forger. More `care` means less speed, more tremor and more even pressure."""
        care = rng.random()
        curvature_factor = rng.lognormal(0, 0.15)
        forger = self.model.add_variation(variability * rng.uniform(0.6, 1.5), rng)
        delay_factor = 1 + 0.35 * care + rng.normal(0, 0.08)
        gestures = [
            replace(
                gesture,
                delays=gesture.delays * delay_factor,
                curvatures=(gesture.curvatures * curvature_factor).clip(-4, 4),
            )
            for gesture in forger.gestures
        ]
        slant = forger.slant + rng.normal(0, 0.08)
        tremor = forger.tremor + 0.05 * care * rng.random()
        forger = replace(forger, gestures=gestures, slant=slant, tremor=tremor)
        return WritingStyle.from_model(
            forger, self.stretch * rng.lognormal(0, 0.1), 1 - 0.7 * care, rng
        )


def generate_writer(number: int, per_writer: int, seed: int) -> list[tuple[Label, ImageArray]]:
    """Render one writer's scans. Pens and scanners have the same distribution for both labels.

    Args:
        number: The writer's number.
        per_writer: The number of scans of each label.
        seed: Selects an independent population of writers.

    Returns:
        Alternating genuine and forged (H, W) grey images, with their labels.
    """
    rng = create_rng(seed, "invented", number)
    gestures = SCRIPTS[number % len(SCRIPTS)](rng)
    model = WriterModel(
        gestures, rng.uniform(-0.2, 0.7), rng.normal(0.06, 0.1), rng.uniform(0, 0.02)
    )
    style = WritingStyle.from_model(model.add_variation(0.15, rng), rng.lognormal(0, 0.2), 1, rng)
    variability = rng.uniform(0.06, 0.14)
    scans = list[tuple[Label, ImageArray]]()
    for _ in range(per_writer):
        scans.append(("genuine", _render_scan(style, variability, rng)))
        forger = style.simulate_forger(variability, rng)
        scans.append(("forged", _render_scan(forger, variability, rng)))
    return scans


def _render_scan(style: WritingStyle, variability: float, rng: np.random.Generator) -> ImageArray:
    model = style.model.add_variation(variability * rng.lognormal(0, 0.25), rng)
    paths = model.sample_trajectories(rng)
    stretch = style.stretch * rng.lognormal(0, 0.06)
    paths = [(stretch * path.real - 1j * path.imag)[::2] for path in paths]
    all_points = np.concatenate(paths)
    scale = STANDARD_RADIUS_PX / all_points.std()
    corner = complex(all_points.real.min(), all_points.imag.min())
    size = (scale * np.ptp([all_points.imag, all_points.real], axis=1) + 2 * MARGIN_PX).astype(int)
    oversampled = np.zeros(2 * size, np.uint8)
    pen_width = rng.uniform(5, 11)
    mean_speed = np.abs(np.diff(all_points)).mean()
    for path in paths:
        velocity = np.gradient(path)
        steps = np.arange(len(path))
        speed = np.abs(velocity) + 1e-6
        pressure = (velocity / speed * style.pressure_direction).real
        ink_flow = 0.85 - style.fading * speed / mean_speed + pressure
        ink_flow *= 1 - style.taper * (np.exp(-steps[::-1] / 10) + 0.5 * np.exp(-steps / 8))
        ink_flow = (ink_flow + gaussian_filter1d(rng.normal(0, 0.15, len(path)), 2)).clip(0.3, 1)
        positions = 2 * (scale * (path - corner) + MARGIN_PX * (1 + 1j))
        points = np.rint(np.column_stack([positions.real, positions.imag])).astype(int).tolist()
        for start, end, intensity in zip(points, points[1:], ink_flow.tolist(), strict=False):
            thickness = round(pen_width * (0.4 + 0.6 * intensity))
            cv2.line(oversampled, start, end, (255 * intensity,), thickness)
    ink = cv2.resize(oversampled, None, None, 0.5, 0.5, cv2.INTER_AREA).astype(np.float32)
    ink_indices = np.flatnonzero(ink > 0)
    paper_grain = rng.normal(0.8, rng.uniform(0.03, 0.2), len(ink_indices))
    ink.ravel()[ink_indices] *= paper_grain
    if rng.random() < BITONAL_PROBABILITY:
        ink = np.float32(255) * (blur_image(ink, 0.7) > rng.uniform(30, 64))
    return (255 - ink.clip(0, 255)).astype(np.uint8)
