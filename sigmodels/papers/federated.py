"""The federated paper's protocol: each writer is a client, with a genuine-or-not classifier."""

from collections.abc import Callable, Iterator
from functools import cache, partial
from itertools import count, islice
from typing import NamedTuple

import numpy as np
import pandas as pd
import torch
from pydantic import Field, PositiveFloat, PositiveInt
from torch import Tensor, nn
from torch.nn import functional

from sigmodels.data.dataset import ImageDataset
from sigmodels.data.manifest import Samples
from sigmodels.errors import BadInputError
from sigmodels.evaluation.metrics.trials import Scores
from sigmodels.federated.transport import run_fedavg_round
from sigmodels.federated.updates import Update
from sigmodels.inference.decision_rule import Calibration
from sigmodels.inference.scorer import Scorer, Template
from sigmodels.papers.protocols import (
    SamplesByWriter,
    build_trials,
    require_sample_counts,
    select_writers,
    split_by_label,
)
from sigmodels.papers.results import Metrics, compute_auc, compute_metrics
from sigmodels.seeds import create_rng, derive_seed
from sigmodels.training.loop import TrainingContext, use_mixed_precision
from sigmodels.training.tensors import Weights, get_weights, set_weights
from sigmodels.types import FloatArray, FrozenModel, IndexArray

PUBLISHED = {
    3: {
        "accuracy": 81.67,
        "f1": 77.55,
        "accuracy_skilled": 78.83,
        "f1_skilled": 59.38,
        "validation_auc": 90.3,
    },
    5: {
        "accuracy": 87.5,
        "f1": 85.71,
        "accuracy_skilled": 75.42,
        "f1_skilled": 60.4,
        "validation_auc": 93.62,
    },
}
"""By the number of clients per round."""
PUBLISHED_FALSE_REJECT_RATE = 22 / 60
"""With 3 clients per round. Only this value fits the paper's two accuracies and two F1 scores."""
VALIDATION_COUNT = 3
TEST_COUNT = 2
SKILLED_COUNT = 4
MATCHER_REFERENCE_COUNT = 12


class ClientsConfig(FrozenModel):
    clients: int = Field(30, ge=5)
    """The number of writers who are clients."""
    forgers: PositiveInt = 20
    """The number of further writers whose signatures are the random forgeries."""
    random_forgeries: int = Field(40, gt=VALIDATION_COUNT + TEST_COUNT)
    """The number of random forgeries per client."""
    side_px: int = Field(224, ge=64, le=1024, multiple_of=32)
    """The width and height of DenseNet's input."""
    views: PositiveInt = 3
    """The number of augmented views of each training signature."""
    rounds: PositiveInt = 40
    """The maximum number of rounds."""
    rounds_a_check: PositiveInt = 10
    """The rounds between checks. Training stops at the first check that does not raise the
    validation AUC."""
    epochs: PositiveInt = 8
    """The number of local epochs per round."""
    batch: int = Field(10, ge=2)
    """The batch size."""
    learning_rate: PositiveFloat = 3e-4
    """Adam's learning rate."""


class ClientSplit(NamedTuple):
    genuine: IndexArray
    impostors: IndexArray

    @property
    def indices(self) -> IndexArray:
        return np.concatenate(self)

    @property
    def forged(self) -> np.ndarray:
        return np.arange(len(self.indices)) >= len(self.genuine)


Clients = dict[str, dict[str, ClientSplit]]
"""Each client's `train` and `validation`, and its tests: `random`, `skilled` and `clients`."""
ScoreFunction = Callable[[str, IndexArray], FloatArray]
"""Maps a client's name and image indices to scores. A score above 0 accepts."""


def split_samples(
    writers: SamplesByWriter, extra_writers: SamplesByWriter, config: ClientsConfig
) -> tuple[Samples, Samples]:
    """Return the samples of the clients and forgers, and those of all other, distinct writers."""
    names = list(writers)
    required_count = config.clients + config.forgers
    if len(names) < required_count:
        raise BadInputError(
            f"This paper's protocol needs {required_count} writers, and there are {len(names)}. "
            "Lower federation.clients and federation.forgers."
        )
    require_sample_counts(
        {name: writers[name] for name in names[: config.clients]},
        VALIDATION_COUNT + TEST_COUNT + 1,
        1,
    )
    selected: SamplesByWriter = {}
    for index, name in enumerate(names[:required_count]):
        genuine, forged = split_by_label(writers[name])
        selected[name] = genuine + forged[:SKILLED_COUNT] if index < config.clients else genuine
    used = {sample.image for name in selected for sample in writers[name]}
    others = {name: writers[name] for name in names[required_count:]} | extra_writers
    disjoint = [
        name
        for name, samples in others.items()
        if used.isdisjoint(sample.image for sample in samples)
    ]
    return select_writers(selected, names[:required_count]), select_writers(others, disjoint)


def assign_clients(dataset: ImageDataset, config: ClientsConfig) -> Clients:
    """Split `dataset` per client. Clients share random forgeries, but never across splits."""
    names = list(dict.fromkeys(dataset.writers.tolist()))[: config.clients]
    pool = create_rng("pool").permutation(np.flatnonzero(~np.isin(dataset.writers, names)))
    if len(pool) < 3:
        raise BadInputError("The writers who give random forgeries need 3 genuine signatures.")
    tenth = max(1, len(pool) // 10)
    pools = np.split(pool, [tenth, 2 * tenth])
    counts = TEST_COUNT, VALIDATION_COUNT, config.random_forgeries - TEST_COUNT - VALIDATION_COUNT
    genuine_splits = {
        name: np.split(
            create_rng("own", name).permutation(dataset.indices_by_writer[name].genuine),
            [TEST_COUNT, TEST_COUNT + VALIDATION_COUNT],
        )
        for name in names
    }
    clients = {}
    for name in names:
        rng = create_rng("impostors", name)
        test, validation, train = (
            ClientSplit(indices, rng.permutation(candidates)[:max_count])
            for indices, candidates, max_count in zip(
                genuine_splits[name], pools, counts, strict=True
            )
        )
        others = np.concatenate([genuine_splits[other][0] for other in names if other != name])
        clients[name] = {
            "train": train,
            "validation": validation,
            "random": test,
            "skilled": ClientSplit(
                test.genuine, np.append(test.impostors, dataset.indices_by_writer[name].forged)
            ),
            "clients": ClientSplit(test.genuine, rng.permutation(others)[:TEST_COUNT]),
        }
    return clients


def evaluate_clients(clients: Clients, score: ScoreFunction) -> Metrics:
    skilled = compute_metrics(_build_client_trials(clients, "skilled", score), ["accuracy", "f1"])
    others = compute_metrics(_build_client_trials(clients, "clients", score), ["false_accept"])
    return {
        **compute_metrics(_build_client_trials(clients, "random", score), ["accuracy", "f1"]),
        **{f"{name}_skilled": metric for name, metric in skilled.items()},
        "clients_accepted": others["false_accept"],
        "validation_auc": _compute_validation_auc(clients, score),
    }


def with_published_threshold(clients: Clients, score: ScoreFunction) -> ScoreFunction:
    """Shift `score` to reject as many genuine validation signatures as the paper's network."""
    genuine_scores = np.concatenate(
        [score(name, splits["validation"].genuine) for name, splits in clients.items()]
    )
    threshold = np.quantile(genuine_scores, PUBLISHED_FALSE_REJECT_RATE)
    return lambda name, indices: score(name, indices) - threshold


def create_matcher_scorer(
    clients: Clients, dataset: ImageDataset, matcher: Scorer, calibration: Calibration
) -> ScoreFunction:
    """Score with a matcher that takes each client's training signatures as references."""

    @cache
    def get_template(name: str) -> Template:
        references = dataset.pixels[clients[name]["train"].genuine[:MATCHER_REFERENCE_COUNT]]
        return matcher.create_template(matcher.encode(references))

    def score_images(name: str, indices: IndexArray) -> FloatArray:
        scores = matcher.score(get_template(name), matcher.encode(dataset.pixels[indices]))
        return calibration.compute_log10_ratios(scores, len(get_template(name).features))

    return score_images


def train_federated(
    network: nn.Sequential,
    bank: Tensor,
    clients: Clients,
    clients_per_round: int,
    local_output: bool,
    config: ClientsConfig,
    seed: int,
    context: TrainingContext,
) -> ScoreFunction:
    """Train `network` with FedAvg and early stopping on the validation AUC.

    Args:
        network: The trainable layers, of which the last is the output layer.
        bank: (views, images, ...) frozen features. View 0 is not augmented.
        clients: Each client's splits.
        clients_per_round: The size of each round's cohort.
        local_output: Whether each client keeps its own output layer.
        config: The schedule.
        seed: Seeds the cohorts and the batches.
        context: Receives progress and metrics.

    Returns:
        The score function of the best checked round.
    """
    shared = network[:-1] if local_output else network
    output = network[-1]
    weights = get_weights(shared)
    outputs = dict.fromkeys(clients, get_weights(output))

    def load_client(name: str, weights: Weights, outputs: dict[str, Weights]) -> None:
        set_weights(output, outputs[name])
        set_weights(shared, weights)

    def train_locally(name: str, round_number: int, weights: Weights) -> Update:
        load_client(name, weights, outputs)
        loss = _train_client(
            network, bank, clients[name]["train"], config, derive_seed(seed, name, round_number)
        )
        outputs[name] = get_weights(output)
        return Update(get_weights(shared), len(clients[name]["train"].indices), loss)

    @torch.inference_mode()
    def score_images(
        weights: Weights, outputs: dict[str, Weights], name: str, indices: IndexArray
    ) -> FloatArray:
        load_client(name, weights, outputs)
        return network.eval()(bank[0, indices].float())[:, 0].cpu().numpy()

    cohorts = _iter_cohorts(list(clients), clients_per_round, seed)
    best_auc = -np.inf
    for round_number in range(1, config.rounds + 1):
        trainers = {name: partial(train_locally, name, round_number) for name in next(cohorts)}
        weights = run_fedavg_round(trainers, weights)
        context.progress(round_number, config.rounds)
        if round_number % config.rounds_a_check == 0 or round_number == config.rounds:
            score = partial(score_images, weights, dict(outputs))
            auc = _compute_validation_auc(clients, score)
            context.log_metrics(round_number, {"validation_auc": auc})
            if auc <= best_auc:
                break
            best_auc = auc
            best_score = score
    return best_score


def _iter_cohorts(names: list[str], clients_per_round: int, seed: int) -> Iterator[list[str]]:
    """Yield cohorts from repeated shuffles of `names`, so that every local output is trained."""
    queue = (
        name for cycle in count() for name in create_rng(seed, cycle).permutation(names).tolist()
    )
    while True:
        yield list(islice(queue, clients_per_round))


def _train_client(
    network: nn.Module, bank: Tensor, split: ClientSplit, config: ClientsConfig, seed: int
) -> float:
    optimiser = torch.optim.Adam(network.train().parameters(), config.learning_rate, fused=True)
    rng = np.random.default_rng(seed)
    indices = split.indices
    genuine = torch.tensor(~split.forged, device=bank.device).float()
    for _ in range(config.epochs):
        order = rng.permutation(len(indices))
        for batch in np.split(order, range(config.batch, len(order), config.batch)):
            with use_mixed_precision(bank.device.type):
                views = bank[rng.integers(1, len(bank), len(batch)), indices[batch]]
                loss = functional.binary_cross_entropy_with_logits(
                    network(views)[:, 0], genuine[batch]
                )
            optimiser.zero_grad()
            loss.backward()
            optimiser.step()
    return loss.item()


def _build_client_trials(clients: Clients, split_name: str, score: ScoreFunction) -> Scores:
    selected = {name: splits[split_name] for name, splits in clients.items()}
    return pd.concat(
        build_trials(
            np.full(len(split.indices), name),
            split.indices,
            split.forged,
            score(name, split.indices),
        )
        for name, split in selected.items()
    )


def _compute_validation_auc(clients: Clients, score: ScoreFunction) -> float:
    return compute_auc(_build_client_trials(clients, "validation", score))
