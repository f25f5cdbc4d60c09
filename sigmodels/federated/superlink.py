"""Flower's SuperLink, in the coordinator's process.

Flower serves its Control API, which admits nodes and starts runs, on the sites' port and with no
login. So the coordinator works on the SuperLink's state directly, and only the Fleet API is served.
"""

import io
import socket
import threading
import time
import zipfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import uvicorn
from flwr.app import Message, RecordDict
from flwr.app.message import remove_content_from_message
from flwr.common.constant import NOOP_ACCOUNT_NAME, NOOP_FLWR_AID
from flwr.server.superlink.linkstate import LinkState
from flwr.supercore.constant import NOOP_FEDERATION_ID, TaskType
from flwr.supercore.fab import Fab
from flwr.supercore.heartbeat import HeartbeatSender
from flwr.supercore.inflatable.inflatable_object import (
    get_all_nested_objects,
    get_object_tree,
    iterate_object_tree,
)
from flwr.supercore.inflatable.inflatable_utils import inflate_object_from_contents
from flwr.superlink.main import create_app
from starlette.responses import Response

from sigmodels.federated.credentials import Roster
from sigmodels.federated.transport import set_coordinator_identity

FLEET_API = "/v1/fleet/"
MAX_REQUEST_BYTES = 8_000_000
POLL_SECONDS = 0.2
EMPTY_APP = """
project = {name = "inkproof", version = "1.0.0"}
tool.flwr.app = {publisher = "inkproof", components = {serverapp = "no:app", clientapp = "no:app"}}
"""
"""A SuperNode requires an app for each run. Sites run their installed code, so this is empty."""


class SuperLink:
    def __init__(self, state: LinkState, keys: Mapping[str, str], timeout_seconds: float) -> None:
        self._state = state
        self._timeout_seconds = timeout_seconds
        self._nodes = {
            site: state.create_node(NOOP_FLWR_AID, NOOP_ACCOUNT_NAME, key.encode(), 0)
            for site, key in keys.items()
        }
        with zipfile.ZipFile(app := io.BytesIO(), "w") as archive:
            archive.writestr("pyproject.toml", EMPTY_APP)
        digest = state.store_fab(Fab("", app.getvalue(), {}))
        self._run_id = state.create_run(
            "inkproof/inkproof",
            "1.0.0",
            digest,
            {},
            NOOP_FEDERATION_ID,
            None,
            NOOP_FLWR_AID,
            TaskType.SERVER_APP,
        )
        self.task_id = state.get_tasks(run_ids=[self._run_id])[0].task_id
        state.claim_task(self.task_id)
        state.activate_task(self.task_id)

    def list_online_sites(self) -> list[str]:
        online = self._state.get_nodes(self._run_id)
        return sorted(site for site, node in self._nodes.items() if node in online)

    def send_and_receive(
        self, sites: Sequence[str], message_type: str, content: RecordDict
    ) -> dict[str, Message]:
        """Wait for each site until it replies, disconnects or times out."""
        set_coordinator_identity(self._run_id, self.task_id)
        sent = {}
        for site in sites:
            message = Message(content, self._nodes[site], message_type, ttl=self._timeout_seconds)
            sent[self._send_message(message)] = site
        pending = dict(sent)
        deadline = time.monotonic() + self._timeout_seconds
        heads: dict[str, Message] = {}
        replies: dict[str, Message] = {}
        while pending and time.monotonic() < deadline:
            time.sleep(POLL_SECONDS)
            online = self.list_online_sites()
            for head in self._state.get_message_res(pending.keys() - heads.keys(), self._run_id):
                heads[head.metadata.reply_to_message_id] = head
            for message_id, site in list(pending.items()):
                if message_id in heads and (reply := self._assemble_reply(heads[message_id])):
                    replies[site] = reply
                if site in replies or site not in online:
                    del pending[message_id]
        self._state.delete_messages(set(sent))
        for object_id in *sent, *(head.metadata.message_id for head in heads.values()):
            self._state.object_store.delete(object_id)
        return {site: replies[site] for site in sites if site in replies}

    def _send_message(self, message: Message) -> str:
        message.metadata.__dict__["_message_id"] = message.object_id  # As Flower's own grid does.
        session = self._state.start_session(self._run_id)
        objects = get_all_nested_objects(message)
        head = remove_content_from_message(message)
        tree = get_object_tree(message)
        for object_id in self._state.store_message_and_object_tree(head, tree, session)[1]:
            self._state.store_object(self._run_id, session, object_id, objects[object_id].deflate())
        return message.metadata.message_id

    def _assemble_reply(self, head: Message) -> Message | None:
        """Return the reply, None if parts are pending, or the empty `head` if it is corrupt."""
        store = self._state.object_store
        message_id = head.metadata.message_id
        with suppress(Exception):
            tree = iterate_object_tree(store.get_object_tree(message_id))
            parts = {node.object_id: store.get(node.object_id) or b"" for node in tree}
            if not all(parts.values()):
                return None
            if isinstance(message := inflate_object_from_contents(message_id, parts), Message):
                return message
        return head


@contextmanager
def serve_superlink(
    roster: Roster, listener: socket.socket, timeout_seconds: float
) -> Iterator[SuperLink]:
    """Serve the Fleet API with TLS on `listener`, to the sites that are now in `roster`."""
    app = create_app()
    app.state.enable_supernode_auth = True
    state = app.state.linkstate_factory.state()
    keys = {site: member.public_key for site, member in roster.list_members().items()}
    superlink = SuperLink(state, keys, timeout_seconds)

    async def serve_fleet_api(scope: Any, receive: Any, send: Any) -> None:
        headers = dict(scope["headers"])
        too_long = int(headers.get(b"content-length", 0)) > MAX_REQUEST_BYTES
        if not scope["path"].startswith(FLEET_API):
            await Response(status_code=404)(scope, receive, send)
        elif too_long or b"transfer-encoding" in headers:
            await Response(status_code=413)(scope, receive, send)
        else:
            await app(scope, receive, send)

    with TemporaryDirectory() as directory:
        pem = Path(directory, "server.pem")
        pem.write_bytes(roster.create_server_certificate())
        config = uvicorn.Config(
            serve_fleet_api,
            ssl_certfile=pem,
            lifespan="off",
            ws="none",
            log_config=None,
            log_level="critical",
            timeout_graceful_shutdown=2,
        )
        config.load()
    server = uvicorn.Server(config)
    thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
    heartbeat = HeartbeatSender(lambda: state.acknowledge_task_heartbeat(superlink.task_id))
    thread.start()
    heartbeat.start()
    try:
        yield superlink
    finally:
        heartbeat.stop()
        server.should_exit = True
        thread.join()
