"""Promotions and rollbacks, and the tags that they leave on each version."""

import json
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

from sigmodels.data.manifest import HoldoutSet
from sigmodels.errors import BadInputError, InkproofError
from sigmodels.evaluation.selection.model_comparison import PromotionPolicy, compare_models
from sigmodels.evaluation.selection.promotion_checks import Promotion
from sigmodels.files import compute_sha256
from sigmodels.inference.model import VerificationModel
from sigmodels.inference.starter import load_starter
from sigmodels.registry.champion_history import Action, ChampionHistory
from sigmodels.registry.client import Registry
from sigmodels.registry.names import CHAMPION, VERIFIER_MODEL_NAME
from sigmodels.reports.model_card import render_model_card
from sigmodels.storage.blobs import BlobStore
from sigmodels.storage.images import ImageStore

REASON_TAG = "promotion"
OUTCOME_TAG = "promotion.outcome"
CHECKS_TAG = "promotion.checks"


@dataclass(frozen=True)
class Promoter:
    """Changes the champion in the name of `user`."""

    registry: Registry
    blobs: BlobStore
    user: str

    def promote(
        self,
        version: int,
        holdout: HoldoutSet,
        images: ImageStore,
        policy: PromotionPolicy,
        code_version: str,
    ) -> Promotion:
        """Compare `version` with the served model, and promote it if it passes.

        Args:
            version: The challenger.
            holdout: The writers on which the two models are compared.
            images: The store that holds their images.
            policy: The margins of the promotion checks.
            code_version: A hash of the comparison's code, for the key of the cached result.
        """

        def compare_with_champion(champion: int | None) -> Promotion:
            challenger = self.registry.load_model(version)
            baseline = self._load_champion(champion)
            key = challenger.bundle, baseline.bundle, baseline.name, holdout, policy, code_version
            cache = self.blobs[f"promotions/{compute_sha256(repr(key))}.json"]
            if cached := cache.read():
                return Promotion.model_validate_json(cached)
            result = compare_models(challenger, baseline, champion is None, holdout, images, policy)
            cache.write(result.model_dump_json().encode())
            return result

        return self.promote_if(version, compare_with_champion)

    def promote_if(self, version: int, compare: Callable[[int | None], Promotion]) -> Promotion:
        """Promote `version` if `compare`, given the champion's version, allows it."""
        return self._promote_version(version, compare, "promoted")

    def force_promotion(self, version: int, reason: str) -> Promotion:
        self.registry.load_model(version)  # A damaged bundle must not become the champion.
        promotion = Promotion(outcome="forced", reason=f"Forced by {self.user}: {reason}")
        return self._promote_version(version, lambda _: promotion, "forced", reason)

    def roll_back(self, reason: str) -> tuple[int, int | None]:
        """Return the replaced version and the restored one, which is None for the starter."""
        history = ChampionHistory(self.registry)
        state = history.get_state()
        if (replaced := state.champion) is None:
            raise BadInputError("There is no champion to roll back.")
        available = self.registry.list_versions().keys() - {replaced}
        champions = tuple(version for version in state.champions if version in available)
        restored = champions[-1] if champions else None
        self._load_champion(restored)  # A damaged bundle must not become the champion.
        if not history.commit_change(state, "rolled_back", champions, self.user, reason):
            raise BadInputError("The champion changed just now. See `models list`, and try again.")
        summary = f"Rolled back by {self.user}" + (f": {reason}" if reason else ".")
        self._record_outcome(replaced, Promotion(outcome="refused", reason=summary))
        return replaced, restored

    def was_rolled_back(self, version: int) -> bool:
        changes = ChampionHistory(self.registry).list_changes().values()
        actions = [change.action for change in changes if change.deposed == version]
        return actions[-1:] == ["rolled_back"] and self.registry.find_version(CHAMPION) != version

    def _promote_version(
        self,
        version: int,
        compare: Callable[[int | None], Promotion],
        action: Action,
        reason: str | None = None,
    ) -> Promotion:
        """If another promotion commits first, `compare` is called again with the new champion."""
        history = ChampionHistory(self.registry)
        while (state := history.get_state()).champion != version:
            promotion = compare(state.champion)
            if not promotion.promoted or history.commit_change(
                state, action, (*state.champions, version), self.user, reason or promotion.reason
            ):
                self._record_outcome(version, promotion)
                return promotion
        return Promotion(outcome="promoted", reason="It is the champion already.")

    def _load_champion(self, version: int | None) -> VerificationModel:
        return load_starter() if version is None else self.registry.load_model(version, CHAMPION)

    def _record_outcome(self, version: int, promotion: Promotion) -> None:
        tags = {REASON_TAG: promotion.reason, OUTCOME_TAG: promotion.outcome}
        if promotion.checks:  # A forced promotion keeps the tag of the checks that it overrode.
            tags[CHECKS_TAG] = json.dumps([check.model_dump() for check in promotion.checks])
        self.registry.set_tags(version, tags)
        with suppress(InkproofError):  # A rollback must work when the champion's files are damaged.
            bundle = self.registry.read_bundle(version)
            measured = self.registry.get_measurements(version)
            name = f"{VERIFIER_MODEL_NAME}, version {version}"
            model_card = render_model_card(name, bundle, measured, promotion)
            self.registry.set_description(version, model_card)
