"""Drops the generated samples that are blank or copies of training images."""

from itertools import compress
from typing import Annotated

from zenml import step
from zenml.config import CachePolicy

from sigmodels.data.manifest import Samples
from sigmodels.documents.reading import encode_png
from sigmodels.evaluation.audits import screening
from sigmodels.evaluation.audits.screening import ScreeningResult
from sigmodels.imaging.preprocessing import PreprocessingConfig
from sigmodels.inference.starter import load_untrained_matcher
from sigmodels.reports.plots import render_sample_grid
from steps.provenance import compute_code_hash
from steps.storage import get_image_store
from steps.tracking import track_step


def compute_cache_key() -> str:
    """Hash the code that this module's steps depend on."""
    return compute_code_hash(__name__)


@step(name="screen", cache_policy=CachePolicy(cache_func=compute_cache_key))
def screen_samples(
    samples: Samples,
    train: Samples,
    generator_train: Samples,
    preprocessing: PreprocessingConfig,
    generator_preprocessing: PreprocessingConfig | None,
) -> tuple[Annotated[Samples, "generated"], Annotated[ScreeningResult, "screening"]]:
    """Screen the generator's samples, and log the retained ones to MLflow.

    Args:
        samples: The generator's samples, in the verifier's format.
        train: The training split, in the verifier's format.
        generator_train: The training split, in the generator's format.
        preprocessing: The verifier's format.
        generator_preprocessing: The generator's format, if the samples were rendered from it and
            not from deformed strokes.
    """
    with track_step("Screening the samples") as run:
        store = get_image_store()
        genuine = samples.select_genuine()
        generated = store.load_dataset(genuine)
        real = store.load_dataset(train.select_genuine())
        memorized = None
        if generator_preprocessing:
            originals = store.load_dataset(generator_train.select_genuine()).pixels
            memorized = preprocessing.rerender_images(originals, generator_preprocessing)
        genuine_mask, result = screening.screen_samples(generated, real, memorized)
        forged = Samples.from_samples(item for item in samples.samples if item.label == "forged")
        forged_mask = screening.screen_forgeries(
            store.load_dataset(forged), store.load_dataset(train)
        )
        probe_eer = screening.run_rendering_probe(generated, real, load_untrained_matcher())
        counts = {"forgeries": len(forged_mask), "forgeries_dropped": int((~forged_mask).sum())}
        result = result.model_copy(update={"probe_eer_percent": probe_eer, **counts})
        retained = Samples.from_samples(
            [*compress(genuine.samples, genuine_mask), *compress(forged.samples, forged_mask)]
        )
        run.log_metrics({**dict(result), "copies_percent": result.copies_percent})
        run.log_file("sheet.png", encode_png(render_sample_grid(real, generated[genuine_mask])))
        with run.log_directory("generated") as directory:
            for sample in retained.samples:
                file_name = f"{sample.writer}-{sample.label}-{sample.image[:12]}.png"
                (directory / file_name).write_bytes(store.read_png(sample.image))
        return retained, result
