"""An append-only journal of the changes of champion.

MLflow has no compare-and-set for aliases, but it numbers new versions serially. So each change is
a version of a separate registered model, and names the revision that it follows. Of two changes
that follow the same revision, the first is committed. The alias `champion` mirrors the journal.
"""

from datetime import UTC, datetime
from typing import Literal, NamedTuple

from sigmodels.registry.client import Registry
from sigmodels.registry.names import CHAMPION, HISTORY_MODEL_NAME
from sigmodels.types import FrozenModel

Action = Literal["promoted", "forced", "rolled_back"]
CHANGE_TAG = "change"
APPLIED_TAG = "applied"


class ChampionChange(FrozenModel):
    follows: int
    action: Action
    line: tuple[int, ...]
    """The rollback targets, and last the new champion. It is empty for the starter."""
    deposed: int | None
    by: str
    why: str
    at: datetime


class ChampionState(NamedTuple):
    revision: int
    champions: tuple[int, ...]

    @property
    def champion(self) -> int | None:
        return self.champions[-1] if self.champions else None


class ChampionHistory:
    def __init__(self, registry: Registry) -> None:
        self._registry = registry

    def list_changes(self) -> dict[int, ChampionChange]:
        """Return the committed changes by revision, the oldest first."""
        committed: dict[int, ChampionChange] = {}
        for revision, entry in self._registry.list_versions(HISTORY_MODEL_NAME).items():
            change = ChampionChange.model_validate_json(entry.tags[CHANGE_TAG])
            if change.follows == next(reversed(committed), 0):
                committed[revision] = change
        return committed

    def ends_with_starter(self) -> bool:
        """Return whether the last change rolled back to the starter. It writes nothing."""
        return [change.line for change in self.list_changes().values()][-1:] == [()]

    def get_state(self) -> ChampionState:
        """Return the state, after applying a change whose process died before it set the alias."""
        state = self._apply_last_change()
        alias_version = self._registry.find_version(CHAMPION)
        if alias_version is None or alias_version == state.champion:
            return state
        # An alias that was set in the MLflow UI counts as a promotion.
        return ChampionState(state.revision, (*state.champions, alias_version))

    def commit_change(
        self,
        expected: ChampionState,
        action: Action,
        champions: tuple[int, ...],
        user: str,
        reason: str,
    ) -> bool:
        """Append a change. Return False, with no effect, if the state is no longer `expected`."""
        change = ChampionChange(
            follows=expected.revision,
            action=action,
            line=champions,
            deposed=expected.champion,
            by=user,
            why=reason,
            at=datetime.now(UTC),
        )
        model = self._registry.get_version((champions or expected.champions)[-1])
        tags = {CHANGE_TAG: change.model_dump_json()}
        revision = self._registry.add_version(
            HISTORY_MODEL_NAME, str(model.source), str(model.run_id), tags
        )
        self._apply_last_change()
        return revision in self.list_changes()

    def _apply_last_change(self, force: bool = False) -> ChampionState:
        revision, change = max(self.list_changes().items(), default=(0, None))
        if change is None:
            return ChampionState(0, ())
        tags = self._registry.get_version(revision, HISTORY_MODEL_NAME).tags
        if force or APPLIED_TAG not in tags:
            if change.line:
                self._registry.set_alias(CHAMPION, change.line[-1])
            else:
                self._registry.delete_alias(CHAMPION)
            self._registry.set_tags(revision, {APPLIED_TAG: "true"}, HISTORY_MODEL_NAME)
            if max(self.list_changes()) != revision:  # This may have overwritten a later alias.
                return self._apply_last_change(force=True)
        return ChampionState(revision, change.line)
