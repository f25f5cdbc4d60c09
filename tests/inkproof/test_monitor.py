import mlflow
import numpy as np
import pytest

from benchmarks.traffic import create_period, insert_decisions, simulate_traffic
from inkproof import BadInputError
from sigmodels.signers.database import Database
from sigmodels.signers.monitoring import compare_periods
from tests.support.command import run_inkproof
from tests.support.models import write_bundle
from tests.support.signatures import encode_image, make_scan
from tests.support.webhook import serve_webhook
from tests.support.workspace_client import WorkspaceClient


def list_drifted_metrics(seed, recent_counts=(0, 0), **recent_options):
    rng = np.random.default_rng(seed)
    earlier = create_period(simulate_traffic(rng, 1200), 12, 3)
    recent = create_period(simulate_traffic(rng, 300, **recent_options), *recent_counts)
    return [metric.name for metric in compare_periods(earlier, recent) if metric.moved]


def test_at_most_1_in_20_unchanged_periods_raises_an_alarm():
    assert sum(bool(list_drifted_metrics(seed, (3, 1))) for seed in range(100)) <= 5


def test_a_tenth_of_forgeries_and_every_other_change_is_detected():
    detections = [list_drifted_metrics(seed, forged_fraction=0.1) for seed in range(20)]
    assert sum("share of forged verdicts" in names for names in detections) >= 18
    assert list_drifted_metrics(0, bitonal=True) == ["share of 1-bit scans"]
    assert list_drifted_metrics(0, (30, 12)) == [
        "share of unreadable files",
        "share of overturned verdicts",
    ]


def test_the_command_logs_to_mlflow_and_a_schedule_calls_its_webhook(model_store):
    def run_json(*arguments, **options):
        workspace = model_store.workspace.root
        return run_inkproof(*arguments, "--json", "--workspace", workspace, **options).json

    rng = np.random.default_rng(0)
    database = Database.from_workspace(model_store.workspace)
    insert_decisions(database, simulate_traffic(rng, 600), (30, 8), seed=1)
    insert_decisions(database, simulate_traffic(rng, 200, bitonal=True), (6, 0), seed=2)
    result = run_json("monitor", status=1)
    assert result["findings"] == ["The share of 1-bit scans rose from 0.0% to 100.0%."]
    mlflow_run = mlflow.MlflowClient(model_store.tracking_uri).get_run(result["mlflow_run"])
    assert mlflow_run.data.metrics["recent_decisions"] == 200
    with serve_webhook() as (url, payloads):
        run_json("schedule", "create", "watch", "--monitor", "--cron", "@daily", "--webhook", url)
        assert run_json("schedule", "run", "watch")["event"] == "moved"
    assert [payload["event"] for payload in payloads] == ["moved"]


def test_it_reports_bitonal_scans_unreadable_files_and_the_challengers_verdicts(tmp_path):
    client = WorkspaceClient(tmp_path / "home").enrol_writer()
    assert "too few" in client.monitor(track=False).findings[0]
    for number in range(10, 30):
        client.verify_sample(number)
    for number in range(30, 50):
        bitonal_scan = np.uint8(255) * (make_scan(1, number) > 190)
        verification = client.verify(encode_image(bitonal_scan), signer="ada")
        with pytest.raises(BadInputError):
            client.verify(b"truncated", signer="ada")
    client.resolve(verification.decision, "forged")
    challenger = write_bundle(tmp_path / "bundle", 6)
    result = client.monitor(recent=20, earlier=20, challenger=challenger, track=False)
    drifted = {metric.name for metric in result.measures if metric.moved}
    assert drifted >= {"share of 1-bit scans", "share of unreadable files"}
    assert sum(change.decisions for change in result.challenger) == 20
    assert sum(change.found_forged for change in result.challenger) == 1
