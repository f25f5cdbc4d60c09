"""Listing the registered verifiers, and choosing the champion."""

from collections.abc import Iterable, Sequence
from datetime import UTC, datetime
from pathlib import Path

from inkproof.api.client import Client
from inkproof.api.inputs import ModelName, PathLike, to_model_name, to_source_uris
from inkproof.api.results import PromotionResult
from pipelines.settings import build_settings
from pipelines.stacks.lookup import get_stack_key
from sigmodels.data.manifest import HoldoutSet
from sigmodels.data.validation import select_unambiguous_samples
from sigmodels.errors import BadInputError
from sigmodels.evaluation.selection.model_comparison import PromotionPolicy
from sigmodels.evaluation.selection.promotion_checks import Promotion
from sigmodels.host import get_current_user
from sigmodels.registry.champion_history import ChampionChange, ChampionHistory
from sigmodels.registry.client import Registry
from sigmodels.registry.export import export_bundle
from sigmodels.registry.names import BUNDLE_CHECKSUM_TAG
from sigmodels.registry.promotion import OUTCOME_TAG, REASON_TAG, Promoter
from sigmodels.registry.training_record import TrainingRecord
from sigmodels.signers.training_data import open_sources
from sigmodels.storage.data_import import import_signatures
from sigmodels.storage.images import ImageStore
from sigmodels.storage.leases import acquire_storage_lease
from sigmodels.types import FrozenModel
from steps.progress import track_progress
from steps.provenance import compute_ingestion_code_hash, compute_promotion_code_hash


class ListedVersion(FrozenModel):
    version: int
    aliases: list[str]
    created: str
    outcome: str | None
    reason: str | None
    bundle_checksum: str | None


class ModelList(FrozenModel):
    """The registered verifiers, and the history of the champion."""

    versions: list[ListedVersion]
    """Each `version`, with its `aliases`, when it was `created`, its promotion's `outcome`, and the
    `bundle_checksum` that its decisions record."""
    changes: list[ChampionChange]
    """Each promotion and rollback: its `action`, and `by` whom, `why` and `at` what time."""


class VersionPromotion(PromotionResult):
    version: int


def list_models(client: Client) -> ModelList:
    """List the registered versions, and the outcome of each one's promotion."""
    if not client.model_store.has_runs():
        return ModelList(versions=[], changes=[])
    registry = _open_registry(client)
    aliases = registry.get_aliases()
    versions = [
        ListedVersion(
            version=version,
            aliases=sorted(alias for alias in aliases if aliases[alias] == version),
            created=datetime.fromtimestamp(entry.creation_timestamp // 1000, UTC).isoformat(),
            outcome=entry.tags.get(OUTCOME_TAG),
            reason=entry.tags.get(REASON_TAG),
            bundle_checksum=entry.tags.get(BUNDLE_CHECKSUM_TAG),
        )
        for version, entry in registry.list_versions().items()
    ]
    changes = ChampionHistory(registry).list_changes()
    return ModelList(versions=versions, changes=list(changes.values()))


def get_model_card(client: Client, version: int | str) -> tuple[int, str]:
    """Return the number and the Markdown model card of `version`, a number or an alias."""
    registry = _open_registry(client)
    number = registry.require_version(str(version))
    return number, registry.get_version(number).description or ""


def promote(
    client: Client,
    version: int | str,
    *,
    judge_on: PathLike | Iterable[PathLike] = (),
    settings: Sequence[str] = (),
    force_because: str | None = None,
) -> VersionPromotion:
    """Compare a version with the served model, and make it the champion if it passes.

    Args:
        version: A version's number or alias.
        judge_on: Labelled data to compare on. Default: the test writers of the version's run.
        settings: `KEY=VALUE` overrides of the run's promotion settings.
        force_because: Skip the comparison, and record this reason with the user's name.

    Returns:
        The outcome, with the result of each check.
    """
    uris = to_source_uris(judge_on)
    if force_because and (uris or settings):
        raise BadInputError("--force skips the rule, so it takes neither --judge-on nor --set.")
    promoter = _create_promoter(client)
    number = promoter.registry.require_version(str(version))
    if force_because:
        promotion = promoter.force_promotion(number, force_because)
    else:
        with acquire_storage_lease(promoter.blobs):
            promotion = _compare_and_promote(client, promoter, number, uris, settings)
    if promotion.promoted:
        client.model_store.mark_champion_exists()
    return VersionPromotion(version=number, **dict(PromotionResult.from_promotion(promotion)))


def rollback(client: Client, reason: str = "") -> tuple[int, int | None]:
    """Restore the previous champion.

    Args:
        reason: The text to record with the user's name.

    Returns:
        The replaced version and the restored one, which is `None` for the starter.
    """
    return _create_promoter(client).roll_back(reason)


def export_model(client: Client, folder: PathLike, *, model: ModelName = None) -> str:
    """Write a model's bundle, and return the model's name.

    Args:
        folder: A new or empty directory.
        model: An alias, a version, a bundle's directory or `"starter"`. Default: the served model.
    """
    return export_bundle(to_model_name(model), client.model_store, Path(folder).absolute())


def _open_registry(client: Client) -> Registry:
    if not client.model_store.has_runs():
        raise BadInputError("No model has been trained in this workspace.")
    registry = client.model_store.registry
    registry.require_reachable()
    registry.tag_bundle_checksums()  # Versions that a 0.1.0 release registered lack the tag.
    return registry


def _create_promoter(client: Client) -> Promoter:
    return Promoter(_open_registry(client), client.model_store.blobs, get_current_user())


def _compare_and_promote(
    client: Client, promoter: Promoter, version: int, uris: list[str], settings: Sequence[str]
) -> Promotion:
    record = TrainingRecord.load(promoter.blobs, version)
    layers = [("its run", record.policy.model_dump(mode="json"))] if record else []
    policy = build_settings(PromotionPolicy, layers, settings)
    code_hash = compute_ingestion_code_hash()
    if uris:
        stack_key = get_stack_key(client.stack, client.workspace)
        sources = open_sources(uris, client.workspace, stack_key)
        with track_progress("Reading the images") as progress:
            manifest = import_signatures(sources, promoter.blobs, code_hash, progress)
        holdout = HoldoutSet.from_samples(select_unambiguous_samples(manifest)[0])
    elif record:
        holdout = record.holdout
    else:
        raise BadInputError(f"Version {version} has no test writers on record. Give --judge-on.")
    with track_progress("Comparing with the model in service"):
        images = ImageStore(promoter.blobs, code_hash)
        return promoter.promote(version, holdout, images, policy, compute_promotion_code_hash())
