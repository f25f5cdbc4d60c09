"""The service's scheduler, and the probes that watch it."""

import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest
from starlette.testclient import TestClient

import inkproof
from inkproof.service import routes, scheduler
from inkproof.service.access import AccessPolicy
from inkproof.service.limits import Limits
from tests.support.serving import EXAMPLES
from tests.support.waiting import wait_until


@pytest.mark.parametrize("core_count", [1, 2])
def test_a_short_request_runs_between_the_pages_of_a_long_one(core_count, monkeypatch):
    monkeypatch.setattr(scheduler, "TIME_SLICE_SECONDS", -1)
    shared = scheduler.Scheduler(core_count, max_requests=2, max_pixels=100)
    long_started = threading.Event()
    short_finished = threading.Event()

    def read_long_document():
        for _ in range(1000):
            with shared.reserve_pixels(100):
                long_started.set()
                if short_finished.wait(0.01):
                    return "overtaken"
        return "not overtaken"

    def read_short_document():
        with shared.reserve_pixels(1):
            short_finished.set()

    async def run_both():
        long_request = asyncio.create_task(shared.run_request(read_long_document))
        await asyncio.to_thread(long_started.wait)
        await shared.run_request(read_short_document)
        return await long_request

    with ThreadPoolExecutor(1) as pool:  # Playwright keeps an event loop in the main thread.
        assert pool.submit(asyncio.run, run_both()).result() == "overtaken"


def test_the_probes_fail_while_every_worker_is_blocked(tmp_path, monkeypatch):
    monkeypatch.setattr(routes, "get_cpu_count", lambda: 1)
    monkeypatch.setattr(routes, "READINESS_STALL_SECONDS", 0.1)
    monkeypatch.setattr(routes, "LIVENESS_STALL_SECONDS", 0.1)
    client = inkproof.Client(tmp_path)
    unblocked = threading.Event()
    find = client.find
    client.find = lambda *arguments, **options: unblocked.wait() and find(*arguments, **options)
    watcher = SimpleNamespace(model=client.load_model())
    app = routes.create_app(client, watcher, AccessPolicy({}), Limits(25, 200, 4, 26))
    with TestClient(app, base_url="http://localhost") as service, ThreadPoolExecutor(1) as pool:
        files = {"document": (EXAMPLES / "genuine.png").read_bytes()}
        blocked = pool.submit(service.post, "/v1/find", files=files)
        try:
            wait_until(lambda: service.get("/healthz").status_code == 503, "a failed probe", 30)
            response = service.get("/readyz")
        finally:
            unblocked.set()
        assert (response.status_code, response.json()["reason_codes"]) == (503, ["workers_stalled"])
        assert blocked.result().status_code == 200
        assert [service.get(path).status_code for path in ("/healthz", "/readyz")] == [200, 200]
