"""Admission control. A request joins the queue once its body has arrived."""

import math
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass

from starlette.requests import Request
from starlette.types import Message, Receive

from inkproof.service.errors import ServiceError
from inkproof.service.uploads import UploadTracker


@dataclass(frozen=True)
class Limits:
    max_megabytes: float
    max_rate: float
    max_queue: int
    max_megapixels: float


class RequestLimiter:
    """Used only from the event loop, so it needs no locks."""

    def __init__(self, limits: Limits) -> None:
        self.queue_length = 0
        self._limits = limits
        self._token_buckets: dict[str, tuple[float, float]] = {}
        self._uploads = UploadTracker(limits.max_queue * limits.max_megabytes * 1e6)

    @contextmanager
    def admit_request(self, caller: str, request: Request, receive: Receive) -> Iterator[Receive]:
        """Yield a `receive` that limits the body, which may have no declared length, or stall."""
        self._check_size(int(request.headers.get("content-length", 0)))
        self._check_queue()
        self._check_rate(caller)
        with ExitStack() as stack:
            if request.method != "POST":  # No other route reads a body.
                stack.enter_context(self._join_queue())
                yield receive
                return
            upload = stack.enter_context(self._uploads.track_upload())

            async def receive_chunk() -> Message:
                message = await upload.receive_chunk(receive)
                self._check_size(upload.received_bytes)
                if message["type"] == "http.request" and not message.get("more_body"):
                    self._uploads.discard_upload(upload)
                    stack.enter_context(self._join_queue())
                self._uploads.evict_excess()
                return message

            yield receive_chunk

    @contextmanager
    def _join_queue(self) -> Iterator[None]:
        self._check_queue()
        self.queue_length += 1
        try:
            yield
        finally:
            self.queue_length -= 1

    def _check_queue(self) -> None:
        if self.queue_length >= self._limits.max_queue:
            message = f"{self.queue_length} requests are waiting already."
            raise ServiceError("queue_full", message, {"Retry-After": "1"})

    def _check_rate(self, caller: str) -> None:
        rate = self._limits.max_rate
        now = time.monotonic()
        tokens, updated = self._token_buckets.get(caller, (math.inf, now))
        tokens = min(tokens + rate * (now - updated), max(2 * rate, 1))
        if tokens < 1:
            headers = {"Retry-After": str(math.ceil((1 - tokens) / rate))}
            raise ServiceError("rate_limited", f"The limit is {rate:g} requests a second.", headers)
        self._token_buckets[caller] = tokens - 1, now

    def _check_size(self, byte_count: int) -> None:
        if byte_count > self._limits.max_megabytes * 1e6:
            message = f"A request may hold {self._limits.max_megabytes:g} MB at most."
            raise ServiceError("request_too_large", message)
