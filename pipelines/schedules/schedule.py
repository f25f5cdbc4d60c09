"""A schedule and its state between runs, which are stored together in the artifact store."""

import re
from datetime import UTC, datetime
from pathlib import Path
from typing import Literal, Self
from urllib.parse import urlsplit

from cronsim import CronSim, CronSimError

from pipelines.stacks.definition import NAME_PATTERN
from sigmodels.data.sources import ENROLLED
from sigmodels.data.validation import SignatureCounts
from sigmodels.errors import BadInputError
from sigmodels.evaluation.audits.drift import Drift
from sigmodels.storage.blobs import Blob, BlobStore
from sigmodels.types import FrozenModel

Event = Literal["promoted", "trained", "unchanged", "overlap", "failed", "moved", "steady"]
_CRON_MACROS = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
    "@yearly": "0 0 1 1 *",
}


class ScheduledRun(FrozenModel):
    """The outcome of one run of a schedule."""

    event: Event
    text: str
    drift: Drift | None = None


OVERLAPPING_RUN = ScheduledRun(
    event="overlap", text="Another run is still going, so this one is skipped."
)


class ScheduleState(FrozenModel):
    fingerprint: str | None = None
    """The hash of the data, settings and code of the last completed training."""
    census: SignatureCounts | None = None
    """The data set counts of that training."""
    fired: datetime | None = None
    event: Event | None = None

    def format_last_run(self) -> str:
        return f"{self.fired:%Y-%m-%d %H:%M}: {self.event}" if self.fired else "never"


class Schedule(FrozenModel):
    format_version: Literal[1] = 1
    name: str
    cron: str
    sources: tuple[str, ...]
    judge_on: tuple[str, ...]
    preset: str | None
    config_file: Path | None
    assignments: tuple[str, ...]
    max_shrink_percent: float
    webhook: str | None
    monitor: bool = False
    memory: ScheduleState = ScheduleState()

    @property
    def runs_monitor(self) -> bool:
        return self.monitor or ENROLLED in self.sources

    @staticmethod
    def get_blob(blobs: BlobStore, name: str) -> Blob:
        if not re.fullmatch(NAME_PATTERN, name):
            raise BadInputError(
                f"{name!r} cannot name a schedule. "
                "Use up to 40 lowercase letters, digits and hyphens."
            )
        return blobs[f"schedules/{name}.json"]

    @classmethod
    def load(cls, name: str, blobs: BlobStore) -> Self:
        if not (content := cls.get_blob(blobs, name).read()):
            raise BadInputError(f"There is no schedule {name!r}. `schedule list` shows them.")
        return cls.model_validate_json(content)

    @classmethod
    def load_all(cls, blobs: BlobStore) -> list[Self]:
        names = sorted(name for name in blobs.list_sizes("schedules") if name.endswith(".json"))
        return [cls.model_validate_json(blobs[name].read_required()) for name in names]

    def save(self, blobs: BlobStore) -> None:
        self.get_blob(blobs, self.name).write(self.model_dump_json(indent=1).encode())

    def update_state(self, blobs: BlobStore, **fields: object) -> None:
        """Store `fields` of `ScheduleState` and the time, unless the schedule has been deleted."""
        if self.get_blob(blobs, self.name).exists():
            stored = self.load(self.name, blobs)
            state = stored.memory.model_copy(update=fields | {"fired": datetime.now(UTC)})
            stored.model_copy(update={"memory": state}).save(blobs)


def normalize_cron(expression: str) -> str:
    """Return `expression` as five fields that cron, Kubernetes and Kubeflow interpret alike."""
    fields = _CRON_MACROS.get(expression.strip(), expression).upper().split()
    try:
        if len(fields) != 5 or re.search(r"#|(?<!JU)L|\dW", " ".join(fields)):
            raise CronSimError("it needs five fields, without L, W or #")
        simulation = CronSim(" ".join(fields), datetime.now(UTC))
        next(simulation)
    except (CronSimError, StopIteration) as error:
        raise BadInputError(
            f"{expression!r} is not a cron expression that ever fires: {error}. "
            "Mondays at 03:00 are '0 3 * * 1'."
        ) from None
    day_fields = fields[2], fields[4]
    if "*" not in day_fields and any(field.startswith("*") for field in day_fields):
        raise BadInputError(
            f"{expression!r} restricts both the day of the month and the weekday, one of them with "
            "a *. Cron fires when both match, and Kubernetes when either does. Keep one of the "
            "two, or write a range such as 1-31/2, with which either match suffices everywhere."
        )
    if re.search(r"(?<!/)7", fields[4]):  # Kubernetes accepts Sunday only as 0.
        weekdays = {int(day) % 7 for day in simulation.weekdays}  # type: ignore[arg-type]
        fields[4] = ",".join(map(str, sorted(weekdays)))
    return " ".join(fields)


def validate_webhook_url(url: str | None) -> str | None:
    """Return `url`, or raise if it is not an HTTP or HTTPS URL."""
    if url is not None:
        parts = urlsplit(url)
        if parts.scheme not in {"http", "https"} or not parts.netloc:
            raise BadInputError("--webhook takes a URL that begins with https:// or http://.")
    return url
