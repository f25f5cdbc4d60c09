import json

import numpy as np
import pytest
import torch
from flwr.app import Array, ConfigRecord

from sigmodels.errors import InkproofError
from sigmodels.federated.coordinator import Coordinator
from sigmodels.federated.messages import FINISH, TEST, TRAIN, VALIDATE, Plan
from sigmodels.federated.transport import InProcessTransport
from sigmodels.federated.updates import decode_weights
from sigmodels.inference.starter import load_starter_bundle
from sigmodels.storage.blobs import BlobStore
from sigmodels.training.loop import TrainingContext
from sigmodels.training.tensors import get_weights
from tests.support.federation import PLAN, RecordingTransport, SyntheticImages, create_participant
from tests.support.resuming import assert_resumes_exactly

KERNEL = "linear.weight"
ONE_ROUND = Plan(**dict(PLAN) | {"rounds": 1, "evaluation": {"references": (1,), "draws": 1}})


def run_federation(plan=PLAN, context=None, forged=3, **hooks):
    apps = {
        "a": create_participant("a", 1, forged=forged).app,
        "b": create_participant("b", 31, writers=2, forged=forged).app,
    }
    transport = RecordingTransport(InProcessTransport(apps), **hooks)
    matcher, state = Coordinator(plan, transport, context or TrainingContext()).run_federation()
    return matcher, state, transport.exchanges


def list_warnings(caplog):
    return [text for name, _, text in caplog.record_tuples if name == "inkproof"]


def test_only_weights_and_counts_leave_a_site():
    matcher, _, exchanges = run_federation()
    assert [message_type for message_type, *_ in exchanges] == [TRAIN] * 3 + [
        VALIDATE,
        VALIDATE,
        TEST,
        FINISH,
    ]
    shapes = {name: item.shape for name, item in get_weights(matcher.head).items()}

    def collect_strings(value):
        if isinstance(value, dict | list):
            inner = [*value, *value.values()] if isinstance(value, dict) else value
            return {word for item in inner for word in collect_strings(item)}
        return {value} if isinstance(value, str) and not value.lstrip("-").isdigit() else set()

    for message_type, _, replies in exchanges:
        for content in (reply.content for reply in replies.values()):
            if message_type == TRAIN:
                assert content.keys() == {"weights", "metrics"}
                assert {
                    name: array.shape for name, array in decode_weights(content).items()
                } == shapes
                assert content["metrics"].keys() == {"num-examples", "loss"}
            elif message_type == FINISH:
                assert not content
            else:
                assert (content.keys(), content["body"].keys()) == ({"body"}, {"json"})
                assert collect_strings(json.loads(content["body"]["json"])) <= {
                    *("writers", "train", "validation", "test"),
                    *("tallies", "references", "kind", "genuine", "skilled", "random", "counts"),
                    *("spread", "signatures", "mean", "between", "within"),
                    *("measured", "forgeries", "eer", "false_accept", "false_reject", "review"),
                    *("value", "low", "high"),
                }


def modify_weights(name, change):
    def corrupt(content):
        content["weights"][name] = Array(change(content["weights"][name].numpy()))

    return corrupt


FAULTS = {
    "nan": (modify_weights(KERNEL, lambda array: array * np.float32("nan")), "not finite"),
    "huge": (modify_weights(KERNEL, lambda array: array + 5), "more than one round allows"),
    "shape": (modify_weights(KERNEL, lambda array: array[:1]), "shapes or dtypes differ"),
    "type": (modify_weights(KERNEL, lambda array: array.astype(str)), "shapes or dtypes differ"),
    "missing": (lambda c: c["weights"].pop(KERNEL), "shapes or dtypes differ"),
    "extra": (lambda c: c.update(more=ConfigRecord()), "shapes or dtypes differ"),
    "truncated": (
        lambda c: setattr(c["weights"][KERNEL], "data", b"truncated"),
        "cannot be decoded",
    ),
    "empty": (lambda c: c.clear(), "cannot be decoded"),
    "count": (lambda c: c["metrics"].update({"num-examples": -3}), "signature count"),
    "loss": (lambda c: c["metrics"].update(loss=float("inf")), "not finite"),
}


@pytest.mark.parametrize(("corrupt", "reason"), FAULTS.values(), ids=FAULTS)
def test_an_invalid_update_is_rejected_and_the_others_are_averaged(corrupt, reason, caplog):
    def corrupt_reply(message_type, replies):
        if message_type == TRAIN:
            corrupt(replies["b"].content)

    matcher, federation, exchanges = run_federation(ONE_ROUND, after=corrupt_reply)
    (warning,) = list_warnings(caplog)
    assert warning.startswith("Round 1 continues without b: ")
    assert reason in warning
    assert federation.rounds_by_site == {"a": 1}
    torch.testing.assert_close(
        get_weights(matcher.head), decode_weights(exchanges[0][2]["a"].content)
    )


def test_invalid_histograms_are_excluded(caplog):
    def corrupt_reply(message_type, replies):
        if message_type in {VALIDATE, TEST}:
            report = json.loads(replies["b"].content["body"]["json"])
            report["tallies"][0]["counts"] = {"1": -5}
            replies["b"].content["body"]["json"] = json.dumps(report)

    _, federation, _ = run_federation(ONE_ROUND, after=corrupt_reply)
    assert (list(federation.reports), federation.order.writers) == (["a"], 6)
    assert list_warnings(caplog) == [
        f"{stage} continues without b: its score histograms are invalid."
        for stage in ("Calibrating", "Calibrating", "Testing")
    ]


def test_it_stops_when_no_site_replies_and_resumes_later(tmp_path):
    context = TrainingContext(checkpoint=BlobStore(str(tmp_path))["checkpoint"])
    with pytest.raises(InkproofError, match="Testing: no site sent a usable reply"):
        run_federation(
            context=context,
            after=lambda message_type, replies: message_type == TEST and replies.clear(),
        )
    _, federation, exchanges = run_federation(context=context)
    assert [message_type for message_type, *_ in exchanges] == [VALIDATE, VALIDATE, TEST, FINISH]
    assert run_federation(context=context)[1:3] == (federation, [])


def test_a_killed_coordinator_ends_with_the_same_weights(tmp_path):
    assert_resumes_exactly(
        lambda context: run_federation(context=context)[0], tmp_path, stop_after=1
    )


def test_a_sites_test_rates_include_the_copy_check():
    class CopiedImages(SyntheticImages):
        def load_traced(self, image):
            return super().load_traced(f"{image.split()[0]} 0 genuine")

    site = create_participant("a", 1, images=CopiedImages())
    coordinator = Coordinator(ONE_ROUND, InProcessTransport({"a": site.app}), TrainingContext())
    _, federation = coordinator.run_federation()
    assert [rates.review.value for rates in federation.measured] == [100]
    assert all(rates.review.value < 100 for rates in run_federation(ONE_ROUND)[1].measured)


def test_sites_with_no_forgeries_get_the_starters_thresholds():
    instruction = run_federation(ONE_ROUND, forged=0)[1].order
    assert (instruction.borrowed, instruction.rule.thresholds) == (
        True,
        load_starter_bundle().rule.thresholds,
    )
