"""Action plans for three styles of signature: cursive, scrawl and separate characters."""

from collections.abc import Sequence

import numpy as np

from sigmodels.synthetic.movement import Gesture
from sigmodels.types import FloatArray


def generate_scrawl(rng: np.random.Generator) -> list[Gesture]:
    """Plan runs of loops and zigzags after a large initial, with strokes under or over them."""
    lines = []
    cursor = 0.0
    delay = rng.uniform(0.45, 0.7)
    for _ in range(rng.integers(1, 4)):
        count = int(rng.integers(3, 6))
        size = rng.uniform(2, 4.5)
        mean_curvature = rng.normal(0.5, 1)
        heights = np.arange(count) % 2 + rng.normal(-0.2, 0.25, count)
        targets = list(cursor + size * (rng.uniform(0, 0.8, count) + 1j * heights))
        curvatures = _sample_curvatures(count - 1, rng)
        cursor += 0.6 * size
        for _ in range(rng.integers(0, 6)):
            cursor += rng.uniform(0.5, 1.2)
            targets += [
                cursor + 1j * rng.choice([0.6, 1, 1, 2.8, -1.8]),
                cursor + rng.normal(0, 0.3),
            ]
            curvatures = np.append(curvatures, rng.normal(mean_curvature, 0.7, 2).clip(-3, 3))
        lines.append(_build_gesture(targets, curvatures, delay))
        cursor += rng.uniform(0, 1.5)
    for _ in range(rng.integers(0, 3)):
        count = int(rng.integers(2, 4))
        ends = cursor * (np.arange(count) % 2 + rng.normal(0, 0.2, count))
        heights = rng.normal(rng.choice([-1, 1.5]), 0.7, count)
        lines.append(
            _build_gesture(list(ends + 1j * heights), rng.normal(0, 0.7, count - 1), delay)
        )
    return lines


def generate_characters(rng: np.random.Generator) -> list[Gesture]:
    """Plan separate random characters, which may hang from a headline as in Bengali."""
    lines = []
    cursor = 0.0
    delay = rng.uniform(0.55, 0.85)
    has_headline = rng.random() < 0.6
    for _ in range(rng.integers(5, 11)):
        width = rng.uniform(1, 1.7)
        count = int(rng.integers(3, 6))
        heights = rng.permutation(np.linspace(0, 1.8, count))
        targets = list(cursor + width * rng.random(count) + 1j * heights)
        lines.append(_build_gesture(targets, _sample_curvatures(count - 1, rng), delay))
        if has_headline and rng.random() < 0.7:
            corners = [cursor + 1.8j, cursor + width + 1.8j, cursor + width]
            lines.append(_build_gesture(corners, rng.normal(0, 0.25, 2), delay))
        if rng.random() < 0.25:
            hook = [cursor, cursor + 2.4j, cursor + width + 2.1j]
            lines.append(_build_gesture(hook, np.array([0, -rng.uniform(1.5, 3.5)]), delay))
        cursor += width + (1.2 if rng.random() < 0.15 else 0.2)
    return lines


def _sample_curvatures(count: int, rng: np.random.Generator) -> FloatArray:
    return rng.normal(0, 1.7, count).clip(-3.5, 3.5)


def _build_gesture(targets: Sequence[complex], curvatures: FloatArray, delay: float) -> Gesture:
    return Gesture(np.array(targets), curvatures, np.full(len(curvatures), delay))


Stroke = tuple[float, float, float]
"""The target's x and y, and the curvature of the arc to it."""

# fmt: off
LETTERS: dict[str, list[Stroke]] = {
    "a": [(0.9, 1, -0.8), (0.2, 0, 2.4), (0.9, 1, 1.2), (1.0, 0, 0.6)],
    "d": [(0.9, 1, -0.8), (0.2, 0, 2.4), (1.1, 2.5, 0.9), (1.0, 0, 0.5)],
    "e": [(0.75, 1.1, 1.6), (0.5, 0, 2.4)],
    "g": [(0.9, 1, -0.8), (0.2, 0, 2.4), (0.9, 1, 1.2), (0.4, -1.8, -0.7), (0.9, 0, -1.5)],
    "h": [(0.8, 2.6, 1.1), (0.3, -0.1, 0.7), (1.0, 1.1, -0.9), (1.2, 0, 0.3)],
    "i": [(0.5, 1.1, 0.9), (0.6, 0, 0.7)],
    "l": [(0.8, 2.7, 1.2), (0.6, 0, 1.2)],
    "m": [(0.5, 1.1, -0.4), (0.5, 0, -0.4), (1.1, 1.1, -0.7), (1.1, 0, -0.4), (1.7, 1, -0.7),
          (1.8, 0, 0.3)],
    "n": [(0.5, 1.1, -0.4), (0.5, 0, -0.4), (1.2, 1.1, -0.7), (1.3, 0, 0.3)],
    "o": [(0.8, 1, -0.8), (0.5, -0.1, 2.7), (0.7, 1, 2.7), (1.2, 0.7, 1.2)],
    "r": [(0.5, 1.2, 0.7), (1.0, 0.9, 0.8), (1.0, 0, 0.9)],
    "s": [(0.7, 1.2, 0.6), (0.3, 0, -2.2), (1.0, 0.1, 0.4)],
    "u": [(0.4, 1.1, 0.7), (0.6, 0, 1.0), (1.1, 1.1, 0.9), (1.3, 0, 0.8)],
    "y": [(0.4, 1.1, 0.5), (0.6, 0, 1.0), (1.1, 1.1, 0.9), (0.5, -1.9, -0.7), (1.1, 0, -1.5)],
}
CAPITALS: dict[str, list[Stroke]] = {
    "A": [(0, -0.2, 0), (1.6, 3.3, 0.5), (1.9, -0.2, 0.2), (0.3, 1.3, 1.2), (2.3, 0.8, -0.3)],
    "B": [(0.8, 2.8, 0), (0.4, -0.2, 0), (1.4, 3.2, -0.9), (0.9, 1.5, -2.8), (0.8, -0.1, -3.6),
          (2.1, 0.2, 0.3)],
    "C": [(0.6, 1.9, 0), (1.9, 3.2, 1.8), (0.8, -0.2, 2.5), (1.8, 0.3, 0.8)],
    "D": [(1.0, 2.7, 0), (0.3, -0.2, -0.4), (1.2, 3.2, 3.3), (-0.4, 1.8, 1.4)],
    "E": [(1.8, 2.9, 0), (1.1, 1.6, 3.6), (0.7, -0.2, 3.0), (1.9, 0.3, 0.8)],
    "J": [(1.1, 0.2, 0), (1.3, 3.2, -1.9), (0.4, -1.8, -0.7), (1.6, 0.4, -1.7)],
    "K": [(0.9, 3.1, 0), (0.3, -0.2, -0.2), (2.2, 3.1, 0.2), (0.6, 1.3, -0.4), (2.0, -0.1, 0.3)],
    "L": [(0, 1.7, 0), (1.7, 3.3, 1.9), (0, -0.2, -0.3), (0.2, 0.5, -2.5), (2.0, -0.1, 0.5)],
    "M": [(0, -0.1, 0), (0.9, 3.2, 0.5), (1.2, 0.3, 0.2), (2.2, 3.0, -0.3), (2.4, -0.1, 0.5)],
    "R": [(0.8, 2.8, 0), (0.3, -0.2, 0), (1.4, 3.2, -0.9), (0.6, 1.4, -3.0), (2.0, -0.1, 0.3)],
    "S": [(2.0, 2.6, 0), (0.9, 1.9, 3.6), (1.2, -0.1, -2.0), (-0.3, 0.6, -1.5), (1.9, 0.5, -0.4)],
    "W": [(0, 3.0, 0), (0.5, -0.2, 0.5), (1.3, 2.0, 0.4), (1.7, -0.2, 0.5), (2.5, 3.1, 0.8)],
}
# fmt: on
VOWELS = "aeiou"
CONSONANTS = "dghllmnnrsy"


def generate_cursive(rng: np.random.Generator) -> list[Gesture]:
    """Plan one or two random words in one writer's proportions, often with a flourish."""
    spacing = rng.uniform(0.9, 1.35)
    capital_size = rng.uniform(1, 1.45)
    delay = rng.uniform(0.5, 0.75)
    lines: list[list[Stroke]] = []
    cursor = 0.0
    lengths = [rng.integers(5, 8)] if rng.random() < 0.35 else rng.integers([0, 3], [4, 7]).tolist()
    for length in lengths:
        capital = CAPITALS[rng.choice(list(CAPITALS))]
        lines.append(
            [
                (cursor + x * capital_size, y * capital_size, curvature)
                for x, y, curvature in capital
            ]
        )
        cursor += capital_size * max(x for x, _, _ in capital)
        if length and capital[-1][1] > 1:  # The capital ends above the x-height: pen up.
            lines.append([(cursor + 0.2, 0.2, 0)])
        for index in range(length):
            letter = LETTERS[rng.choice(list(CONSONANTS if index % 2 else VOWELS))]
            letter_height = 1 - 0.04 * index  # Letters shrink towards the end of a word.
            lines[-1] += [
                (cursor + x * spacing, y * letter_height, curvature) for x, y, curvature in letter
            ]
            cursor += spacing * (max(x for x, _, _ in letter) + 0.1)
        if length:
            lines[-1].append((cursor + rng.uniform(0.3, 1.2), rng.uniform(0.3, 0.9), 0.9))
        cursor += 1.2
    flourish = rng.random()
    if flourish < 0.35:
        lines[-1].append((rng.uniform(0, 0.4) * cursor, -1.3, rng.uniform(0.1, 0.5)))
        lines[-1].append((rng.uniform(0.7, 1) * cursor, -1.1, rng.uniform(-0.3, 0.1)))
    elif flourish < 0.65:
        lines.append([(0.1 * cursor, -1.2, 0), (rng.uniform(0.7, 1) * cursor, -0.7, -0.25)])
    return [_build_gesture_from_strokes(line, delay) for line in lines]


def _build_gesture_from_strokes(line: list[Stroke], delay: float) -> Gesture:
    x, y, curvatures = np.array(line).T
    return Gesture(x + 1j * y, curvatures[1:], np.full(len(line) - 1, delay))
