"""Reproducing three papers, under their own protocols and under corrected ones."""

from collections.abc import Iterable, Sequence
from functools import partial
from pathlib import Path
from typing import Literal

from inkproof.api.child_process import run_in_child_process
from inkproof.api.client import Client
from inkproof.api.inputs import PathLike, to_source_uris
from pipelines.settings import read_settings
from pipelines.stacks.lookup import open_stack
from sigmodels.errors import BadInputError
from sigmodels.inference import imagenet
from sigmodels.papers.results import Results

Paper = Literal["diffusion", "siamese", "federated"]
Preset = Literal["cpu", "paper"]


class ReproductionResult(Results):
    """The measured and published metrics of each system. `to_tables` formats them."""

    note: str
    """The caption of the tables."""
    run: str
    """The run's name in MLflow."""


def reproduce_diffusion(
    client: Client,
    data: PathLike | Iterable[PathLike],
    *,
    preset: Preset | None = None,
    config: PathLike | None = None,
    settings: Sequence[str] = (),
) -> ReproductionResult:
    """Reproduce Hong, Chang and Cha: a DDPM's samples as training data.

    Args:
        data: CEDAR, or a data set like it.
        preset: The generator's size. The default is `paper` on a CUDA device, else `cpu`.
        config: A YAML file of settings.
        settings: `KEY=VALUE` overrides.
    """
    if preset not in {None, "cpu", "paper"}:
        raise BadInputError(f"preset must be cpu or paper, not {preset!r}.")
    work = partial(_run_reproduction, client, "diffusion", config, settings, preset)
    return run_in_child_process(partial(work, sources=to_source_uris(data)))


def reproduce_siamese(
    client: Client,
    data: PathLike | Iterable[PathLike],
    *,
    config: PathLike | None = None,
    settings: Sequence[str] = (),
) -> ReproductionResult:
    """Reproduce Kulkarni and Wagh: a Siamese MobileNetV2, an SVM and a random forest.

    Args:
        data: Kaggle's Dutch set, or a data set like it.
        config: A YAML file of settings.
        settings: `KEY=VALUE` overrides.
    """
    work = partial(_run_reproduction, client, "siamese", config, settings)
    return run_in_child_process(partial(work, sources=to_source_uris(data)))


def reproduce_federated(
    client: Client,
    data: PathLike | Iterable[PathLike],
    *,
    pretrain_on: PathLike | Iterable[PathLike] = (),
    config: PathLike | None = None,
    settings: Sequence[str] = (),
) -> ReproductionResult:
    """Reproduce DenseNet-121 under FedAvg, with each of 30 writers as a client.

    Args:
        data: CEDAR, or a data set like it.
        pretrain_on: More training writers for our matcher than the protocol leaves over.
        config: A YAML file of settings.
        settings: `KEY=VALUE` overrides.
    """
    sources = {"sources": to_source_uris(data), "extra_sources": to_source_uris(pretrain_on)}
    work = partial(_run_reproduction, client, "federated", config, settings, None, **sources)
    return run_in_child_process(work)


def _run_reproduction(
    client: Client,
    paper: Paper,
    config: PathLike | None,
    settings: Sequence[str],
    preset: Preset | None = None,
    **sources: list[str],
) -> ReproductionResult:
    with open_stack(None, client.workspace) as stack:
        # ZenML and torchvision read the environment that `open_stack` sets when they are imported.
        from pipelines.paper_settings import load_published_generator_layer
        from pipelines.papers import PAPERS
        from sigmodels.training.loop import resolve_device

        graph, config_class = PAPERS[paper]
        config_path = Path(config) if config else None
        options = read_settings(config_class, config_path, settings)
        device = resolve_device(options.compute.device)
        if paper == "diffusion" and (preset == "paper" or (not preset and device == "cuda")):
            published = load_published_generator_layer()
            options = read_settings(config_class, config_path, settings, published)
        for model in options.pretrained:  # A failed download must not end a long run.
            imagenet.fetch_weights_file(model)
        run = stack.run_pipeline(graph, config=options, **sources)
        results = run.load_output("log_tables", "results").results
        return ReproductionResult(results=results, note=options.note, run=run.name)
