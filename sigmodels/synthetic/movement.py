"""Plamondon's sigma-lognormal model: handwriting as overlapping arcs of lognormal speed."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtr

from sigmodels.types import FloatArray

Points = NDArray[np.complexfloating]
"""Positions as x + iy, with y upwards, in units of the x-height."""

LOG_RESPONSE_TIME = 0.3
"""The model's σ. Its μ is 0: time is counted in median stroke durations."""
SAMPLES_PER_STROKE = 24


@dataclass(frozen=True)
class Gesture:
    """The action plan of one pen-down trajectory."""

    targets: Points
    curvatures: FloatArray
    """The anticlockwise angle that the arc to each later target subtends."""
    delays: FloatArray
    """The time from each stroke's start to the next one's. A short delay rounds the corner."""

    def compute_trajectory(self) -> Points:
        """Return the pen's positions at equal time intervals."""
        onsets = np.cumsum(self.delays) - self.delays
        times = np.linspace(0.4, onsets[-1] + 1.9, SAMPLES_PER_STROKE * (len(onsets) + 1))
        elapsed = np.maximum(times[:, None] - onsets, 1e-6)
        progress = ndtr(np.log(elapsed) / LOG_RESPONSE_TIME)
        # The chord of the completed part of each arc, as a multiple of the whole chord.
        half_angles = self.curvatures / 2
        chords = progress * np.sinc(progress * half_angles / np.pi) / np.sinc(half_angles / np.pi)
        displacements = np.diff(self.targets) * chords * np.exp(1j * half_angles * (progress - 1))
        return self.targets[0] + displacements.sum(axis=1)
