"""Downloads timm's ImageNet weights and verifies their checksums."""

from pathlib import Path

from safetensors.numpy import load_file

from sigmodels.errors import InkproofError
from sigmodels.files import compute_sha256
from sigmodels.inference.onnx_encoder import TRUNK
from sigmodels.types import FloatArray

WEIGHTS_FILE = "model.safetensors"
RESNET = "resnet18.a1_in1k"
MOBILENET = "mobilenetv2_100.ra_in1k"
DENSENET = "densenet121.tv_in1k"
REVISIONS = {
    RESNET: "491b427b45c94c7fb0e78b5474cc919aff584bbf",
    MOBILENET: "5afa12513b048c79b9147a5d210e9bdc50035481",
    DENSENET: "f0d0f2698a02cb133b09d48396db6e1e46fe9f3b",
}
"""The commit of each model's repository, so that an upload to its main branch changes nothing."""
SHA256 = {
    RESNET: "80c49dee3da4822c009c5a7fe591e9223c5a2cfcf95a4067ca4dfb5a7b89c612",
    MOBILENET: "55ea4fb3a96010b933710ebf44fc965b070d5cd054d3f35e44f2d1320b4a714e",
    DENSENET: "c894c6d9caa317a8ca1942986dee7a16a86c77734a4d691d2abe05389cfef358",
}


def load_encoder_weights() -> dict[str, FloatArray]:
    """Return the first two stages of ResNet-18, with `conv1` summed over its input channels."""
    weights = {}
    for name, array in load_file(fetch_weights_file()).items():
        stage, _, suffix = name.partition(".")
        if stage in TRUNK:
            key = f"trunk.{TRUNK.index(stage)}.{suffix}"
            weights[key] = array.sum(axis=1, keepdims=True) if stage == "conv1" else array
    return weights


def fetch_weights_file(model: str = RESNET) -> Path:
    """Return the cached weights file of `model`. The hub is contacted only on a cache miss."""
    import huggingface_hub

    repository = f"timm/{model}"
    revision = REVISIONS[model]
    path = huggingface_hub.try_to_load_from_cache(repository, WEIGHTS_FILE, revision=revision)
    if not isinstance(path, str):
        try:
            path = huggingface_hub.hf_hub_download(repository, WEIGHTS_FILE, revision=revision)
        except Exception as error:
            raise InkproofError(
                f"The ImageNet weights {repository} could not be downloaded from huggingface.co: "
                f"{error}\nOffline, set HF_HOME to a copy of a cache that has them."
            ) from error
    if compute_sha256(Path(path).read_bytes()) != SHA256[model]:
        blob = Path(path).resolve()  # The hub would only recreate a deleted symlink to it.
        raise InkproofError(f"{blob} is not the expected {model}. Delete it to fetch it again.")
    return Path(path)
