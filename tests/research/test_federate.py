"""A real SuperLink and real SuperNodes, on loopback with TLS."""

import os
import shutil
import ssl

import httpx
import numpy as np
import pytest
from flwr.supercore.protobuf.translation import PROTOBUF_MEDIA_TYPE, PROTOBUF_REQUEST_TYPES

from sigmodels.errors import BadInputError
from sigmodels.federated import superlink, supernode
from sigmodels.federated.coordinator import Coordinator, get_checkpoint_name
from sigmodels.federated.credentials import Invitation, Roster
from sigmodels.federated.messages import TRAIN, Instruction, encode_content
from sigmodels.federated.updates import decode_weights
from sigmodels.host import create_listener
from sigmodels.registry.model_store import ModelStore
from sigmodels.storage.workspace import Workspace
from sigmodels.training.loop import TrainingContext
from sigmodels.training.tensors import get_weights
from sigmodels.verifiers.matcher.trainer import MatcherTrainer
from tests.support.command import start_inkproof, wait_for_exit
from tests.support.federation import PLAN, RecordingTransport, run_slow_site
from tests.support.forking import FORK_CONTEXT, run_inkproof
from tests.support.serving import find_free_port
from tests.support.waiting import wait_until


@pytest.fixture(scope="module")
def data(tmp_path_factory, synthetic_data):
    """Two data sets with no writer in common, of 7 and 8 writers."""
    directory = tmp_path_factory.mktemp("sites")
    for index, writer in enumerate(sorted(synthetic_data.glob("writer-*"))):
        shutil.copytree(writer, directory / ("north", "south")[index >= 7] / writer.name)
    return directory


@pytest.fixture
def start_process():
    processes = []
    yield lambda *arguments: processes.append(start_inkproof(*arguments)) or processes[-1]
    for process in processes:
        process.kill()
        process.communicate()


def test_a_federation_continues_without_a_killed_site_and_resumes_after_a_crash(
    tmp_path, data, start_process, caplog, monkeypatch
):
    # The SuperNode's local API must be reached directly. Nothing listens on this proxy's port.
    monkeypatch.setenv("http_proxy", f"http://127.0.0.1:{find_free_port()}")
    monkeypatch.setenv("no_proxy", "example.invalid")
    coordinator_workspace = tmp_path / "coordinator"
    port = find_free_port()
    options = "--workspace", coordinator_workspace, "--json"
    for site in "north", "south":
        address = "--address", f"127.0.0.1:{port}"
        run_inkproof(
            "federate", "invite", site, "--out", tmp_path / f"{site}.json", *address, *options
        )

    def start_site(site):
        arguments = tmp_path / f"{site}.json", data / site, "--workspace", tmp_path / site, "--json"
        return start_process("federate", "join", *arguments)

    north = start_site("north")
    south = start_site("south")

    def inject_failures(message_type):
        if len(transport.exchanges) == 1:
            south.kill()
        if len(transport.exchanges) == 2:
            raise KeyboardInterrupt

    checkpoint = ModelStore.from_workspace(Workspace(coordinator_workspace)).blobs[
        get_checkpoint_name(PLAN)
    ]
    with (
        create_listener("127.0.0.1", port) as listener,
        superlink.serve_superlink(
            Roster(coordinator_workspace / "federation"), listener, 300
        ) as server,
    ):
        wait_until(lambda: server.list_online_sites() == ["north", "south"], "both sites")
        transport = RecordingTransport(server, before=inject_failures)
        with pytest.raises(KeyboardInterrupt):
            Coordinator(PLAN, transport, TrainingContext(checkpoint=checkpoint)).run_federation()
    assert "Round 2 continues without south: it disconnected or timed out." in caplog.messages
    (_, _, first), (_, averaged, _) = transport.exchanges
    assert [reply.content["metrics"]["num-examples"] for reply in first.values()] == [30, 40]
    updates = [decode_weights(item.content) for item in first.values()]
    for name, weights in decode_weights(averaged).items():
        assert not np.array_equal(updates[0][name], updates[1][name])
        assert np.allclose(weights, (3 * updates[0][name] + 4 * updates[1][name]) / 7, atol=1e-6)

    plan = tmp_path / "plan.yaml"
    plan.write_text(PLAN.model_dump_json())
    resumed = run_inkproof(
        "federate", "coordinate", "--port", port, "--sites", 1, "--config", plan, *options
    )
    assert "Resuming after round 2." in resumed.stderr
    assert {site: result["rounds"] for site, result in resumed.json["sites"].items()} == {
        "north": 3,
        "south": 1,
    }
    assert not checkpoint.exists()
    site_result = wait_for_exit(north)
    assert site_result.status == 0, site_result.stderr
    assert site_result.json["measured"] == resumed.json["measured"]

    central, local = (
        ModelStore.from_workspace(Workspace(path)).registry
        for path in (coordinator_workspace, tmp_path / "north")
    )
    assert central.get_aliases() == local.get_aliases() == {"challenger": 1}
    bundles = central.read_bundle(1), local.read_bundle(1)
    assert (bundles[0].checksums, bundles[0].rule) == (bundles[1].checksums, bundles[1].rule)
    assert [len(item.trained_on) for item in bundles] == [0, 3]
    stored = b"".join(
        path.read_bytes() for path in coordinator_workspace.rglob("*") if path.is_file()
    )
    for secret in "writer-0", *bundles[1].trained_on, *bundles[1].get_seen_images():
        assert secret.encode() not in stored
    key = Invitation.from_path(tmp_path / "north.json").key.splitlines()[3].encode()
    assert not any(
        key in path.read_bytes() for path in (tmp_path / "north").rglob("*") if path.is_file()
    )


def test_a_site_that_timed_out_in_one_round_joins_a_later_one(tmp_path):
    content = encode_content(
        Instruction(plan=PLAN, round=1), get_weights(MatcherTrainer(PLAN.matcher).head)
    )
    roster = Roster(tmp_path / "roster")
    released = FORK_CONTEXT.Event()
    with create_listener("127.0.0.1", 0) as listener:
        with roster.create_invitation(
            "slow", f"127.0.0.1:{listener.getsockname()[1]}"
        ) as invitation:
            site = FORK_CONTEXT.Process(
                target=run_slow_site, args=(invitation, released, tmp_path / "log")
            )
        site.start()
        try:
            with superlink.serve_superlink(roster, listener, 15) as transport:

                def collect_replies():
                    assert site.is_alive()
                    replies = transport.send_and_receive(
                        transport.list_online_sites(), TRAIN, content
                    ).values()
                    return [item.content for item in replies if not item.has_error()]

                wait_until(transport.list_online_sites, "the site")
                assert not collect_replies()
                released.set()
                assert wait_until(collect_replies, "an answer")[0]["metrics"]["num-examples"] == 24
        finally:
            site.kill()


def test_only_invited_sites_connect_and_only_to_the_fleet_api(tmp_path):
    environment = dict(os.environ)
    with create_listener("127.0.0.1", 0) as listener:
        address = f"127.0.0.1:{listener.getsockname()[1]}"
        roster = Roster(tmp_path / "ours")
        other_roster = Roster(tmp_path / "theirs")
        with (
            roster.create_invitation("known", address),
            other_roster.create_invitation("lost", address) as foreign,
        ):
            pass
        with roster.create_invitation("revoked", address) as revoked:
            tls_context = ssl.create_default_context(cadata=revoked.authority)
        roster.revoke_invitation("revoked")
        with superlink.serve_superlink(roster, listener, 10) as transport:
            for invitation, reason in (revoked, "rejected revoked"), (foreign, "certificate"):
                with pytest.raises(BadInputError, match=reason):
                    supernode.run_site(
                        invitation, None, transport.list_online_sites, tmp_path / "log"
                    )
            assert os.environ == environment
            with httpx.Client(
                base_url=f"https://{address}", verify=tls_context, trust_env=False
            ) as client:
                closed = [path for _, path in PROTOBUF_REQUEST_TYPES if "/fleet/" not in path]
                assert "/v1/control/start-run" in closed
                assert {client.post(path).status_code for path in closed} == {404}
                headers = {"content-type": PROTOBUF_MEDIA_TYPE}
                assert client.post("/v1/fleet/pull-messages", headers=headers).status_code == 401


def test_a_simulation_registers_a_challenger_that_knows_its_writers(tmp_path, data):
    plan = tmp_path / "plan.yaml"
    plan.write_text(PLAN.model_dump_json())
    options = "--workspace", tmp_path / "workspace", "--json"
    result = run_inkproof(
        "federate", "simulate", data / "north", data / "south", "--config", plan, *options
    ).json
    assert {site: item["rounds"] for site, item in result["sites"].items()} == {
        "north": 3,
        "south": 3,
    }
    assert result["measured"][0]["writers"] == 4
    evaluated = run_inkproof(
        "evaluate", data, "--model", "challenger", "--references", 1, *options
    ).json
    assert evaluated["writers_left_out"]["seen"] == 11


def test_a_missing_invitation_is_reported_before_any_work(tmp_path):
    options = "--workspace", tmp_path / "workspace"
    assert "federate invite" in run_inkproof("federate", "coordinate", *options, status=2).stderr
    assert (
        "none.json cannot be read"
        in run_inkproof("federate", "join", "none.json", tmp_path, *options, status=2).stderr
    )
