"""A site's weight update: encoding, validation and aggregation."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from flwr.app import Array, ArrayRecord, Message, MetricRecord, RecordDict
from flwr.serverapp.strategy import FedAvg

from sigmodels.training.tensors import Weights
from sigmodels.verifiers.matcher.line_quality import MAX_LINE_QUALITY_WEIGHT

WEIGHTS = "weights"
METRICS = "metrics"
EXAMPLES = "num-examples"
LOSS = "loss"
MAX_EXAMPLES = 10**8


class RejectedReplyError(Exception):
    """A site's reply is unusable. The message gives the reason."""


class Update(NamedTuple):
    weights: Weights
    examples: int
    loss: float

    def to_content(self) -> RecordDict:
        metrics = MetricRecord({EXAMPLES: self.examples, LOSS: self.loss})
        return RecordDict({WEIGHTS: to_array_record(self.weights), METRICS: metrics})


def to_array_record(weights: Weights) -> ArrayRecord:
    return ArrayRecord({name: Array(array) for name, array in weights.items()})


def decode_weights(content: RecordDict) -> Weights:
    return {name: array.numpy() for name, array in content.array_records[WEIGHTS].items()}


def validate_update(content: RecordDict, sent: Weights, max_change: float) -> None:
    """Check that `content` is a plausible update.

    Args:
        content: A site's reply.
        sent: The weights that the site was given.
        max_change: The largest possible change of a trained parameter in one round.

    Raises:
        RejectedReplyError: It is malformed, not finite or too far from `sent`.
    """
    try:
        weights = decode_weights(content)
        metrics = dict(content.metric_records[METRICS])
        examples = metrics.pop(EXAMPLES)
        loss = metrics.pop(LOSS)
    except Exception:  # NumPy raises many exception types on corrupt bytes.
        raise RejectedReplyError("its reply cannot be decoded as an update") from None
    schemas = [{k: (v.shape, v.dtype) for k, v in arrays.items()} for arrays in (weights, sent)]
    if metrics or content.keys() != {WEIGHTS, METRICS} or schemas[0] != schemas[1]:
        raise RejectedReplyError("its update's keys, shapes or dtypes differ from the matcher's")
    if not isinstance(examples, int) or not 0 < examples <= MAX_EXAMPLES:
        raise RejectedReplyError(f"its signature count is not from 1 to {MAX_EXAMPLES:,}")
    finite = all(np.isfinite(array).all() for array in weights.values())
    if not finite or isinstance(loss, list) or not math.isfinite(loss):
        raise RejectedReplyError("its weights or loss are not finite")
    limits = dict.fromkeys(weights, max_change)
    limits["fluency"] = 2 * MAX_LINE_QUALITY_WEIGHT  # It is refitted in every round.
    if any(np.abs(array - sent[name]).max() > limits[name] for name, array in weights.items()):
        raise RejectedReplyError("its weights changed more than one round allows")


def aggregate_updates(replies: Sequence[Message]) -> tuple[Weights, float]:
    """Return FedAvg's means of the weights and the loss, weighted by each site's sample count."""
    arrays, metrics = FedAvg().aggregate_train(0, replies)
    assert arrays is not None
    assert metrics is not None
    return decode_weights(RecordDict({WEIGHTS: arrays})), float(np.mean(metrics[LOSS]))
