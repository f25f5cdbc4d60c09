"""Plot the manual's diagrams and charts: `python -m docs.pictures.plot`. It needs the real data."""

from collections.abc import Mapping
from itertools import cycle
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from scipy.stats import norm

from benchmarks.accuracy import run_unseen_trials
from benchmarks.corpus import DATASET_TITLES
from sigmodels.diffusion.config import DiffusionConfig
from sigmodels.evaluation.metrics.curves import compute_det_curve
from sigmodels.evaluation.metrics.trials import Scores
from sigmodels.imaging.preprocessing import OUTLINE_PREPROCESSING, PreprocessingConfig
from sigmodels.imaging.signature_area import crop_and_trace
from sigmodels.inference.decision_rule import Thresholds
from sigmodels.inference.starter import load_starter
from sigmodels.synthetic.writers import render_signature
from sigmodels.types import FloatArray

OUTPUT_DIRECTORY = Path(__file__).parent
BLUE, ORANGE, GREEN = "#0072b2", "#d55e00", "#009e73"
HISTOGRAM_REFERENCE_COUNT = 5
PIPELINE_ROWS = {
    "Data": ["Ingest", "Validate", "Audit for\nshortcuts", "Split by\nwriter", "Preprocess"],
    "Generation": [
        "Pretrain\nclassifier",
        "Train\nDDPM",
        "Generate",
        "Screen",
        "Synthesise\nwriters",
    ],
    "Training": [
        "Extract\nfeatures",
        "Train variants\n× folds",
        "Calibrate\nand select",
        "Fit the copy\ndetector",
    ],
    "Release": ["Evaluate", "Register", "Promote", "Report"],
}


def plot_pipeline() -> Figure:
    figure = Figure((9, 3.9), layout="constrained")
    axes = figure.subplots()
    axes.set(xlim=(-1.3, 4.5), ylim=(len(PIPELINE_ROWS) - 0.6, -0.4))
    axes.set_axis_off()
    box = {"boxstyle": "round,pad=0.5", "facecolor": "#e8f1f8", "edgecolor": BLUE}
    for y, (stage, steps) in enumerate(PIPELINE_ROWS.items()):
        axes.text(-1.3, y, stage, va="center", weight="bold")
        if y:
            previous_end = len(list(PIPELINE_ROWS.values())[y - 1]) - 1
            axes.plot(
                [previous_end, previous_end, 0, 0], [y - 1, y - 0.5, y - 0.5, y], color="grey"
            )
        axes.plot([0, len(steps) - 1], [y, y], color="grey")
        for x, step in enumerate(steps):
            axes.text(x, y, step, ha="center", va="center", bbox=box)
            if x:
                axes.plot(x - 0.5, y, ">", color="grey")
    return figure


def plot_preprocessing() -> Figure:
    scan = render_signature(2, "genuine", 1)
    _, strokes, located = crop_and_trace(scan)
    stages = {
        "Scan": 255 - scan,
        "Background removed and rescaled": 255 * located.ink.darkness.clip(0),
        "Binarised, without dust": 255 * located.ink.mask,
        "Outline: the matcher's input": OUTLINE_PREPROCESSING.render_strokes(strokes),
        "Stroke image": PreprocessingConfig().render_strokes(strokes),
        "The generator's input": DiffusionConfig().canvas.render_strokes(strokes),
    }
    figure = Figure((10, 3.8), layout="constrained")
    for axes, (title, image) in zip(figure.subplots(2, 3).flat, stages.items(), strict=True):
        axes.imshow(image, cmap="gray_r", vmin=0, vmax=255)
        axes.set(title=title, xticks=[], yticks=[])
    return figure


def select_ratios(trials: Scores, kind: str, reference_count: int) -> FloatArray:
    mask = (trials["kind"] == kind) & (trials["references"] == reference_count)
    return trials["score"][mask].to_numpy()


def plot_det_curves(trials_by_title: Mapping[str, Scores]) -> Figure:
    figure = Figure((5.6, 5.2), layout="constrained")
    axes = figure.subplots()
    for (title, trials), colour in zip(trials_by_title.items(), cycle([BLUE, ORANGE, GREEN])):
        for count, style in (1, "--"), (5, "-"):
            ratios = (select_ratios(trials, kind, count) for kind in ("genuine", "skilled"))
            rates = np.clip(compute_det_curve(*ratios), 1e-4, 1 - 1e-4)
            axes.plot(*norm.ppf(rates), style, color=colour, label=f"{title}, N = {count}")
    percentages = np.array([0.2, 0.5, 1, 2, 5, 10, 20, 40, 60])
    ticks = norm.ppf(percentages / 100)
    labels = [f"{percentage:g}" for percentage in percentages]
    axes.set(xticks=ticks, xticklabels=labels, xlim=ticks[[0, -1]], xlabel="Skilled accepted, %")
    axes.set(yticks=ticks, yticklabels=labels, ylim=ticks[[0, -1]], ylabel="Genuine refused, %")
    axes.grid(color="0.9")
    axes.legend(loc="upper right")
    return figure


def plot_histograms(trials_by_title: Mapping[str, Scores], thresholds: Thresholds) -> Figure:
    figure = Figure((10, 3), layout="constrained")
    subplots = figure.subplots(1, len(trials_by_title), sharey=True)
    bins = np.arange(-10, 10, 0.25).tolist()
    for axes, (title, trials) in zip(subplots, trials_by_title.items(), strict=True):
        for kind, colour in ("skilled", ORANGE), ("genuine", BLUE):
            ratios = select_ratios(trials, kind, HISTOGRAM_REFERENCE_COUNT)
            axes.hist(ratios, bins, density=True, alpha=0.6, color=colour, label=kind.capitalize())
        axes.axvline(thresholds.reject, color="black", linestyle=":", label="Reject threshold")
        axes.axvline(thresholds.accept, color="black", linestyle="--", label="Accept threshold")
        axes.set(title=title, xlabel="log10 likelihood ratio", yticks=[])
    figure.legend(*subplots[0].get_legend_handles_labels(), loc="outside lower center", ncols=4)
    return figure


def main() -> None:
    starter = load_starter()
    trials = {
        title: run_unseen_trials([starter], name)[0] for name, title in DATASET_TITLES.items()
    }
    thresholds = starter.bundle.rule.get_thresholds(HISTOGRAM_REFERENCE_COUNT)
    figures = {
        "pipeline": plot_pipeline(),
        "preprocessing": plot_preprocessing(),
        "det": plot_det_curves(trials),
        "histograms": plot_histograms(trials, thresholds),
    }
    for name, figure in figures.items():
        figure.savefig(OUTPUT_DIRECTORY / f"{name}.png", dpi=110)


if __name__ == "__main__":
    main()
