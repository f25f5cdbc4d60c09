import base64
import json
import os
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from pipelines import environment
from pipelines.stacks.lookup import open_serving_store, open_stack
from sigmodels.storage.workspace import Workspace
from sigmodels.telemetry import TELEMETRY_OPT_OUTS, disable_telemetry


def test_a_child_process_gets_no_server_of_the_user_and_no_telemetry(monkeypatch):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", "sqlite:///users.db")
    monkeypatch.setenv("ZENML_ANALYTICS_OPT_IN", "true")
    monkeypatch.setenv("OPENBLAS_NUM_THREADS", "3")
    before = dict(os.environ)
    variables = environment.build_child_environment()
    assert "MLFLOW_TRACKING_URI" not in variables
    assert variables.items() >= TELEMETRY_OPT_OUTS.items()
    assert variables["OPENBLAS_NUM_THREADS"] == "3"
    assert os.environ == before


def test_disabling_telemetry_restores_the_environment(monkeypatch):
    monkeypatch.setenv("GX_ANALYTICS_ENABLED", "true")
    monkeypatch.delenv("FLWR_TELEMETRY_ENABLED")
    before = dict(os.environ)
    with disable_telemetry():
        assert os.environ.items() >= TELEMETRY_OPT_OUTS.items()
    assert os.environ == before


def test_a_stack_cannot_be_opened_in_the_callers_process(tmp_path):
    before = dict(os.environ)
    with pytest.raises(RuntimeError, match="run_in_child"), open_stack(None, Workspace(tmp_path)):
        pass
    assert os.environ == before


def test_registry_credentials_reach_the_server_but_not_the_environment(monkeypatch, tmp_path):
    authorizations = set()

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            authorizations.add(self.headers["Authorization"])
            self.send_response(200)
            self.end_headers()
            self.wfile.write(b"{}")

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        monkeypatch.setenv("INKPROOF_REGISTRY_URL", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("INKPROOF_REGISTRY_USERNAME", "reader")
        monkeypatch.setenv("INKPROOF_REGISTRY_PASSWORD", "p@ss/word")
        try:
            assert open_serving_store(None, Workspace(tmp_path)).registry.list_versions() == {}
        finally:
            server.shutdown()
    assert authorizations == {f"Basic {base64.b64encode(b'reader:p@ss/word').decode()}"}
    assert "MLFLOW_TRACKING_PASSWORD" not in os.environ


def test_the_python_api_prints_nothing_and_leaves_the_environment_unchanged(model_store):
    script = """
import json, os, sys
import cv2, sklearn  # These set variables of their own on import.
before = dict(os.environ)
import inkproof
inkproof.list_models(workspace=sys.argv[1])
inkproof.Client(sys.argv[1]).prune()
changed = {name for name, _ in before.items() ^ os.environ.items()}
print(json.dumps([sorted(changed), "zenml" in sys.modules]))
"""
    # DO_NOT_TRACK stays, so that a failure of this test sends nothing.
    variables = {"PATH": os.environ["PATH"], "DO_NOT_TRACK": "1"}
    command = [sys.executable, "-c", script, model_store.workspace.root]
    result = subprocess.run(command, env=variables, capture_output=True, text=True)
    assert result.stderr == ""
    assert json.loads(result.stdout) == [[], False]
