"""Fit the starter's copy detector: `python -m benchmarks.fit_copy_detector`."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd
from safetensors.numpy import save_file

from sigmodels.documents.sample import SignatureSample
from sigmodels.evaluation.copy_trials import CopyTrials, build_writer_trials, compute_copy_rates
from sigmodels.imaging.components import compute_ranks
from sigmodels.imaging.preprocessing import PreprocessingConfig
from sigmodels.imaging.strokes import Strokes
from sigmodels.inference.copies.detector import STARTER_DETECTOR_PATH
from sigmodels.inference.copies.fitting import (
    SYNTHETIC_TRIALS_PATH,
    fit_detector,
    group_features_by_kind,
)
from sigmodels.parallel import map_threaded
from sigmodels.seeds import create_rng
from sigmodels.synthetic.training_writers import generate_writer
from sigmodels.synthetic.writers import render_signature
from sigmodels.types import FloatArray, ImageArray

WRITERS, GENUINE, SEED = 120, 20, 17


def warp_references(references: Sequence[Strokes], count: int) -> list[ImageArray]:
    """Simulate imitations with smooth random warps, since the starter has no generator."""
    rng = create_rng(SEED, len(references[0].points))

    def warp_points(points: FloatArray, pressure: FloatArray) -> tuple[FloatArray, FloatArray]:
        waves = np.sin(points @ (rng.normal(0, 1, (2, 12)) * [[11], [6]]) + rng.uniform(0, 7, 12))
        shifts = waves @ rng.normal(0, rng.uniform(0.003, 0.008), (12, 3))
        return points + shifts[:, :2] * [1, 2], compute_ranks(pressure + 5 * shifts[:, 2])

    def render_warped(strokes: Strokes) -> ImageArray:
        width, height = (
            16 * max(1, round(28 * length / strokes.extent.max())) for length in strokes.extent
        )
        return 255 - PreprocessingConfig(
            kind="outline", height=height, width=width, pen_px=2.5
        ).render_strokes(strokes, warp_points)

    return [render_warped(strokes.with_scan_orientation()) for strokes in references[:count]]


def build_trials(writer: int) -> CopyTrials:
    """Half of the writers have low variability, and half have a realistic one."""
    if writer % 2:
        scans = [
            scan for label, scan in generate_writer(writer, GENUINE, SEED) if label == "genuine"
        ]
    else:
        scans = [render_signature(writer, "genuine", number, SEED) for number in range(GENUINE)]
    return build_writer_trials(
        str(writer), [SignatureSample.from_crop("", scan) for scan in scans], warp_references
    )


def main() -> None:
    table = pd.concat(map_threaded(build_trials, range(WRITERS), WRITERS), ignore_index=True)
    features = {
        kind: np.ascontiguousarray(array, np.float16)
        for kind, array in group_features_by_kind(table).items()
    }
    save_file(features, str(SYNTHETIC_TRIALS_PATH))
    Path(str(STARTER_DETECTOR_PATH)).write_text(
        (detector := fit_detector()).model_dump_json() + "\n"
    )
    print(compute_copy_rates(table, detector))


if __name__ == "__main__":
    main()
