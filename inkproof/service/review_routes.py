"""The routes of the review queue and of the recorded decisions."""

from typing import Annotated

from fastapi import APIRouter, Form, Path, Query, Request

from inkproof import DecisionDetails, DecisionRecord, Resolution
from inkproof.api.serving import FrozenModel, Label, Verdict
from inkproof.api.signers import validate_text
from inkproof.service.backend import Backend

MAX_REVIEWER_LENGTH = 200
DecisionId = Annotated[str, Path(description="The `decision` that `/v1/verify` returned.")]
SignerFilter = Annotated[str | None, Query(description="Only this signer's.")]
After = Annotated[str | None, Query(description="The previous page's `next`.")]
Limit = Annotated[int, Query(ge=1, le=1000, description="The page size.")]
Confirm = Annotated[bool, Form(description="Store a new reference despite warnings about it.")]


class Reviews(FrozenModel):
    reviews: list[DecisionRecord]
    next: str | None
    """Pass it as `after` for the next page."""


class Decisions(FrozenModel):
    decisions: list[DecisionRecord]
    next: str | None
    """Pass it as `after` for the next page."""


def _get_cursor(records: list[DecisionRecord], limit: int) -> str | None:
    return records[-1].decision if len(records) == limit else None


def add_routes(router: APIRouter, backend: Backend) -> None:
    client = backend.client

    @router.get("/reviews")
    def list_reviews(
        signer: SignerFilter = None, after: After = None, limit: Limit = 100
    ) -> Reviews:
        """List the open reviews, the oldest first."""
        records = client.list_reviews(signer=signer, limit=limit, after=after)
        return Reviews(reviews=records, next=_get_cursor(records, limit))

    @router.post("/reviews/{decision}")
    def resolve(
        request: Request,
        decision: DecisionId,
        outcome: Annotated[Label, Form(description="The reviewer's finding.")],
        note: Annotated[str, Form(description="The reviewer's note.")] = "",
        reviewer: Annotated[str, Form(description="Their name, to record beside the token.")] = "",
        signature: Annotated[
            int | None,
            Form(ge=1, description="The `number`, in `signatures`, of the one that it is about."),
        ] = None,
        as_reference: Annotated[
            bool, Form(description="Add it to the references. This requires the admin token.")
        ] = False,
        confirm: Confirm = False,
        findings_seen: Annotated[
            int | None,
            Form(ge=0, description="Refuse unless the decision has this number of findings."),
        ] = None,
    ) -> Resolution:
        """Record a reviewer's finding. A correction is a new finding."""
        if as_reference:
            backend.access.authorize_caller(request, "admin")
        name = validate_text(reviewer, "A reviewer's name", MAX_REVIEWER_LENGTH).strip()
        return client.resolve(
            decision,
            outcome,
            note=note,
            signature=signature,
            as_reference=as_reference,
            confirm=confirm,
            findings_seen=findings_seen,
            reviewer=f"{name} ({request.state.caller})" if name else request.state.caller,
            supervisor=backend.access.is_admin(request),
            model=backend.watcher.model,
        )

    @router.get("/decisions")
    def list_decisions(
        signer: SignerFilter = None,
        since: Annotated[str | None, Query(description="From this date or time, in UTC.")] = None,
        until: Annotated[str | None, Query(description="Up to this time or day's end.")] = None,
        verdict: Annotated[Verdict | None, Query(description="Only this verdict.")] = None,
        item: Annotated[str | None, Query(description="Only this item's.")] = None,
        after: After = None,
        limit: Limit = 100,
    ) -> Decisions:
        """List the decisions that match, the newest first."""
        records = client.list_decisions(
            signer, since=since, until=until, verdict=verdict, item=item, limit=limit, after=after
        )
        return Decisions(decisions=records, next=_get_cursor(records, limit))

    @router.get("/decisions/{decision}")
    def show_decision(decision: DecisionId) -> DecisionDetails:
        """Return one decision, with its signatures and findings."""
        return client.show_decision(decision)
