"""The FastAPI application, with its probes and its OpenAPI description."""

from importlib.metadata import version
from typing import Any

from fastapi import APIRouter, Depends, FastAPI, Request, Response, Security
from fastapi.exceptions import RequestValidationError
from fastapi.security import HTTPBearer
from prometheus_client import CONTENT_TYPE_LATEST, Gauge, generate_latest
from starlette.exceptions import HTTPException

from inkproof import BadInputError, Client
from inkproof.api.serving import ChampionWatcher, FrozenModel, get_cpu_count
from inkproof.api.signers import DatabaseError
from inkproof.service import review_routes, signer_routes, verification_routes
from inkproof.service.access import AccessPolicy
from inkproof.service.backend import Backend
from inkproof.service.errors import ERROR_CODES, ErrorBody, ServiceError, build_error_response
from inkproof.service.field_validation import reject_unused_fields
from inkproof.service.limits import Limits, RequestLimiter
from inkproof.service.middleware import RequestMiddleware
from inkproof.service.scheduler import Scheduler

MODEL_STATUS = Gauge("inkproof_model", "1 while it is up to date, 0 after an error.", ["name"])
READINESS_STALL_SECONDS = 30
LIVENESS_STALL_SECONDS = 120


class Health(FrozenModel):
    model: str


def create_app(
    client: Client, watcher: ChampionWatcher, access: AccessPolicy, limits: Limits
) -> FastAPI:
    # Swagger's and ReDoc's pages would load their scripts from the internet.
    app = FastAPI(
        title="Inkproof",
        version=version("inkproof"),
        docs_url=None,
        redoc_url=None,
        redirect_slashes=False,
    )
    error_responses: dict[int | str, Any] = {}
    for code, (status, meaning) in ERROR_CODES.items():
        response = error_responses.setdefault(status, {"model": ErrorBody, "description": ""})
        response["description"] += f"`{code}`: {meaning} "
    dependencies = [Depends(reject_unused_fields)]
    if access.has_tokens:
        dependencies.insert(0, Security(HTTPBearer(auto_error=False)))
    router = APIRouter(prefix="/v1", dependencies=dependencies, responses=error_responses)
    scheduler = Scheduler(get_cpu_count(), limits.max_queue, round(limits.max_megapixels * 1e6))
    for module in verification_routes, signer_routes, review_routes:
        module.add_routes(router, Backend(client, watcher, access, scheduler))

    @app.get("/healthz", responses={503: error_responses[503]})
    async def healthz() -> Health:
        """Check that the workers make progress, and name the served model."""
        if scheduler.stalled_seconds > LIVENESS_STALL_SECONDS:
            raise ServiceError("workers_stalled")
        return Health(model=watcher.model.name)

    @app.get("/readyz", responses={503: error_responses[503]})
    def readyz() -> Health:
        """Check that a decision could be made and recorded. The registry need not be reachable."""
        if scheduler.stalled_seconds > READINESS_STALL_SECONDS:
            raise ServiceError("workers_stalled")
        try:
            client.require_writable_database()
        except DatabaseError:
            raise ServiceError("database_unavailable") from None
        return Health(model=watcher.model.name)

    @app.get("/metrics", response_class=Response, responses={200: {"content": {"text/plain": {}}}})
    async def metrics() -> Response:
        """Report counts and latencies for Prometheus."""
        MODEL_STATUS.clear()
        MODEL_STATUS.labels(watcher.model.name).set(not watcher.last_error)
        return Response(generate_latest(), media_type=CONTENT_TYPE_LATEST)

    @app.exception_handler(RequestValidationError)
    async def handle_validation_error(_: Request, error: RequestValidationError) -> Response:
        messages = (f"`{detail['loc'][:2][-1]}`: {detail['msg']}." for detail in error.errors())
        return build_error_response(BadInputError(" ".join(messages)))

    @app.exception_handler(HTTPException)
    async def handle_http_error(request: Request, error: HTTPException) -> Response:
        if error.status_code == 405 and request.url.path == "/v1/signers":
            error.headers = {"Allow": "GET, POST"}  # Starlette lists only the first route's.
        return build_error_response(error)

    app.include_router(router)
    app.add_middleware(RequestMiddleware, access, RequestLimiter(limits))
    return app
