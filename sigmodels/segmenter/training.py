"""Training the two networks on pages that are generated on the fly, and exporting them."""

import io
import warnings
from collections.abc import Callable

import torch
from pydantic import Field
from torch import Tensor, nn

from sigmodels.seeds import create_rng, derive_seed
from sigmodels.segmenter import examples
from sigmodels.segmenter.losses import compute_detector_losses, compute_separator_losses
from sigmodels.segmenter.networks import Detector, Separator
from sigmodels.synthetic.pages.sampling import Rng
from sigmodels.synthetic.pages.sheet import PageAssets
from sigmodels.training.loop import TrainingContext, run_training_loop
from sigmodels.training.muon import Muon
from sigmodels.training.tensors import move_to_device
from sigmodels.types import FrozenModel

PAGES_PER_STEP = 4
THUMBNAILS_PER_STEP = 6
TILES_PER_STEP = 6
MUON_LEARNING_RATE = 8e-3
ADAM_LEARNING_RATE = 4e-3


class SegmenterConfig(FrozenModel):
    signatures: int = Field(10_000, ge=8)
    """The number of synthetic signatures from which the pages are composed."""
    detector_steps: int = Field(18_000, ge=1)
    """The detector's training steps."""
    separator_steps: int = Field(28_000, ge=1)
    """The separator's training steps."""
    seed: int = 0
    """The seed of every page and of the initial weights."""


def train_detector(
    assets: PageAssets, config: SegmenterConfig, context: TrainingContext
) -> nn.Module:
    def compute_terms(network: nn.Module, rng: Rng) -> dict[str, Tensor]:
        pages = [examples.generate_page(assets, rng) for _ in range(PAGES_PER_STEP)]
        batches = [[page] for page in (*pages, examples.to_thumbnail(pages[0]))]
        batches.append(examples.generate_thumbnails(THUMBNAILS_PER_STEP, assets, rng))
        terms = [compute_detector_losses(network, batch) for batch in batches]
        count = sum(map(len, batches))
        return {name: torch.stack([row[name] for row in terms]).sum() / count for name in terms[0]}

    return _train_network(Detector, compute_terms, config.detector_steps, config.seed, context)


def train_separator(
    assets: PageAssets, config: SegmenterConfig, context: TrainingContext
) -> nn.Module:
    def compute_terms(network: nn.Module, rng: Rng) -> dict[str, Tensor]:
        tiles = [examples.generate_tile(assets, rng) for _ in range(TILES_PER_STEP)]
        return compute_separator_losses(network, tiles)

    return _train_network(Separator, compute_terms, config.separator_steps, config.seed, context)


def _train_network(
    network_class: type[nn.Module],
    compute_terms: Callable[[nn.Module, Rng], dict[str, Tensor]],
    steps: int,
    seed: int,
    context: TrainingContext,
) -> nn.Module:
    torch.manual_seed(derive_seed(seed, network_class.__name__))
    move_to_device(network := network_class(), context.device)
    parameters = dict(network.named_parameters())
    hidden_names = [name for name in parameters if name.endswith("weight") and name.count(".") > 1]
    optimisers = (
        Muon([parameters.pop(name) for name in hidden_names], MUON_LEARNING_RATE),
        torch.optim.Adam(parameters.values(), ADAM_LEARNING_RATE, (0.9, 0.99)),
    )

    def compute_losses(step: int) -> dict[str, Tensor]:
        terms = compute_terms(network, create_rng(seed, network_class.__name__, step))
        return {"loss": torch.stack(list(terms.values())).sum(), **terms}

    run_training_loop(
        network,
        optimisers,
        compute_losses,
        steps=steps,
        decay_fraction=0.7,
        seed=seed,
        context=context,
    )
    return network.cpu().eval()


def export_onnx(network: nn.Module) -> bytes:
    """Export with float16 weights, which halves the file size. Inference is in float32."""
    import onnx

    buffer = io.BytesIO()
    axes = {"contrast": {2: "height", 3: "width"}}
    with warnings.catch_warnings(action="ignore"):  # The newer exporter needs another package.
        example = (torch.zeros(1, 3, 64, 96),)
        torch.onnx.export(
            network,
            example,
            buffer,  # type: ignore[arg-type]
            input_names=["contrast"],
            dynamic_axes=axes,
            opset_version=17,
            dynamo=False,
        )
    model = onnx.load_from_string(buffer.getvalue())
    for weights in model.graph.initializer:
        name = weights.name
        values = onnx.numpy_helper.to_array(weights).astype("float16")
        weights.CopyFrom(onnx.numpy_helper.from_array(values, f"{name}.half"))
        cast = onnx.helper.make_node("Cast", [weights.name], [name], to=onnx.TensorProto.FLOAT)
        model.graph.node.insert(0, cast)
    return model.SerializeToString()
