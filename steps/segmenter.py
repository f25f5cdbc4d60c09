"""Steps that train the segmenter's two networks and evaluate them on new synthetic pages."""

from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated

from pydantic import ConfigDict
from zenml import step
from zenml.config import CachePolicy

from sigmodels.segmenter.evaluation import DetectionRates, evaluate_on_synthetic_pages
from sigmodels.segmenter.runtime import DETECTOR_FILE, SEPARATOR_FILE, Segmenter
from sigmodels.segmenter.training import (
    SegmenterConfig,
    export_onnx,
    train_detector,
    train_separator,
)
from sigmodels.synthetic.pages.sheet import PageAssets
from sigmodels.synthetic.pages.typefaces import list_installed_fonts
from sigmodels.training.loop import ComputeConfig
from sigmodels.types import FrozenModel
from steps.provenance import compute_code_hash
from steps.tracking import end_pipeline_run, get_pipeline_run, track_step
from steps.training_context import create_training_context

MAX_EVALUATION_PAGES = 200


class Network(FrozenModel):
    model_config = ConfigDict(ser_json_bytes="base64", val_json_bytes="base64")

    onnx: bytes


def compute_cache_key() -> str:
    return compute_code_hash(__name__) + repr(list_installed_fonts())


@step(cache_policy=CachePolicy(cache_func=compute_cache_key))
def train_network(
    name: str, config: SegmenterConfig, compute: ComputeConfig
) -> Annotated[Network, "network"]:
    with track_step(f"Training the {name}", config) as run:
        train = {"detector": train_detector, "separator": train_separator}[name]
        network = train(
            PageAssets.from_seed(config.signatures, config.seed),
            config,
            create_training_context(run, compute),
        )
        run.log_file(f"{name}.onnx", content := export_onnx(network))
        run.log_file(
            "fonts.txt", "\n".join(Path(font.path).name for font in list_installed_fonts())
        )
        return Network(onnx=content)


@step(enable_cache=False)
def measure_segmenter(
    detector: Network, separator: Network, config: SegmenterConfig
) -> Annotated[DetectionRates, "rates"]:
    with track_step("Evaluating on new pages") as run, TemporaryDirectory() as directory:
        Path(directory, DETECTOR_FILE).write_bytes(detector.onnx)
        Path(directory, SEPARATOR_FILE).write_bytes(separator.onnx)
        page_count = min(MAX_EVALUATION_PAGES, config.signatures)
        run.log_metrics(
            rates := evaluate_on_synthetic_pages(
                Segmenter(Path(directory)), page_count, config.seed + 1
            )
        )
    end_pipeline_run(get_pipeline_run())
    return rates
