"""The routes that find and verify signatures."""

from typing import Annotated

from fastapi import APIRouter, File, Form, Request, Response, UploadFile
from prometheus_client import Counter

from inkproof import BadInputError, FoundSignatures, Verification
from inkproof.api.serving import Document, check_reference_count
from inkproof.service.backend import Backend

VERDICT_COUNT = Counter("inkproof_verdicts", "Verdicts given.", ["verdict"])
DECISION_HEADER = {
    "X-Decision-Id": {"description": "The record's id, for a signer.", "schema": {"type": "string"}}
}
References = Annotated[
    list[UploadFile], File(description="A genuine signature. Repeat the field for more.")
]
Page = Annotated[int | None, Form(ge=1, description="Search only this page, from 1.")]
BoxText = Annotated[str, Form(description="LEFT,TOP,RIGHT,BOTTOM in fractions of the page.")]


def add_routes(router: APIRouter, backend: Backend) -> None:
    @router.post("/verify", responses={200: {"headers": DECISION_HEADER}})
    async def verify(
        request: Request,
        response: Response,
        questioned: Annotated[
            UploadFile, File(description="The questioned signature, or a whole document.")
        ],
        reference: References = [],  # noqa: B006
        signer: Annotated[str, Form(description="An enrolled signer, instead of references.")] = "",
        item: Annotated[str, Form(description="Your own number for the document.")] = "",
        page: Page = None,
        box: BoxText = "",
    ) -> Verification:
        """Verify a signature, as `inkproof verify --json` does."""
        if bool(signer) == bool(reference):
            raise BadInputError("Give either `reference` files or a `signer`.")
        check_reference_count(len(reference) or 1)

        def verify_documents(documents: list[Document]) -> Verification:
            return backend.client.verify(
                documents[0],
                documents[1:] or None,
                signer=signer or None,
                item=item,
                page=page,
                box=box,
                caller=request.state.caller,
                model=backend.watcher.model,
            )

        result = await backend.process_uploads([questioned, *reference], page, verify_documents)
        if result.decision:
            response.headers["X-Decision-Id"] = result.decision
        VERDICT_COUNT.labels(result.verdict).inc()
        return result

    @router.post("/find")
    async def find(
        document: Annotated[UploadFile, File(description="A scan, a photograph or a PDF.")],
        page: Page = None,
        box: BoxText = "",
    ) -> FoundSignatures:
        """List the signatures in a document, as `inkproof find --json` does."""
        return await backend.process_uploads(
            [document], page, lambda files: backend.client.find(files[0], page=page, box=box)
        )
