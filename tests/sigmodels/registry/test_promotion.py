"""Promotions of real models, in a real registry."""

import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace

import numpy as np
import pytest
from sqlalchemy import Engine, event

from sigmodels.data.manifest import HoldoutSet
from sigmodels.errors import BadInputError, InkproofError
from sigmodels.evaluation.selection.model_comparison import PromotionPolicy, compare_models
from sigmodels.imaging.preprocessing import PreprocessingConfig
from sigmodels.inference.loader import load_model
from sigmodels.inference.scorer import Features, Scorer
from sigmodels.registry import promotion
from sigmodels.registry.champion_history import ChampionHistory
from sigmodels.registry.lookup import open_model
from sigmodels.registry.promotion import Promoter
from sigmodels.registry.watcher import ChampionWatcher
from sigmodels.storage.images import ImageStore
from tests.support.forking import run_inkproof
from tests.support.models import register_bundle, store_writers, write_bundle

POLICY = PromotionPolicy(evaluation={"references": (1, 3), "draws": 3})
POOR, FAIR, GOOD = 1, 4, 80
"""Numbers of local descriptors, which set a matcher's accuracy."""


@pytest.fixture
def registry(model_store):
    return model_store.registry


@pytest.fixture
def promoter(model_store):
    return Promoter(model_store.registry, model_store.blobs, "a test")


@pytest.fixture
def images(model_store):
    return ImageStore(model_store.blobs)


@pytest.fixture
def holdout(images):
    return HoldoutSet.from_samples(store_writers(images))


@pytest.fixture
def add_version(model_store, tmp_path):
    return lambda cells: register_bundle(model_store, write_bundle(tmp_path / "bundle", cells))


def test_only_a_better_model_is_promoted(model_store, promoter, holdout, images, add_version):
    promoter.force_promotion(add_version(FAIR), "the first champion")
    better, equal, worse = map(add_version, (GOOD, GOOD, POOR))
    outcomes = [
        promoter.promote(version, holdout, images, POLICY, "").outcome
        for version in (better, equal, worse)
    ]
    assert outcomes == ["promoted", "refused", "refused"]
    assert open_model(None, model_store).name == f"champion (version {better})"
    entry = model_store.registry.get_version(equal)
    assert "not better with 90% confidence" in entry.tags["promotion"]
    assert "paper and ink" in entry.tags["promotion.checks"]
    assert "- Fail: Its Cllr" in entry.description


@dataclass(frozen=True)
class BackgroundFeatures(Features):
    levels: np.ndarray


class BackgroundScorer(Scorer):
    """Makes no errors if the forgeries are on darker paper."""

    def encode(self, images):
        return BackgroundFeatures(np.median(images, axis=(1, 2)))

    def compare(self, references, questioned):
        return np.abs(references.levels[:, None] - questioned.levels)

    def pool(self, costs, reference_costs):
        return 3 - costs.mean(axis=0) / 10

    def compute_score_map(self, reference, questioned):
        raise NotImplementedError


def test_a_model_that_scores_the_background_is_refused(images, tmp_path):
    def set_background(scan, label):
        return (scan * ((160 if label == "forged" else 230) / np.median(scan))).astype(np.uint8)

    baseline = load_model(write_bundle(tmp_path / "bundle", GOOD), "baseline")
    holdout = HoldoutSet.from_samples(store_writers(images, transform=set_background))
    bundle = baseline.bundle.model_copy(update={"preprocessing": PreprocessingConfig(kind="grey")})
    shortcut = replace(baseline, bundle=bundle, verifier=BackgroundScorer())
    result = compare_models(shortcut, baseline, False, holdout, images, POLICY)
    passed = {check.name: check.passed for check in result.checks}
    assert (passed["cllr"], passed["paper and ink"]) == (True, False)
    assert compare_models(baseline, baseline, True, holdout, images, POLICY).promoted


def test_the_loser_of_a_race_is_compared_with_the_winner(
    registry, promoter, holdout, images, add_version, monkeypatch
):
    promoter.force_promotion(add_version(POOR), "the first champion")
    challengers = [add_version(GOOD), add_version(GOOD)]
    barrier = threading.Barrier(2)
    baseline_names = []

    def compare_and_wait(challenger, baseline, *arguments):
        result = compare_models(challenger, baseline, *arguments)
        baseline_names.append(baseline.name)
        if baseline.name == "champion (version 1)":
            barrier.wait(120)
        return result

    def promote_version(version):
        return promoter.promote(version, holdout, images, POLICY, str(version)).outcome

    monkeypatch.setattr(promotion, "compare_models", compare_and_wait)
    with ThreadPoolExecutor(2) as pool:
        outcomes = list(pool.map(promote_version, challengers))
    assert sorted(outcomes) == ["promoted", "refused"]
    winner = challengers[outcomes.index("promoted")]
    assert baseline_names == ["champion (version 1)"] * 2 + [f"champion (version {winner})"]
    assert ChampionHistory(registry).get_state().champions == (1, winner)
    assert registry.find_version("champion") == winner


@pytest.mark.parametrize("table", ["registered_model_aliases", "model_version_tags"])
def test_two_threads_can_apply_the_same_change(registry, add_version, table):
    version = add_version(POOR)
    history = ChampionHistory(registry)
    raced_tables = []

    def apply_first(connection, cursor, statement, parameters, *_):
        is_applying = {"champion", "applied"} & set(parameters)
        if statement.startswith(f"INSERT INTO {table}") and is_applying and not raced_tables:
            raced_tables.append(table)
            with ThreadPoolExecutor(1) as pool:
                pool.submit(history.get_state).result()

    event.listen(Engine, "before_cursor_execute", apply_first)
    try:
        assert history.commit_change(history.get_state(), "forced", (version,), "a test", "")
    finally:
        event.remove(Engine, "before_cursor_execute", apply_first)
    assert (raced_tables, registry.find_version("champion")) == ([table], version)


def test_a_crash_leaves_the_old_champion_serving(
    model_store, registry, promoter, add_version, monkeypatch
):
    old, new = map(add_version, (FAIR, GOOD))
    promoter.force_promotion(old, "the first champion")
    with monkeypatch.context() as patch:
        patch.setattr(registry, "set_alias", lambda *_: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            promoter.force_promotion(new, "it crashes before the alias moves")
    assert open_model(None, model_store).name == f"champion (version {old})"
    assert ChampionHistory(registry).get_state().champions == (old, new)
    assert registry.find_version("champion") == new


def test_rollback_works_from_a_damaged_champion(model_store, registry, promoter, add_version):
    for version in add_version(POOR), add_version(FAIR):
        promoter.force_promotion(version, "a test")
    damaged = add_version(GOOD)
    registry.set_alias("champion", damaged)  # As the MLflow UI does.
    pattern = f"artifacts/{registry.get_version(damaged).run_id}/**/weights.safetensors"
    next(model_store.workspace.mlflow.glob(pattern)).write_bytes(b"")
    assert [promoter.roll_back("it is damaged"), promoter.roll_back("")] == [(3, 2), (2, 1)]
    assert promoter.was_rolled_back(2)
    with pytest.raises(InkproofError, match="version 3 is damaged"):
        promoter.force_promotion(damaged, "a test")
    assert registry.find_version("champion") == 1


def test_rollback_skips_pruned_versions_and_ends_at_the_starter(
    model_store, registry, promoter, add_version
):
    for version in add_version(POOR), add_version(FAIR):
        promoter.force_promotion(version, "a test")
    registry.delete_version(1, "inkproof-verifier")
    watcher = ChampionWatcher(None, model_store)
    assert promoter.roll_back("too many false accepts") == (2, None)
    watcher.refresh_model()
    assert (open_model(None, model_store).name, watcher.model.name) == ("starter", "starter")
    with pytest.raises(BadInputError, match="no champion to roll back"):
        promoter.roll_back("")
    promoter.force_promotion(2, "a test")
    registry.delete_alias("champion")
    with pytest.raises(InkproofError, match="has lost it"):
        open_model(None, model_store)


def test_the_commands_record_the_user_and_the_reason(model_store, add_version, synthetic_data):
    def run_models(*arguments, status=0):
        options = "--workspace", model_store.workspace.root, "--json"
        return run_inkproof("models", *arguments, *options, status=status).json

    add_version(POOR)
    add_version(GOOD)
    assert "--reason" in run_models("promote", 1, "--force", status=2)["error"]
    assert run_models("promote", 1, "--force", "--reason", "a pilot")["outcome"] == "forced"
    assert "--judge-on" in run_models("promote", 2, status=2)["error"]
    settings = "--set", "evaluation={references: [3], draws: 2}"
    assert run_models("promote", 2, "--judge-on", synthetic_data, *settings)["promoted"]
    assert run_models("rollback", "--reason", "complaints") == {"champion": 1, "deposed": 2}
    listing = run_models("list")
    assert [version["aliases"] for version in listing["versions"]] == [["champion"], []]
    changes = listing["changes"]
    assert [change["action"] for change in changes] == ["forced", "promoted", "rolled_back"]
    assert changes[0]["why"] == "a pilot"
    assert "@" in changes[0]["by"]
