"""The coordinator's interface to its sites, and an in-process implementation for experiments."""

from collections.abc import Callable, Mapping, Sequence
from typing import Protocol

from flwr.app import Context, Message, MessageType, RecordDict
from flwr.clientapp import ClientApp
from flwr.common.constant import SUPERLINK_NODE_ID
from flwr.supercore.task_identity import TaskIdentity

from sigmodels.federated.updates import (
    WEIGHTS,
    Update,
    aggregate_updates,
    decode_weights,
    to_array_record,
)
from sigmodels.training.tensors import Weights


class Transport(Protocol):
    def list_online_sites(self) -> list[str]:
        """Return the sorted names of the sites that are connected."""

    def send_and_receive(
        self, sites: Sequence[str], message_type: str, content: RecordDict
    ) -> dict[str, Message]:
        """Send `content` to `sites`, and return the replies that arrive, in the same order."""


def set_coordinator_identity(run_id: int, task_id: int) -> None:
    """Set the process-wide identity from which Flower takes a new message's sender."""
    TaskIdentity.run_id = run_id
    TaskIdentity.task_id = task_id
    TaskIdentity.node_id = SUPERLINK_NODE_ID


RUN_ID = 1
FIRST_NODE_ID = 2
Trainer = Callable[[Weights], Update]


class InProcessTransport:
    def __init__(self, sites: Mapping[str, ClientApp]) -> None:
        self._sites = sites

    def list_online_sites(self) -> list[str]:
        return sorted(self._sites)

    def send_and_receive(
        self, sites: Sequence[str], message_type: str, content: RecordDict
    ) -> dict[str, Message]:
        set_coordinator_identity(RUN_ID, task_id=1)
        return {
            name: self._sites[name](
                Message(content, node, message_type), Context(RUN_ID, node, {}, RecordDict(), {})
            )
            for node, name in enumerate(sites, FIRST_NODE_ID)
        }


def run_fedavg_round(trainers: Mapping[str, Trainer], weights: Weights) -> Weights:
    """Run one round of FedAvg from `weights`, and return the averaged weights."""

    def create_client_app(trainer: Trainer) -> ClientApp:
        def handle_train(message: Message, context: Context) -> Message:
            return Message(trainer(decode_weights(message.content)).to_content(), reply_to=message)

        app = ClientApp()
        app.train()(handle_train)
        return app

    transport = InProcessTransport(
        {name: create_client_app(trainer) for name, trainer in trainers.items()}
    )
    content = RecordDict({WEIGHTS: to_array_record(weights)})
    replies = transport.send_and_receive(transport.list_online_sites(), MessageType.TRAIN, content)
    return aggregate_updates(list(replies.values()))[0]
