"""Loads a bundle. Stored MLflow models import `load_model` from this module."""

from pathlib import Path

from safetensors.numpy import load_file

from sigmodels.errors import InkproofError
from sigmodels.files import WEIGHTS_FILE
from sigmodels.inference.bundle import Bundle
from sigmodels.inference.matcher import MatcherRuntime
from sigmodels.inference.matching import TwoViewConstants
from sigmodels.inference.measurements import MEASURED_FILE, MEASUREMENTS
from sigmodels.inference.model import VerificationModel
from sigmodels.inference.onnx_encoder import ENCODER_FILE, OnnxEncoder
from sigmodels.inference.scorer import Scorer
from sigmodels.inference.two_view_matching import TwoViewRuntime
from sigmodels.inference.verifier_spec import VerifierSpec


def load_model(directory: Path, name: str | None = None) -> VerificationModel:
    """Load a bundle of any format and verifier kind. A matcher does not import PyTorch.

    Args:
        directory: The bundle's directory.
        name: The model's name in results. The default is `directory`.

    Raises:
        InkproofError: The bundle is damaged, or its verifier needs PyTorch and that is missing.
    """
    bundle = Bundle.read(directory)
    rates_path = directory / MEASURED_FILE
    rates = MEASUREMENTS.validate_json(rates_path.read_bytes()) if rates_path.exists() else ()
    return VerificationModel(name or str(directory), bundle, _load_scorer(directory, bundle), rates)


def _load_scorer(directory: Path, bundle: Bundle) -> Scorer:
    spec = VerifierSpec.read(directory)
    constants = bundle.matching
    if spec.kind == "matcher" and bundle.format_version == 1:
        constants = TwoViewConstants(cells=spec.config["cells"], stiffness=spec.config["stiffness"])
    if constants is None:
        try:
            from sigmodels.verifiers.registry import load_verifier
        except ImportError as error:
            raise InkproofError(f"A {spec.kind} needs PyTorch: {error}.") from None
        return load_verifier(directory).export()
    if ENCODER_FILE not in bundle.checksums:
        raise InkproofError(f"The model bundle {directory} is damaged: it has no {ENCODER_FILE}.")
    encoder = OnnxEncoder((directory / ENCODER_FILE).read_bytes())
    if isinstance(constants, TwoViewConstants):
        return TwoViewRuntime(encoder, constants)
    return MatcherRuntime(encoder, load_file(directory / WEIGHTS_FILE), constants)
