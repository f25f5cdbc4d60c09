"""Errors as JSON, with a status and a stable code."""

import logging
import traceback
from collections.abc import Mapping
from http import HTTPStatus

from starlette.exceptions import HTTPException
from starlette.responses import JSONResponse

from inkproof import BadInputError
from inkproof.api.reviews import ConcurrentFindingError, UnknownDecisionError
from inkproof.api.serving import FrozenModel, MissingSignatureError, UnreadableDocumentError
from inkproof.api.signers import (
    DatabaseError,
    DuplicateSignerError,
    UnconfirmedError,
    UnknownSignerError,
)

logger = logging.getLogger("inkproof")

ERROR_CODES = {
    "bad_request": (400, "The body is malformed."),
    "invalid_token": (401, "The token is missing or unknown."),
    "wrong_role": (403, "The token is for another role."),
    "foreign_origin": (403, "No tokens are set, and the call comes from a web page."),
    "not_found": (404, "There is no such route."),
    "unknown_signer": (404, "There is no signer with this id."),
    "unknown_decision": (404, "There is no decision with this id."),
    "method_not_allowed": (405, "The route does not take this method."),
    "upload_timeout": (408, "The body arrived too slowly."),
    "duplicate_signer": (409, "The id is enrolled already."),
    "concurrent_finding": (409, "The decision was resolved in the meantime."),
    "request_too_large": (413, "The body has too many bytes."),
    "too_many_pixels": (413, "The images have too many pixels."),
    "invalid_input": (422, "A field cannot be used."),
    "unreadable_document": (422, "A file cannot be read."),
    "no_signature": (422, "A file has no signature."),
    "confirmation_required": (422, "A reference is doubtful, and `confirm` was not set."),
    "rate_limited": (429, "The token has exceeded its request rate."),
    "queue_full": (429, "Too many requests are waiting."),
    "pixel_budget_busy": (429, "Other requests are decoding large images."),
    "internal_error": (500, "The service failed. Nothing was decided."),
    "database_unavailable": (
        503,
        "The database is unreachable, locked or full. Nothing was decided.",
    ),
    "workers_stalled": (503, "Every worker is blocked."),
}
"""The status and the meaning of each code."""
_CODES_BY_EXCEPTION = {  # A subclass must come before its base.
    UnknownSignerError: "unknown_signer",
    UnknownDecisionError: "unknown_decision",
    DuplicateSignerError: "duplicate_signer",
    ConcurrentFindingError: "concurrent_finding",
    UnconfirmedError: "confirmation_required",
    MissingSignatureError: "no_signature",
    UnreadableDocumentError: "unreadable_document",
    BadInputError: "invalid_input",
}


class ErrorBody(FrozenModel):
    error: str
    reason_codes: list[str]


class ServiceError(HTTPException):
    """An error with a key of `ERROR_CODES`, whose meaning is the default message."""

    def __init__(
        self, code: str, message: str | None = None, headers: Mapping[str, str] | None = None
    ) -> None:
        status, meaning = ERROR_CODES[code]
        super().__init__(status, message or meaning, headers)
        self.code = code


def build_error_response(exception: Exception) -> JSONResponse:
    """A message may name a signer or a file, so it goes to the caller and never to the log."""
    error = exception if isinstance(exception, HTTPException) else _to_service_error(exception)
    default_code = HTTPStatus(error.status_code).name.lower()  # For the errors of the router.
    code = error.code if isinstance(error, ServiceError) else default_code
    body = ErrorBody(error=error.detail.encode(errors="replace").decode(), reason_codes=[code])
    return JSONResponse(body.model_dump(), error.status_code, error.headers)


def _to_service_error(error: Exception) -> ServiceError:
    for exception_type, code in _CODES_BY_EXCEPTION.items():
        if isinstance(error, exception_type):
            return ServiceError(code, str(error))
    if isinstance(error, DatabaseError):
        logger.error("%s", error)
        return ServiceError("database_unavailable")
    stack = "".join(traceback.format_tb(error.__traceback__))
    logger.error("%s at\n%s", type(error).__name__, stack)
    return ServiceError("internal_error")
