"""The HTTP service, as a process."""

import os
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from itertools import count
from pathlib import Path
from urllib.parse import quote, urlsplit

import numpy as np
import pytest
import requests
from prometheus_client.parser import text_string_to_metric_families

import inkproof
from tests.support.command import run_inkproof
from tests.support.models import register_bundle, write_bundle
from tests.support.serving import EXAMPLES, REFERENCES, post_form, run_server
from tests.support.signatures import encode_image, make_scan
from tests.support.waiting import wait_until
from tests.support.workspace_client import encode_pages

GENUINE = EXAMPLES / "genuine.png"
FORGED = EXAMPLES / "forged.png"
BLANK = encode_image(np.full((200, 400), 250, np.uint8))
VERIFY_TOKEN = "a-token-for-verifying"
REVIEW_TOKEN = "a-token-for-reviewing"
ADMIN_TOKEN = "a-token-for-the-signers"
TOKENS = {
    "INKPROOF_VERIFY_TOKEN": VERIFY_TOKEN,
    "INKPROOF_REVIEW_TOKEN": REVIEW_TOKEN,
    "INKPROOF_ADMIN_TOKEN": ADMIN_TOKEN,
}
ADMIN_HEADERS = {"Authorization": f"Bearer {ADMIN_TOKEN}"}


def get_error(response):
    (code,) = response.json()["reason_codes"]
    return response.status_code, code


def read_metrics(service):
    families = text_string_to_metric_families(requests.get(f"{service.url}/metrics").text)
    samples = (sample for family in families for sample in family.samples)
    return {(sample.name, *sample.labels.values()): sample.value for sample in samples}


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    """Serves an exported bundle, where torch, ZenML, MLflow and pandas cannot be imported."""
    root = tmp_path_factory.mktemp("service")
    workspace_options = "--workspace", root / "workspace"
    model_options = "--model", root / "bundle"
    run_inkproof("models", "export", root / "bundle", *workspace_options)
    for name in "torch", "zenml", "mlflow", "pandas":
        (root / f"{name}.py").write_text(f"raise SystemExit('{name} must not be imported')")
    env = TOKENS | {"PYTHONPATH": os.pathsep.join([str(root), *sys.path])}
    with run_server("serve", *workspace_options, *model_options, env=env) as service:
        service.env = os.environ | env
        service.model_options = model_options
        service.options = *workspace_options, *model_options
        service.client = inkproof.Client(root / "workspace")
        service.verify_url = f"{service.url}/v1/verify"
        service.signers_url = f"{service.url}/v1/signers"
        yield service


@pytest.mark.parametrize(("path", "status"), [(GENUINE, 0), (FORGED, 1), (REFERENCES[0], 3)])
def test_the_result_equals_the_commands(service, path, status):
    options = *(f"--reference={reference.name}" for reference in REFERENCES), *service.options
    expected = run_inkproof("verify", path, *options, "--json", cwd=EXAMPLES, status=status)
    assert post_form(service.verify_url, path, REFERENCES, VERIFY_TOKEN).json() == expected.json


def test_a_signers_requests_are_recorded_and_never_logged(service):
    signer = "Ó Briain/007?"
    enrolled = post_form(service.signers_url, None, REFERENCES, ADMIN_TOKEN, signer=signer)
    assert (enrolled.status_code, enrolled.json()["references"]) == (201, 5)
    duplicate = post_form(service.signers_url, None, REFERENCES, ADMIN_TOKEN, signer=signer)
    assert get_error(duplicate) == (409, "duplicate_signer")

    first = post_form(service.verify_url, FORGED, token=VERIFY_TOKEN, signer=signer, item="7")
    options = "--signer", signer, "--item", "7", *service.options, "--json"
    retry = run_inkproof("verify", FORGED, *options, env=service.env, status=1).json
    assert retry == first.json() | {
        "decision": retry["decision"],
        "retry_of": first.headers["X-Decision-Id"],
    }
    by_command, by_service = service.client.list_decisions(signer)
    assert by_service.decision == first.json()["decision"]
    assert by_command.caller.startswith("command:")
    assert by_service.caller.startswith("service: verify token")
    assert VERIFY_TOKEN not in by_service.caller
    assert {field for field, value in by_service if value is None} == {"outcome", "retry_of"}

    listing = requests.get(service.signers_url, headers=ADMIN_HEADERS).json()["signers"]
    assert {"id": signer, "references": 5} in listing
    erased = requests.delete(f"{service.signers_url}/{quote(signer, '')}", headers=ADMIN_HEADERS)
    assert erased.status_code == 204
    changes = requests.get(f"{service.url}/v1/changes", headers=ADMIN_HEADERS).json()["changes"]
    assert changes[0]["action"] == "erased"
    assert all(change["actor"].startswith("service: admin token") for change in changes)
    unknown = post_form(service.verify_url, FORGED, token=VERIFY_TOKEN, signer=signer)
    assert get_error(unknown) == (404, "unknown_signer")
    wait_until(lambda: "POST verify 404" in service.log(), "the last request's log line", 30)
    assert not any(word in service.log() for word in ("Briain", ".png"))


def test_forwarded_headers_do_not_change_the_caller(service):
    assert post_form(service.signers_url, None, REFERENCES, ADMIN_TOKEN, signer="proxied").ok
    headers = {"X-Forwarded-For": "the head of audit"}
    post_form(service.verify_url, GENUINE, (), VERIFY_TOKEN, headers, signer="proxied")
    (record,) = service.client.list_decisions("proxied")
    assert record.caller.endswith(" at 127.0.0.1")


def test_a_finding_names_its_signature_and_only_the_admin_retires_a_reference(service):
    signer = "reviewed"
    references = [encode_image(make_scan(1, number)) for number in range(1, 6)]
    assert post_form(service.signers_url, None, references, ADMIN_TOKEN, signer=signer).ok
    document = encode_pages(make_scan(1, 7), make_scan(1, 8))
    result = post_form(service.verify_url, document, token=VERIFY_TOKEN, signer=signer).json()
    url = f"{service.url}/v1/reviews/{result['decision']}"
    fields = {"outcome": "genuine", "signature": 2, "as_reference": True}
    assert get_error(post_form(url, token=REVIEW_TOKEN, **fields)) == (403, "wrong_role")
    signatures = post_form(url, token=ADMIN_TOKEN, **fields).json()["signatures"]
    assert [signature["outcome"] for signature in signatures] == [None, "genuine"]
    for token, is_retired in (REVIEW_TOKEN, False), (ADMIN_TOKEN, True):
        assert post_form(url, token=token, outcome="forged").ok
        reference = service.client.list_references(signer)[-1]
        assert (reference.number, reference.disputed) == (6, True)
        assert bool(reference.retired) == is_retired


def test_erasure_takes_the_exact_id(service):
    def enrol_signer(signer):
        return post_form(service.signers_url, None, REFERENCES[:1], ADMIN_TOKEN, signer=signer)

    assert enrol_signer(" 4711 ").json()["id"] == "4711"
    assert enrol_signer("4711").status_code == 409
    statuses = [
        requests.delete(f"{service.signers_url}/4711{suffix}", headers=ADMIN_HEADERS).status_code
        for suffix in ("%0A", "%20", "%0D%0A", "/", "?signer=other", "")
    ]
    assert statuses == [404, 404, 404, 404, 422, 204]


def test_stalled_uploads_and_headers_block_no_other_client(service):
    address = urlsplit(service.url)
    headers = b"POST /v1/verify HTTP/1.1\r\nHost: localhost\r\n"
    headers += f"Authorization: Bearer {VERIFY_TOKEN}\r\n".encode()
    body = b"Content-Length: 999\r\nContent-Type: multipart/form-data; boundary=b\r\n\r\n--b"

    def send_partially(content):
        connection = socket.create_connection((address.hostname, address.port), 60)
        connection.sendall(content)
        return stack.enter_context(connection)

    def post_verification():
        return post_form(service.verify_url, GENUINE, REFERENCES, VERIFY_TOKEN)

    with ExitStack() as stack:
        without_headers = [send_partially(b""), send_partially(headers)]
        uploads = [send_partially(headers + body) for _ in range(200)]
        assert post_verification().json()["verdict"] == "genuine"
        assert [connection.recv(9) for connection in without_headers] == [b"", b""]
        uploads += [send_partially(headers + body) for _ in range(250)]
        assert uploads[0].recv(12) == b"HTTP/1.1 408"
        wait_until(lambda: post_verification().ok, "the rate limit to reset", 10)


@pytest.fixture
def small_disk(tmp_path):
    if subprocess.run(["mount", "-t", "tmpfs", "-o", "size=8m", "tmpfs", tmp_path]).returncode:
        pytest.skip("This user may not mount a small file system")
    yield tmp_path
    subprocess.run(["umount", "--lazy", tmp_path], check=True)


def test_a_full_disk_fails_readiness_but_not_erasure(service, small_disk):
    workspace = small_disk / "workspace"
    with run_server("serve", "--workspace", workspace, *service.model_options) as server:
        for signer in "by command", "by service", "kept":
            assert post_form(f"{server.url}/v1/signers", None, REFERENCES, signer=signer).ok
        with suppress(OSError):
            (small_disk / "filler").write_bytes(bytes(9_000_000))
        assert get_error(requests.get(f"{server.url}/readyz")) == (503, "database_unavailable")
        response = post_form(f"{server.url}/v1/verify", GENUINE, signer="kept")
        assert get_error(response) == (503, "database_unavailable")
        run_inkproof("signers", "remove", "by command", "--workspace", workspace)
        assert requests.delete(f"{server.url}/v1/signers/by service").status_code == 204
        assert not any(b"by command" in path.read_bytes() for path in workspace.glob("signers.db*"))
        (small_disk / "filler").unlink()
        assert requests.get(f"{server.url}/readyz").ok
        assert post_form(f"{server.url}/v1/verify", GENUINE, signer="kept").ok


def test_each_token_opens_only_its_own_routes(service):
    errors = [
        get_error(post_form(service.verify_url, GENUINE, REFERENCES, token))
        for token in (None, "x" * 20, ADMIN_TOKEN)
    ]
    assert errors == [(401, "invalid_token"), (401, "invalid_token"), (403, "wrong_role")]
    for token in VERIFY_TOKEN, REVIEW_TOKEN:
        for route in "signers", "changes":
            headers = {"Authorization": f"Bearer {token}"}
            assert requests.get(f"{service.url}/v1/{route}", headers=headers).status_code == 403
        assert (
            post_form(service.signers_url, None, REFERENCES, token, signer="a").status_code == 403
        )


def test_listening_beyond_loopback_requires_tokens():
    assert "INKPROOF_VERIFY_TOKEN" in run_inkproof("serve", "--host", "0.0.0.0", status=2).stderr


BAD_REQUESTS = {
    "text": (b"not an image", {}, "unreadable_document", "file is not a PNG"),
    "blank": (BLANK, {}, "no_signature", "is blank"),
    "box": (GENUINE, {"box": "1,2"}, "invalid_input", "LEFT,TOP"),
    "page": (GENUINE, {"page": "2"}, "unreadable_document", "has no page 2"),
    "not-a-page": (GENUINE, {"page": "first"}, "invalid_input", "`page`"),
    "both": (GENUINE, {"signer": "a"}, "invalid_input", "either"),
    "nothing": (None, {}, "invalid_input", "`questioned`"),
    "twice": (GENUINE, {"box": ["0,0,1,1", "0,0,.5,1"]}, "invalid_input", "`box` is given twice"),
    "misspelt": (GENUINE, {"bx": "0,0,.5,1"}, "invalid_input", "no field `bx`"),
}


@pytest.mark.parametrize(
    ("questioned", "fields", "code", "message"), BAD_REQUESTS.values(), ids=BAD_REQUESTS
)
def test_bad_input_gets_422_with_a_code_and_a_message(service, questioned, fields, code, message):
    response = post_form(service.verify_url, questioned, REFERENCES, VERIFY_TOKEN, **fields)
    assert get_error(response) == (422, code)
    assert message in response.json()["error"]


def test_errors_of_the_router_have_codes(service):
    assert get_error(requests.get(f"{service.url}/nothing")) == (404, "not_found")
    assert get_error(requests.put(f"{service.url}/healthz")) == (405, "method_not_allowed")


def test_probes_and_metrics_need_no_token(service):
    post_form(service.verify_url, GENUINE, REFERENCES, VERIFY_TOKEN)
    assert all(requests.get(f"{service.url}/{path}").ok for path in ("healthz", "readyz"))
    assert read_metrics(service)["inkproof_verdicts_total", "genuine"] >= 1


@pytest.mark.parametrize(
    ("token", "selection"), [(VERIFY_TOKEN, "--exclude"), (ADMIN_TOKEN, "--include")]
)
def test_schemathesis_passes(service, tmp_path, token, selection):
    # No schema can say which bytes are a signature, so well-formed requests may get 422.
    statuses = '["2xx", "404", "409", "422"]'
    (tmp_path / "schemathesis.toml").write_text(
        f"[checks.positive_data_acceptance]\nexpected-statuses = {statuses}"
    )
    command = [
        *(Path(sys.executable).with_name("schemathesis"), "run", f"{service.url}/openapi.json"),
        *("--checks=all", "--seed=0", "--max-examples=25"),
        f"{selection}-path-regex=signers|changes|reviews|decisions",
        f"--header=Authorization: Bearer {token}",
    ]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout


def test_limits_and_foreign_origins_are_enforced(service):
    limits = "--max-megabytes=0.5", "--max-megapixels=1", "--max-queue=2", "--max-rate=4"
    with run_server("serve", *service.options, *limits) as server:
        url = f"{server.url}/v1/verify"
        for headers in {"Origin": "https://a.example"}, {"Host": "a.example"}:
            response = post_form(url, GENUINE, REFERENCES, headers=headers)
            assert get_error(response) == (403, "foreign_origin")
        assert get_error(post_form(url, bytes(600_000), REFERENCES)) == (413, "request_too_large")
        part = b'--b\r\nContent-Disposition: form-data; name="questioned"; filename="a"\r\n\r\n'
        headers = {"Content-Type": "multipart/form-data; boundary=b"}
        chunked = requests.post(url, iter([part, bytes(600_000)]), headers=headers)
        assert get_error(chunked) == (413, "request_too_large")
        large_image = encode_image(np.zeros((1100, 1100), np.uint8))
        assert get_error(post_form(url, GENUINE, [large_image])) == (413, "too_many_pixels")

        def is_queue_full():
            with ThreadPoolExecutor(8) as pool:
                responses = pool.map(lambda _: post_form(url, GENUINE, REFERENCES), range(8))
                return any("queue_full" in response.text for response in responses)

        wait_until(is_queue_full, "a full queue", 60)
        with ThreadPoolExecutor(2) as pool:
            responses = list(pool.map(requests.post, [url] * 200))
        limited = next(response for response in responses if "rate_limited" in response.text)
        assert (limited.status_code, limited.headers["Retry-After"]) == (429, "1")
        wait_until(lambda: post_form(url, GENUINE, REFERENCES).ok, "the rate limit to reset")


def test_a_long_document_does_not_hold_the_pixel_budget(service):
    scan = make_scan()
    page = np.full((1000, 1000), np.median(scan), np.uint8)
    page[: scan.shape[0], : scan.shape[1]] = scan
    options = "--max-megapixels=1", "--max-megabytes=50"
    with run_server("serve", *service.options, *options) as server, ThreadPoolExecutor(1) as pool:
        url = f"{server.url}/v1/find"
        short_files = {"document": GENUINE.read_bytes()}
        assert requests.post(url, files=short_files).ok  # It loads the segmenter.
        long_files = {"document": encode_pages(*[page] * 30)}
        long_request = pool.submit(requests.post, url, files=long_files)
        wait_until(lambda: read_metrics(server)["inkproof_requests_in_flight",], "the long request")
        assert requests.post(url, files=short_files).status_code == 200
        assert read_metrics(server)["inkproof_requests_in_flight",] == 1
        assert len(long_request.result().json()["signatures"]) == 30


def test_the_service_follows_the_champion_and_survives_registry_errors(model_store, tmp_path):
    registry = model_store.registry
    workspace = model_store.workspace
    first, second, damaged = (
        register_bundle(model_store, write_bundle(tmp_path / "bundle", cells))
        for cells in (20, 40, 80)
    )
    pattern = f"artifacts/{registry.get_version(damaged).run_id}/**/encoder.onnx"
    next(workspace.mlflow.glob(pattern)).write_bytes(b"truncated")
    registry.set_alias("champion", first)
    client = inkproof.Client(workspace.root)
    expected_ratios = {
        f"champion (version {version})": client.verify(
            GENUINE, REFERENCES[:1], model=version
        ).log10_likelihood_ratio
        for version in (first, second)
    }
    first_name, second_name = expected_ratios
    with run_server("serve", "--workspace", workspace.root, "--refresh", 0.1) as server:

        def get_served_model():
            result = post_form(f"{server.url}/v1/verify", GENUINE, REFERENCES[:1]).json()
            expected = expected_ratios[result["model"]]
            assert result["log10_likelihood_ratio"] == pytest.approx(expected, abs=1e-3)
            return result["model"]

        assert get_served_model() == first_name
        with ThreadPoolExecutor(4) as pool:
            callers = [
                pool.submit(wait_until, lambda: get_served_model() == second_name, "the champion")
                for _ in range(4)
            ]
            registry.set_alias("champion", second)
        assert [caller.exception() for caller in callers] == [None] * 4
        registry.set_alias("champion", damaged)
        wait_until(lambda: "is damaged" in server.log(), "a warning about the bundle")
        assert get_served_model() == second_name
        (workspace.mlflow / "mlflow.db").unlink()
        wait_until(lambda: "has lost it" in server.log(), "a warning about the registry")
        assert get_served_model() == second_name


def test_a_kill_loses_no_confirmed_enrolment(service, tmp_path):
    confirmed = []
    numbers = count()
    with run_server("serve", "--workspace", tmp_path, *service.model_options) as server:
        url = f"{server.url}/v1/signers"

        def enrol_until_killed():
            with suppress(requests.RequestException):
                for signer in map(str, numbers):
                    if post_form(url, None, REFERENCES[:3], signer=signer).ok:
                        confirmed.append(signer)

        with ThreadPoolExecutor(4) as pool:
            for _ in range(4):
                pool.submit(enrol_until_killed)
            try:
                wait_until(lambda: len(confirmed) >= 10, "ten enrolments")
            finally:
                server.process.kill()
    reference_counts = inkproof.list_signers(workspace=tmp_path)
    assert set(confirmed) <= reference_counts.keys()
    assert set(reference_counts.values()) == {3}
