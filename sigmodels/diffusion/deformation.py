"""Transfers a low-resolution sample to a reference's full-resolution strokes.

The DDPM determines the position and shading of the strokes. The line texture stays real.
"""

import cv2
import numpy as np
from scipy.ndimage import map_coordinates

from sigmodels.diffusion.config import GenerationConfig
from sigmodels.imaging.components import compute_ranks
from sigmodels.imaging.ink import blur_image
from sigmodels.imaging.strokes import FRAME_DEVIATIONS, Deformation
from sigmodels.types import FloatArray, ImageArray

BLURS_PX = 2.5, 1.5, 0.8
ITERATIONS = 8


def estimate_flow(source: ImageArray, target: ImageArray, stiffness_px: float) -> FloatArray:
    """Register `source` to `target` with Thirion's demons algorithm.

    Args:
        source: Shape (H, W).
        target: Shape (H, W).
        stiffness_px: The standard deviation of the Gaussian that regularises the flow.

    Returns:
        The displacement (x, y) of each pixel, shape (H, W, 2).
    """
    grid = np.dstack([*reversed(np.indices(source.shape, dtype=np.float32))])
    flow = np.zeros_like(grid)
    for blur in BLURS_PX:
        fixed, moving = blur_image(source, blur) / 255, blur_image(target, blur) / 255
        for _ in range(ITERATIONS):
            warped = cv2.remap(moving, grid + flow, None, cv2.INTER_LINEAR)
            gradient_y, gradient_x = np.gradient((fixed + warped) / 2)
            residual = fixed - warped
            terms = np.dstack(
                [
                    residual * gradient_x,
                    residual * gradient_y,
                    gradient_x**2 + gradient_y**2 + residual**2 / 4,
                ]
            )
            forces = blur_image(terms, stiffness_px + blur)
            flow += forces[..., :2] / (forces[..., 2:] + 1e-4)
    return flow


def build_deformation(
    anchor: ImageArray, sample: ImageArray, config: GenerationConfig
) -> Deformation:
    """Return the deformation that warps `anchor` to `sample` and blends in its shading."""
    flow, size = estimate_flow(anchor, sample, config.stiffness_px), np.array(anchor.shape[::-1])
    shades = blur_image(cv2.dilate(sample, np.ones((2, 2), np.uint8)), 0.5)

    def interpolate_at(image: FloatArray, points: FloatArray) -> FloatArray:
        return map_coordinates(
            image, ((points + 0.5) * size - 0.5).T[::-1], order=1, mode="nearest"
        )

    def deform_points(points: FloatArray, pressure: FloatArray) -> tuple[FloatArray, FloatArray]:
        warped = (
            points
            + np.column_stack([interpolate_at(flow[..., axis], points) for axis in (0, 1)]) / size
        )
        pressure = compute_ranks(
            pressure + config.shading * (compute_ranks(interpolate_at(shades, warped)) - pressure)
        )
        # Normalise the position and scale again, as preprocessing does for a real signature.
        return (warped - warped.mean(axis=0)) / warped.std(axis=0) / FRAME_DEVIATIONS, pressure

    return deform_points
