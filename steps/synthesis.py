"""Generates synthetic writers with skilled forgeries."""

from typing import Annotated

from zenml import step
from zenml.config import CachePolicy

from sigmodels.data.manifest import Sample, Samples
from sigmodels.documents.reading import SYNTHETIC_METADATA_KEY, encode_png
from sigmodels.evaluation.audits.synthetic_dataset import (
    SynthesisStatistics,
    build_synthetic_dataset,
)
from sigmodels.imaging.preprocessing import PreprocessingConfig
from sigmodels.reports.plots import render_sample_grid
from sigmodels.synthetic.training_writers import SyntheticWritersConfig
from steps.provenance import compute_code_hash
from steps.storage import get_image_store
from steps.tracking import track_step


def compute_cache_key() -> str:
    """Hash the code that this module's steps depend on."""
    return compute_code_hash(__name__)


@step(name="invent", cache_policy=CachePolicy(cache_func=compute_cache_key))
def synthesize_writers(
    config: SyntheticWritersConfig, preprocessing: PreprocessingConfig, seed: int
) -> tuple[Annotated[Samples, "invented"], Annotated[SynthesisStatistics, "invention"]]:
    """Store the synthetic signatures, and log them to MLflow."""
    with track_step("Synthesizing writers", config) as run, run.log_directory("invented") as output:
        dataset, statistics = build_synthetic_dataset(config, preprocessing, seed, run.progress)
        store = get_image_store()
        samples = []
        for image, writer, is_forged in zip(
            dataset.pixels, dataset.writers, dataset.forged, strict=True
        ):
            key = store.put(255 - image, {SYNTHETIC_METADATA_KEY: "true"})
            sample = Sample(writer=writer, label="forged" if is_forged else "genuine", image=key)
            file_name = f"{writer.replace('/', '-')}-{sample.label}-{key[:12]}.png"
            (output / file_name).write_bytes(store.read_png(key))
            samples.append(sample)
        run.log_metrics(statistics)
        grid = render_sample_grid(dataset.select_genuine(), dataset[dataset.forged])
        run.log_file("sheet.png", encode_png(grid))
        return Samples.from_samples(samples), statistics
