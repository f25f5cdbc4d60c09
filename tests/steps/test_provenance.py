import shutil
from importlib.metadata import version

import pytest

from steps import provenance
from steps.provenance import PACKAGES, compute_code_hash


def test_editing_a_module_changes_the_hash_of_the_steps_that_use_it(tmp_path, monkeypatch):
    for package in PACKAGES:
        shutil.copytree(provenance.ROOT / package, tmp_path / package)
    monkeypatch.setattr(provenance, "ROOT", tmp_path)
    steps = "validation", "preparation", "generation", "retraining", "evaluation"

    def find_invalidated_steps(file):
        before = {step: compute_code_hash.__wrapped__(f"steps.{step}") for step in steps}
        with (tmp_path / file).open("a") as source:
            source.write("\n")
        return {
            step for step in steps if compute_code_hash.__wrapped__(f"steps.{step}") != before[step]
        }

    assert find_invalidated_steps("sigmodels/diffusion/unet.py") == {"generation"}
    assert find_invalidated_steps("sigmodels/evaluation/metrics/error_rates.py") == {
        "evaluation",
        "retraining",
    }
    assert find_invalidated_steps("sigmodels/imaging/ink.py") >= set(steps) - {"validation"}
    assert find_invalidated_steps("sigmodels/inference/starter.json") == {"retraining"}
    assert find_invalidated_steps("inkproof/cli/mlflow_ui.py") == set()


@pytest.mark.parametrize(
    "library",
    ["opencv-python-headless", "scipy", "pywavelets", "onnxruntime", "pypdfium2", "torch"],
)
def test_upgrading_a_numerical_library_changes_the_hash(library, monkeypatch):
    before = compute_code_hash.__wrapped__("steps.evaluation")
    monkeypatch.setattr(provenance, "version", lambda name: version(name) + "1" * (name == library))
    assert compute_code_hash.__wrapped__("steps.evaluation") != before
