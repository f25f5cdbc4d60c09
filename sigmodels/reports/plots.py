"""Sample grids, DET curves, and the trade-off between false accepts and reviews."""

import io
from collections.abc import Mapping
from itertools import cycle

import numpy as np
from scipy.special import ndtri

from sigmodels.data.dataset import ImageDataset
from sigmodels.evaluation.metrics.error_rates import Performance
from sigmodels.evaluation.metrics.trials import Forgeries
from sigmodels.inference.measurements import MeasuredRates
from sigmodels.types import ImageArray

GRID_WRITER_COUNT = 8
GRID_COLUMN_COUNT = 3
GAP_PX = 12
DET_TICKS_PERCENT = np.array([0.2, 1, 2, 5, 10, 20, 40, 60])
COLOURS = "#1b4f9c", "#c2690f", "#1e8a5a", "#8a3fa0", "#b3261e", "#5a6272"


def render_sample_grid(real: ImageDataset, generated: ImageDataset) -> ImageArray:
    """Return a grey image with one row per writer: real samples left, generated ones right."""
    height, width = real.pixels.shape[1:]
    writers = list(generated.indices_by_writer or real.indices_by_writer)[:GRID_WRITER_COUNT]
    row_pitch = height + GAP_PX
    column_pitch = width + GAP_PX
    middle = GRID_COLUMN_COUNT * column_pitch + GAP_PX
    grid = np.zeros((len(writers) * row_pitch + GAP_PX, 2 * middle), dtype=np.uint8)
    grid[:, middle] = 96
    for left, dataset in ((GAP_PX, real), (middle + GAP_PX, generated)):
        for row, writer in enumerate(writers):
            indices = np.flatnonzero(dataset.writers == writer)[:GRID_COLUMN_COUNT]
            for column, image in enumerate(dataset.pixels[indices]):
                top = GAP_PX + row * row_pitch
                start = left + column * column_pitch
                grid[top : top + height, start : start + width] = image
    return 255 - grid


def plot_det_curves(curves: Mapping[str, Performance], forgeries: Forgeries) -> bytes:
    """Return an SVG of one DET curve per name, on normal-deviate axes."""
    from matplotlib.figure import Figure  # Imported late, because it takes 0.5 s.

    figure = Figure(figsize=(3.6, 3.6), layout="constrained")
    axes = figure.subplots()
    ticks = ndtri(DET_TICKS_PERCENT / 100)
    labels = [f"{tick:g}" for tick in DET_TICKS_PERCENT]
    limits = ticks[0] - 0.1, ticks[-1] + 0.1
    axes.plot(limits, limits, color="#bbb", linewidth=0.6)
    for (name, performance), colour in zip(curves.items(), cycle(COLOURS)):
        deviates = ndtri(np.clip(performance.rates[forgeries].det, 1e-4, 1 - 1e-4))
        axes.plot(*deviates.T, label=name, color=colour, linewidth=1.4)
    count = next(iter(curves.values())).references
    axes.set_title(f"{count} reference{'s' if count > 1 else ''}", fontsize=10)
    axes.set_xticks(ticks, labels)
    axes.set_yticks(ticks, labels)
    axes.set(xlim=limits, ylim=limits, aspect=1)
    axes.set(xlabel=f"{forgeries.capitalize()} forgeries accepted, %", ylabel="Genuine rejected, %")
    axes.grid(color="#eee")
    axes.legend(fontsize=8, loc="upper right")
    buffer = io.BytesIO()
    figure.savefig(buffer, format="svg", metadata={"Date": None})
    return buffer.getvalue()


def plot_trade_off(rates: Mapping[float, MeasuredRates], chosen: float) -> bytes:
    """Return a PNG of the review rate against the false accept rate, for each limit in `rates`."""
    from matplotlib.figure import Figure

    figure = Figure(figsize=(6, 4), layout="constrained")
    axes = figure.subplots()
    points = {
        limit: (measured.false_accept.value, measured.review.value)
        for limit, measured in rates.items()
    }
    axes.plot(*zip(*points.values(), strict=True), "o-", color=COLOURS[0])
    axes.plot(*points[chosen], "o", color=COLOURS[1], markersize=11)
    for limit, point in points.items():
        label = f"limit {limit:g}%, chosen" if limit == chosen else f"limit {limit:g}%"
        axes.annotate(label, point, (8, 6), textcoords="offset points", fontsize=9)
    count = rates[chosen].references
    axes.set_title(
        f"Cross-validated, with {count} reference{'s' if count > 1 else ''}", fontsize=11
    )
    axes.margins(0.18)
    axes.set(xlabel="Skilled forgeries accepted, %", ylabel="Genuine signatures to review, %")
    axes.set(xlim=(0, None), ylim=(0, None))
    axes.grid(color="#eee")
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png", dpi=130)
    return buffer.getvalue()
