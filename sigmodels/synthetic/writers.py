"""Synthetic writers with natural variation, their forgers, and rendered scans."""

from dataclasses import dataclass, replace
from pathlib import Path

import cv2
import numpy as np
from scipy.ndimage import gaussian_filter1d

from sigmodels.documents.reading import encode_png
from sigmodels.files import write_atomic
from sigmodels.seeds import create_rng
from sigmodels.synthetic.movement import Gesture, Points
from sigmodels.synthetic.scripts import generate_cursive
from sigmodels.types import ImageArray, Label

FORGER_COUNT = 3
LETTER_HEIGHT_PX = 26
MARGIN_PX = 24
_OVERSAMPLING = 3


@dataclass(frozen=True)
class WriterModel:
    """The motor program of one writer's signature."""

    gestures: list[Gesture]
    slant: float
    baseline_angle: float
    tremor: float = 0

    def add_variation(self, sigma: float, rng: np.random.Generator) -> "WriterModel":
        """Return a model with Gaussian noise of scale `sigma` on targets, curvatures and delays."""

        def perturb_gesture(gesture: Gesture) -> Gesture:
            count = len(gesture.curvatures)
            offsets = rng.normal(0, sigma, (count + 1, 2)) @ np.array([1, 1.3j])
            drift = np.cumsum(rng.normal(0, sigma / 2, (count + 1, 2)) @ np.array([1, 0.3j]))
            return Gesture(
                gesture.targets + offsets + drift,
                gesture.curvatures + rng.normal(0, 1.5 * sigma, count),
                gesture.delays * rng.lognormal(0, sigma, count),
            )

        slant = self.slant + rng.normal(0, sigma / 2)
        baseline_angle = self.baseline_angle + rng.normal(0, sigma / 4)
        return WriterModel(
            [perturb_gesture(gesture) for gesture in self.gestures],
            slant,
            baseline_angle,
            self.tremor,
        )

    def simulate_forger(self, rng: np.random.Generator) -> "WriterModel":
        """Return a skilled forger's model: similar targets, longer delays and more tremor."""
        forger = self.add_variation(rng.uniform(0.09, 0.15), rng)
        delay_factor = rng.uniform(1.1, 1.4)
        gestures = [
            replace(gesture, delays=gesture.delays * delay_factor) for gesture in forger.gestures
        ]
        return replace(forger, gestures=gestures, tremor=rng.uniform(0.02, 0.07))

    def sample_trajectories(self, rng: np.random.Generator) -> list[Points]:
        trajectories = []
        for gesture in self.gestures:
            trajectory = gesture.compute_trajectory()
            tremor = gaussian_filter1d(rng.normal(0, self.tremor, (2, len(trajectory))), 2)
            trajectory = trajectory + self.slant * trajectory.imag + tremor[0] + 1j * tremor[1]
            trajectories.append(trajectory * np.exp(1j * self.baseline_angle))
        return trajectories


def render_signature(writer: int, label: Label, number: int, seed: int = 0) -> ImageArray:
    """Render one scan. Pen and paper have the same distribution for both labels.

    Args:
        writer: The writer's number.
        label: Whether the writer or one of their forgers signs.
        number: The sample's number.
        seed: Selects an independent population of writers.

    Returns:
        An (H, W) grey image that depends only on the arguments.
    """
    writer_rng = create_rng(seed, "writer", writer)
    model = WriterModel(
        generate_cursive(writer_rng),
        writer_rng.uniform(-0.05, 0.55),
        writer_rng.uniform(-0.03, 0.16),
    )
    model = model.add_variation(0.08, writer_rng)
    variability = writer_rng.uniform(0.04, 0.07)
    if label == "forged":
        model = model.simulate_forger(create_rng(seed, "forger", writer, number % FORGER_COUNT))
    rng = create_rng(seed, "signature", writer, label, number)
    return _render_scan(model.add_variation(variability, rng).sample_trajectories(rng), rng)


def _render_scan(paths: list[Points], rng: np.random.Generator) -> ImageArray:
    scale = _OVERSAMPLING * LETTER_HEIGHT_PX * rng.uniform(0.9, 1.1)
    lines = [scale * np.stack([path.real, -path.imag], axis=1) for path in paths]
    corner = np.concatenate(lines).min(axis=0) - _OVERSAMPLING * MARGIN_PX
    width, height = np.concatenate(lines).max(axis=0) - corner + _OVERSAMPLING * MARGIN_PX
    ink = np.zeros((int(height), int(width)), dtype=np.uint8)
    pen_width = _OVERSAMPLING * rng.uniform(1.8, 2.8)
    for line in lines:
        velocity = np.gradient(line, axis=0)
        speed = np.hypot(*velocity.T)
        # A pen leaves more ink where it is slow, and where it is pulled downwards.
        ink_flow = np.clip(
            0.95 - 0.1 * speed / speed.mean() + 0.12 * velocity[:, 1] / (speed + 1), 0.5, 1
        )
        points = np.rint(line - corner).astype(int).tolist()
        for start, end, intensity in zip(points, points[1:], ink_flow, strict=False):
            cv2.line(
                ink, start, end, (255 * intensity,), round(pen_width * (0.3 + 0.7 * intensity))
            )
    coverage = (
        cv2.resize(ink, None, None, 1 / _OVERSAMPLING, 1 / _OVERSAMPLING, cv2.INTER_AREA) / 255
    )
    image = rng.uniform(228, 252) * (1 - rng.uniform(0.65, 0.92) * coverage)
    return np.clip(image + rng.normal(0, 1.2, image.shape), 0, 255).astype(np.uint8)


def write_dataset(directory: Path, writers: int, genuine: int, forged: int, seed: int = 0) -> None:
    """Write PNG files in the `WRITER/genuine/`, `WRITER/forged/` layout, with these counts."""
    counts: dict[Label, int] = {"genuine": genuine, "forged": forged}
    for writer in range(1, writers + 1):
        for label, count in counts.items():
            for number in range(1, count + 1):
                scan = encode_png(
                    render_signature(writer, label, number, seed), {"Source": "Inkproof pen model"}
                )
                write_atomic(directory / f"writer-{writer:02}" / label / f"{number:02}.png", scan)
