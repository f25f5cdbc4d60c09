"""The client, the functions that are derived from it, and its child processes."""

import inspect
import os
import pickle
import subprocess
import sys
from functools import partial

import pytest

import inkproof
from inkproof.api.child_process import run_in_child_process
from steps.progress import logger, track_progress, use_progress_listener
from tests.support.docs import ROOT
from tests.support.serving import EXAMPLES, REFERENCES


def test_clients_keep_their_workspaces_apart(tmp_path):
    first = inkproof.Client(tmp_path / "first")
    second = inkproof.Client(tmp_path / "second")
    first.enrol("ada", REFERENCES[:2])
    assert (first.list_signers(), second.list_signers()) == ({"ada": 2}, {})
    assert inkproof.list_signers(workspace=tmp_path / "first") == {"ada": 2}
    assert pickle.loads(pickle.dumps(first)).list_signers() == {"ada": 2}


def test_each_function_has_its_methods_parameters_and_the_clients(tmp_path):
    client = inkproof.Client(tmp_path)
    for name in filter(str.islower, inkproof.__all__):
        function = getattr(inkproof, name)
        expected = [*inspect.signature(getattr(client, name)).parameters, "stack", "workspace"]
        assert list(inspect.signature(function).parameters) == expected
        assert pickle.loads(pickle.dumps(function)) is function


def test_the_api_prints_nothing_and_sets_no_environment_variable(tmp_path, model_store):
    rows = f"signer,questioned\nada,{EXAMPLES / 'genuine.png'}"
    (tmp_path / "batch.csv").write_text(rows)
    (tmp_path / "roster.csv").write_text(f"signer,path\nada,{REFERENCES[0]}")
    code = """
import os, sys
before = dict(os.environ)
import inkproof
client = inkproof.Client(sys.argv[1])
client.enrol_roster("roster.csv")
assert client.verify_batch("batch.csv", "out.csv").errors == 0
client.list_models()
assert "mlflow" in sys.modules
changed = {name for name, _ in os.environ.items() ^ before.items()}
# OpenCV, threadpoolctl and scikit-learn set these when they are imported.
assert changed <= {"LD_LIBRARY_PATH", "KMP_DUPLICATE_LIB_OK", "KMP_INIT_AT_FORK"}, changed
"""
    model_store.registry.list_versions()  # This creates the registry.
    environment = {name: os.environ[name] for name in ("PATH", "HOME")}
    command = [sys.executable, "-c", code, model_store.workspace.root]
    process = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert (process.returncode, process.stdout, process.stderr) == (0, "", "")


def test_check_runs_its_pipeline_silently_and_reports_progress(tmp_path, synthetic_data, capfd):
    events = []
    result = inkproof.Client(tmp_path, progress=events.append).check(synthetic_data)
    genuine_count = len(list(synthetic_data.glob("*/genuine/*")))
    assert (result.writers, result.genuine, result.rejected) == (15, genuine_count, 0)
    assert {event.state for event in events} == {"started", "running", "finished"}
    assert capfd.readouterr() == ("", "")


def log_two_steps():
    print("A library prints this.", flush=True)
    os.environ["SET_IN_THE_CHILD"] = "1"
    with track_progress("Counting") as progress:
        logger.warning("Counting to %d.", 2)
        progress(1, 2)
        progress(2, 2)
    return os.getpid()


def test_a_child_process_relays_its_log_and_progress_and_prints_nothing(monkeypatch, caplog, capfd):
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    events = []
    with use_progress_listener(events.append):
        assert run_in_child_process(log_two_steps, always=True) != os.getpid()
    assert [(event.task, event.state, event.done) for event in events] == [
        ("Counting", "started", 0),
        ("Counting", "running", 1),
        ("Counting", "running", 2),
        ("Counting", "finished", 2),
    ]
    assert "Counting to 2." in caplog.messages
    assert capfd.readouterr() == ("", "")
    assert "SET_IN_THE_CHILD" not in os.environ


@pytest.mark.parametrize(
    ("function", "message"),
    [(partial(int, "two"), "ValueError: invalid literal"), (partial(os._exit, 9), "status 9")],
)
def test_a_failure_in_a_child_process_raises_an_error_that_describes_it(function, message):
    with pytest.raises(inkproof.InkproofError, match=message):
        run_in_child_process(function, always=True)


def test_a_misspelt_name_raises_an_attribute_error():
    with pytest.raises(AttributeError, match="verfy"):
        _ = inkproof.verfy
