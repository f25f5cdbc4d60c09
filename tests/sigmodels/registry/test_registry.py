"""Registering models, and resolving their names."""

import base64
from pathlib import Path
from unittest.mock import Mock

import mlflow
import pandas as pd
import pytest
from mlflow.exceptions import MlflowException

import inkproof
from sigmodels.registry.lookup import open_model
from sigmodels.registry.model_store import ModelStore
from tests.support.models import register_bundle, write_bundle
from tests.support.serving import EXAMPLES, REFERENCES, find_free_port


@pytest.mark.parametrize("alias", ["champion", "staging"])
def test_a_directory_does_not_shadow_an_alias(model_store, tmp_path, monkeypatch, alias):
    version = register_bundle(model_store, write_bundle(tmp_path / "bundle", 4, "registered"))
    model_store.registry.set_alias(alias, version)
    write_bundle(tmp_path / alias, 4, "directory")
    monkeypatch.chdir(tmp_path)
    client = inkproof.Client(model_store.workspace.root)
    sources = [
        client.load_model(name).bundle.provenance for name in (alias, f"./{alias}", Path(alias))
    ]
    assert sources == ["registered", "directory", "directory"]


def test_an_unset_builtin_alias_never_names_a_directory(model_store, tmp_path, monkeypatch):
    for name in "champion", "exported":
        write_bundle(tmp_path / name, 4)
    monkeypatch.chdir(tmp_path)
    with pytest.raises(inkproof.BadInputError, match=r"write \./champion"):
        open_model("champion", model_store)
    names = [open_model(name, model_store).name for name in (None, "exported")]
    assert names == ["starter", "exported"]


def test_a_new_version_has_its_decisions_checksum_and_loads_through_pyfunc(model_store, tmp_path):
    registry = model_store.registry
    run_id = registry.log_run("inkproof", (tmp_path / "artifacts").as_uri(), {}, "")
    version = registry.register_verifier(write_bundle(tmp_path / "bundle", 4), run_id, [], {})
    assert registry.get_aliases() == {}
    client = inkproof.Client(model_store.workspace.root)
    client.enrol("ada", REFERENCES, confirm=True, model=version)
    expected = client.verify(EXAMPLES / "forged.png", signer="ada", model=version)
    entry = registry.get_version(version)
    assert entry.tags["bundle_checksum"] == client.show_decision(expected.decision).bundle_checksum

    (script,) = tmp_path.glob("artifacts/**/*.py")
    assert "sigmodels" not in script.read_text()
    questioned, *references = (
        base64.b64encode(path.read_bytes()).decode()
        for path in (EXAMPLES / "forged.png", *REFERENCES)
    )
    trial = pd.DataFrame({"questioned": [questioned], "references": [references]})
    model = mlflow.pyfunc.load_model(entry.source)
    actual = model.predict(trial)
    assert actual.columns.tolist() == model.metadata.get_output_schema().input_names()
    assert actual.loc[0, "verdict"] == expected.verdict
    assert actual.loc[0, "reason_codes"] == list(expected.reason_codes)


def test_an_unreachable_registry_is_named_without_its_password():
    address = f"127.0.0.1:{find_free_port()}"
    with pytest.raises(inkproof.InkproofError) as raised:
        open_model(None, ModelStore(f"http://reader:secret@{address}", ""))
    assert str(raised.value).startswith(f"The model registry at http://{address} is unreachable")
    assert "secret" not in str(raised.value)


def test_a_denied_write_is_not_retried(model_store, monkeypatch):
    error = MlflowException("Denied.", mlflow.protos.databricks_pb2.PERMISSION_DENIED)
    write = Mock(side_effect=error)
    monkeypatch.setattr(model_store.registry.client, "set_registered_model_alias", write)
    with pytest.raises(MlflowException, match="Denied"):
        model_store.registry.set_alias("champion", 1)
    assert write.call_count == 1
