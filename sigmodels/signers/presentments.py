"""Classifying a request on a file that has earlier decisions: a retry or a second presentment."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any, NamedTuple

import sqlalchemy as sql

from sigmodels.signers.history import Location, is_same_location
from sigmodels.signers.records import read_signature_outcomes, read_signature_records
from sigmodels.signers.schema import decisions

RETRY_WINDOW = timedelta(minutes=10)
"""Without item numbers to compare, a caller's repeat within this time is the same presentment."""

Presentment = list[sql.Row[Any]]
"""The decisions on one presentation of a signature, the oldest first."""

_SELECT_BY_DOCUMENT = decisions.select().where(decisions.c.document == sql.bindparam("document"))


class Request(NamedTuple):
    caller: str
    item: str | None
    time: datetime
    supersedes: Collection[str] = ()
    """Decisions that belong to this presentment whatever their age, as in a resumed batch."""


@dataclass(frozen=True)
class DocumentHistory:
    """The earlier decisions on one file for one signer, the oldest first."""

    connection: sql.Connection
    rows: Sequence[sql.Row[Any]]

    @classmethod
    def from_database(
        cls, connection: sql.Connection, signer: str, document: str
    ) -> "DocumentHistory":
        # Filtering by signer in SQL would make SQLite choose the less selective index.
        rows = connection.execute(_SELECT_BY_DOCUMENT, {"document": document})
        signer_rows = [row for row in rows if row.signer == signer]
        return cls(connection, sorted(signer_rows, key=lambda row: row.time))

    def find_forgery(self, location: Location) -> str | None:
        """Return the decision in which a reviewer found the signature at `location` forged."""
        for row in self.rows:
            if row.outcome == "forged" and not row.retry_of:
                outcomes = read_signature_outcomes(self.connection, row.id)
                for signature in read_signature_records(row):
                    is_forged = outcomes.get(signature.position) == "forged"
                    if is_forged and is_same_location(location, signature):
                        return row.id
        return None

    def match_presentment(
        self, location: Location, request: Request
    ) -> tuple[Presentment, Presentment]:
        """Group the decisions that judged the signature at `location` into presentments.

        Returns:
            The presentment that `request` continues, and the first presentment if that is another
            one. Either may be empty.
        """
        presentments: list[Presentment] = []
        for row in self.rows:
            if any(
                signature.is_judged and is_same_location(location, signature)
                for signature in read_signature_records(row)
            ):
                row_request = Request(row.caller, row.item, row.time, [row.retry_of])
                if presentment := _find_presentment(presentments, row_request):
                    presentment.append(row)
                else:
                    presentments.append([row])
        current = _find_presentment(presentments, request)
        return current, presentments[0] if presentments and presentments[0] is not current else []


def get_item_number(presentment: Presentment) -> str | None:
    """Return the first item number that a decision of `presentment` has."""
    return next((row.item for row in presentment if row.item), None)


def _find_presentment(presentments: Sequence[Presentment], request: Request) -> Presentment:
    """Return the presentment that `request` continues, or an empty list."""
    for presentment in presentments:
        has_item = request.item is not None and request.item == get_item_number(presentment)
        if has_item or any(row.id in request.supersedes for row in presentment):
            return presentment
    # The latest is tried first, so that an ambiguous request counts as the second presentment.
    for presentment in reversed(presentments):
        first = presentment[0]
        is_recent = request.caller == first.caller and request.time - first.time <= RETRY_WINDOW
        if is_recent and not (request.item and get_item_number(presentment)):
            return presentment
    return []
