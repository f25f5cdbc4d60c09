from datetime import UTC, datetime, timedelta

import pytest

from pipelines.config import load_config
from pipelines.schedules.schedule import normalize_cron
from pipelines.settings import read_assignments
from pipelines.stacks import pods
from pipelines.stacks.definition import Pod, StackDefinition
from pipelines.stacks.kubernetes import is_stuck
from sigmodels.errors import BadInputError
from sigmodels.parallel import get_cpu_count
from tests.support.command import TINY_CONFIG


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        (" 0  3 * * mon ", "0 3 * * MON"),
        ("@weekly", "0 0 * * 0"),
        ("0 0 * * 5-7", "0 0 * * 0,5,6"),
        ("*/15 0 1 jul *", "*/15 0 1 JUL *"),
    ],
)
def test_cron_expressions_are_normalized_to_the_form_that_every_scheduler_reads(
    expression, expected
):
    assert normalize_cron(expression) == expected


@pytest.mark.parametrize(
    "expression", ["", "weekly", "0 0 3 * * 1", "61 * * * *", "0 0 31 2 *", "0 0 L * *"]
)
def test_a_cron_expression_that_would_never_fire_is_refused(expression):
    with pytest.raises(BadInputError, match="not a cron expression"):
        normalize_cron(expression)


def test_a_file_of_settings_means_the_same_as_assignments(tmp_path):
    (file := tmp_path / "settings.yaml").write_text(TINY_CONFIG.read_text() + "seed: 3\n")
    assert load_config("cpu", None, read_assignments(file)) == load_config("cpu", file)


def test_a_stacks_misspelt_key_suggests_the_nearest(tmp_path):
    (file := tmp_path / "stack.yaml").write_text("training: {gpu: 2}")
    with pytest.raises(BadInputError, match=r"stack\.yaml.*Did you mean training\.gpus"):
        StackDefinition.from_file(file, [])


@pytest.mark.parametrize("expression", ["0 3 */2 * 1", "0 3 1 * */2", "0 3 *,5 * MON"])
def test_days_that_cron_and_kubernetes_read_differently_are_refused(expression):
    with pytest.raises(BadInputError, match="Kubernetes when either"):
        normalize_cron(expression)
    assert normalize_cron("0 3 1-31/2 * 1") == "0 3 1-31/2 * 1"


@pytest.mark.parametrize(
    ("reason", "minutes", "expected"),
    [
        ("ErrImagePull", 1, False),
        ("ImagePullBackOff", 9, False),
        ("ImagePullBackOff", 30, True),
        ("InvalidImageName", 0, True),
        ("ContainerCreating", 60, False),
    ],
)
def test_only_a_persistent_image_pull_failure_ends_a_run(reason, minutes, expected):
    assert is_stuck(reason, datetime.now(UTC) - timedelta(minutes=minutes)) == expected


def test_a_pods_thread_pools_follow_its_cpu_request(monkeypatch):
    for name, value in pods.build_thread_variables(Pod(cpus=1.5, memory="1Gi")).items():
        monkeypatch.setenv(name, value)
    assert get_cpu_count() == 1
