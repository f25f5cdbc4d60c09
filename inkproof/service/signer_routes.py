"""The routes that enrol, list and erase signers."""

from typing import Annotated

from fastapi import APIRouter, Form, Path, Query, Request, Response
from starlette.convertors import PathConvertor, register_url_convertor

from inkproof import Enrolment
from inkproof.api.serving import Document, FrozenModel, check_reference_count
from inkproof.api.signers import MAX_ID_LENGTH, SignerChange
from inkproof.service.backend import Backend
from inkproof.service.review_routes import Confirm, Limit, SignerFilter
from inkproof.service.verification_routes import References

PENDING_ERASURE = {"description": "Erased here. `inkproof prune` must still erase training data."}


class _FullPathConvertor(PathConvertor):
    """Starlette's `path` drops a trailing line break, which would name another signer."""

    regex = r"[\s\S]*"


register_url_convertor("text", _FullPathConvertor())


class Signer(FrozenModel):
    id: str
    references: int


class Listing(FrozenModel):
    signers: list[Signer]
    next: str | None
    """Pass it as `after` for the next page."""


class Changes(FrozenModel):
    changes: list[SignerChange]


def add_routes(router: APIRouter, backend: Backend) -> None:
    client = backend.client

    @router.post("/signers", status_code=201)
    async def enrol(
        request: Request,
        signer: Annotated[
            str, Form(min_length=1, max_length=MAX_ID_LENGTH, description="Your id for the person.")
        ],
        reference: References,
        confirm: Confirm = False,
    ) -> Enrolment:
        """Enrol a new signer. The response is sent once everything is stored."""
        check_reference_count(len(reference))

        def enrol_documents(documents: list[Document]) -> Enrolment:
            model = backend.watcher.model
            actor = request.state.caller
            return client.enrol(signer, documents, confirm=confirm, model=model, actor=actor)

        return await backend.process_uploads(reference, None, enrol_documents)

    @router.get("/signers")
    def list_signers(
        after: Annotated[
            str, Query(pattern=r"^[^\x00]*$", description="The previous page's `next`.")
        ] = "",
        limit: Annotated[int, Query(ge=1, le=10_000, description="The page size.")] = 1000,
    ) -> Listing:
        """List the signers in the order of their ids."""
        counts = client.list_signers(after=after, limit=limit)
        signers = [Signer(id=signer, references=count) for signer, count in counts.items()]
        return Listing(signers=signers, next=signers[-1].id if len(signers) == limit else None)

    @router.delete("/signers/{signer:text}", status_code=204, responses={202: PENDING_ERASURE})
    def erase(
        request: Request,
        response: Response,
        signer: Annotated[
            str,
            Path(min_length=1, max_length=MAX_ID_LENGTH, description="The id, percent-encoded."),
        ],
    ) -> None:
        """Erase the signer with exactly this id. Their decisions stay, with no id or hash."""
        if not client.remove_signer(signer, actor=request.state.caller).complete:
            response.status_code = 202

    @router.get("/changes")
    def list_changes(signer: SignerFilter = None, limit: Limit = 100) -> Changes:
        """List who added, retired or restored references and erased signers, the newest first."""
        return Changes(changes=client.list_signer_changes(signer, limit=limit))
