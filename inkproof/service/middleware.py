"""Authorization, admission control, metrics and logging for every API request."""

import logging
import time

from prometheus_client import Counter, Gauge, Histogram
from starlette.requests import ClientDisconnect, Request
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from inkproof.service.access import AccessPolicy, Role
from inkproof.service.errors import build_error_response
from inkproof.service.limits import RequestLimiter

logger = logging.getLogger("inkproof")
REQUEST_COUNT = Counter("inkproof_requests", "Requests answered.", ["route", "status"])
REQUEST_SECONDS = Histogram("inkproof_request_seconds", "From arrival to response.", ["route"])
QUEUE_LENGTH = Gauge("inkproof_requests_in_flight", "Requests that are queued or running.")
ROUTE_ROLES: dict[str, Role] = {
    "verify": "verify",
    "find": "verify",
    "reviews": "review",
    "decisions": "review",
    "signers": "admin",
    "changes": "admin",
}


class RequestMiddleware:
    def __init__(self, app: ASGIApp, access: AccessPolicy, limiter: RequestLimiter) -> None:
        self._app = app
        self._access = access
        self._limiter = limiter
        QUEUE_LENGTH.set_function(lambda: limiter.queue_length)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http" or not scope["path"].startswith("/v1/"):
            await self._app(scope, receive, send)
            return
        request = Request(scope)
        start_time = time.monotonic()
        status = 499  # The client disconnected.
        routes = (name for name in ROUTE_ROLES if scope["path"].startswith(f"/v1/{name}"))
        route = next(routes, "verify")

        async def send_and_record_status(message: Message) -> None:
            nonlocal status
            status = message.get("status", status)
            await send(message)

        try:
            caller = self._access.authorize_caller(request, ROUTE_ROLES[route])
            request.state.caller = f"service: {caller} at {request.client and request.client.host}"
            with self._limiter.admit_request(caller, request, receive) as limited_receive:
                await self._app(scope, limited_receive, send_and_record_status)
        except ClientDisconnect:
            pass
        except Exception as error:
            await build_error_response(error)(scope, receive, send_and_record_status)
        seconds = time.monotonic() - start_time
        REQUEST_COUNT.labels(route, status).inc()
        REQUEST_SECONDS.labels(route).observe(seconds)
        logger.info("%s %s %d %.0f ms", scope["method"], route, status, 1000 * seconds)
