"""The starter: the matcher with no trained head, which serves until a model is promoted."""

from contextlib import suppress
from functools import cache
from importlib import resources
from pathlib import Path

import safetensors.numpy

from sigmodels.files import compute_sha256, write_atomic
from sigmodels.inference import imagenet
from sigmodels.inference.bundle import Bundle
from sigmodels.inference.matcher import MatcherRuntime
from sigmodels.inference.matching import AlignedConstants
from sigmodels.inference.measurements import MEASUREMENTS
from sigmodels.inference.model import VerificationModel
from sigmodels.inference.onnx_encoder import OnnxEncoder, build_encoder_graph
from sigmodels.types import FloatArray

STARTER = "starter"
WHITENING = resources.files(__package__) / "starter-whitening.safetensors"
BUNDLE = resources.files(__package__) / "starter.json"
MEASURED = resources.files(__package__) / "starter-measured.json"
"""`benchmarks/fit_starter.py` writes these three files."""
ENCODER_SHA256 = "68a2ad144ed75220b713ddae8c66f1c03045b2145ba7a6b6ddd1820fb0e60876"


@cache
def load_imagenet_encoder() -> OnnxEncoder:
    """Load the encoder. Its conversion to ONNX is slower than a verification, so it is cached."""
    from huggingface_hub.constants import HF_ASSETS_CACHE

    cache_path = Path(HF_ASSETS_CACHE, "inkproof", "imagenet-encoder.onnx")
    with suppress(OSError):
        if compute_sha256(content := cache_path.read_bytes()) == ENCODER_SHA256:
            return OnnxEncoder(content)
    content = build_encoder_graph(imagenet.load_encoder_weights())
    with suppress(OSError):  # A container's file system may be read-only.
        write_atomic(cache_path, content)
    return OnnxEncoder(content)


def load_whitening() -> dict[str, FloatArray]:
    return safetensors.numpy.load(WHITENING.read_bytes())


def load_untrained_matcher() -> MatcherRuntime:
    constants = load_starter_bundle().matching
    assert isinstance(constants, AlignedConstants)
    return MatcherRuntime(load_imagenet_encoder(), load_whitening(), constants)


def load_starter_bundle() -> Bundle:
    return Bundle.model_validate_json(BUNDLE.read_bytes())


def load_starter() -> VerificationModel:
    measured = MEASUREMENTS.validate_json(MEASURED.read_bytes())
    return VerificationModel(STARTER, load_starter_bundle(), load_untrained_matcher(), measured)
