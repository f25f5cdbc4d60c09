"""A new training variant or verifier needs only its definition and a registry entry."""

import json
import os
import shutil
from pathlib import Path

from tests.support.command import TINY_CONFIG, run_inkproof

VARIANT_SOURCE = """
VARIANTS["faint"] = TrainingVariant("faint", "real, made fainter", augment=lambda batch: batch / 2)
"""
VERIFIER_SOURCE = """
from typing import Literal

from sigmodels.verifiers.pair_classifier import PairClassifierConfig


class NarrowConfig(PairClassifierConfig):
    kind: Literal["narrow"] = "narrow"
    widths: tuple[int, ...] = (8,)


class Narrow(PairClassifier):
    kind = "narrow"
    Config = NarrowConfig


VERIFIERS[Narrow.kind] = Narrow
"""


def test_a_run_trains_a_new_verifier_on_a_new_variant(synthetic_data, tmp_path):
    for package in "inkproof", "pipelines", "sigmodels", "steps":
        shutil.copytree(Path(__file__).parents[2] / package, tmp_path / "code" / package)
    for name, source in ("variants.py", VARIANT_SOURCE), ("registry.py", VERIFIER_SOURCE):
        module = tmp_path / "code/sigmodels/verifiers" / name
        module.write_text(module.read_text() + source)
    workspace = tmp_path / "workspace"
    options = "--config", TINY_CONFIG, "--set", "verifier.kind=narrow", "--workspace", workspace
    env = os.environ | {"PYTHONPATH": str(tmp_path / "code")}
    result = run_inkproof("train", synthetic_data, *options, "--json", env=env).json
    assert result["test"].keys() == {"real", "faint", "distorted", "generated", "invented", "mixed"}
    assert "Real, made fainter" in Path(result["report"]).read_text()
    spec = next((workspace / "mlflow").rglob("bundle/verifier.json"))
    assert json.loads(spec.read_text())["kind"] == "narrow"
