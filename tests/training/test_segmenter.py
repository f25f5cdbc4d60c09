import mlflow
import numpy as np

from sigmodels.segmenter.runtime import Segmenter
from sigmodels.storage.workspace import Workspace
from tests.support.forking import run_inkproof
from tests.support.signatures import make_scan


def test_one_command_rebuilds_the_segmenter_and_logs_it(tmp_path):
    settings = "--set=signatures=8", "--set=detector_steps=2", "--set=separator_steps=40"
    workspace = Workspace(tmp_path / "home")
    run_inkproof("segmenter", "--out", tmp_path / "out", *settings, "--workspace", workspace.root)
    client = mlflow.MlflowClient(workspace.tracking_uri)
    (run,) = client.search_runs(["1"], "attributes.run_name = 'train_separator'")
    losses = [metric.value for metric in client.get_metric_history(run.info.run_id, "loss")]
    assert np.mean(losses[-10:]) < np.mean(losses[:10])
    assert sum(file.stat().st_size for file in (tmp_path / "out").iterdir()) < 1.3e6
    rebuilt = Segmenter(tmp_path / "out")
    assert rebuilt.run_separator(make_scan()).shape == (2, *make_scan().shape)
    assert np.isfinite(rebuilt.run_detector(make_scan(), 40_000).boxes).all()
