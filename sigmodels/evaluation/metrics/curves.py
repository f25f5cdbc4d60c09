"""Error curves of score arrays. A higher score means more likely genuine."""

import numpy as np

from sigmodels.types import FloatArray


def compute_error_curves(
    genuine_counts: FloatArray, forged_counts: FloatArray
) -> tuple[FloatArray, FloatArray]:
    """Return the false-accept and false-reject rates (..., B + 1) of histograms (..., B)."""
    return 1 - _compute_cdf(forged_counts), _compute_cdf(genuine_counts)


def find_crossing(false_accept: FloatArray, false_reject: FloatArray) -> FloatArray:
    """Return the rate at which two curves (..., B) cross, by linear interpolation."""
    gap = false_accept - false_reject
    index = np.argmax(gap <= 0, axis=-1)[..., None]
    gap_before, gap_after = (np.take_along_axis(gap, i, -1) for i in (index - 1, index))
    before, after = (np.take_along_axis(false_reject, i, -1) for i in (index - 1, index))
    return (before + (after - before) * gap_before / (gap_before - gap_after))[..., 0]


def compute_det_curve(genuine: FloatArray, forged: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Return the false-accept and false-reject rates at every threshold."""
    levels, indices = np.unique(np.concatenate([genuine, forged]), return_inverse=True)
    genuine_counts, forged_counts = (
        np.bincount(part, minlength=len(levels)).astype(float)
        for part in np.split(indices, [len(genuine)])
    )
    return compute_error_curves(genuine_counts, forged_counts)


def compute_eer(genuine: FloatArray, forged: FloatArray) -> float:
    """Return the equal error rate, as a fraction."""
    return float(find_crossing(*compute_det_curve(genuine, forged)))


def compute_log_loss_bits(log10_ratios: FloatArray) -> FloatArray:
    """Return the log loss of each ratio of a genuine trial. Negate the ratios of forgeries."""
    return np.logaddexp(0, -np.log(10) * log10_ratios) / np.log(2)


def _compute_cdf(counts: FloatArray) -> FloatArray:
    cumulative = np.cumsum(np.insert(counts, 0, 0, axis=-1), axis=-1)
    return cumulative / cumulative[..., -1:]
