"""Timeouts for requests that are still arriving, so that slow clients block no others."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from starlette.types import Message, Receive
from uvicorn.protocols.http.h11_impl import H11Protocol

from inkproof.service.errors import ServiceError

HEADER_TIMEOUT_SECONDS = 10
BODY_TIMEOUT_SECONDS = 60
MAX_UPLOADS = 400
"""Each holds a socket and perhaps a file, of a process's default 1,024 descriptors."""


class HeaderTimeoutProtocol(H11Protocol):
    """Uvicorn has no timeout for a request's headers."""

    _timer: asyncio.TimerHandle | None = None

    def connection_made(self, transport: Any) -> None:
        super().connection_made(transport)
        self._update_timer(awaiting_headers=True)

    def data_received(self, data: bytes) -> None:
        super().data_received(data)
        self._update_timer(awaiting_headers=self.cycle is None or self.cycle.response_complete)

    def handle_events(self) -> None:
        super().handle_events()
        if self.cycle and not self.cycle.response_complete:  # A pipelined request has begun.
            self._update_timer(awaiting_headers=False)

    def connection_lost(self, exc: Exception | None) -> None:
        self._update_timer(awaiting_headers=False)
        super().connection_lost(exc)

    def _update_timer(self, awaiting_headers: bool) -> None:
        if awaiting_headers and not self._timer:
            self._timer = self.loop.call_later(HEADER_TIMEOUT_SECONDS, self.transport.close)
        elif not awaiting_headers and self._timer:
            self._timer.cancel()
            self._timer = None


@dataclass(eq=False)
class Upload:
    deadline: float
    received_bytes: int = 0
    _timeout: asyncio.Timeout | None = None

    async def receive_chunk(self, receive: Receive) -> Message:
        try:
            async with asyncio.timeout_at(self.deadline) as self._timeout:
                message = await receive()
        except TimeoutError:
            text = f"A body must arrive in {BODY_TIMEOUT_SECONDS} s, or sooner under load."
            raise ServiceError("upload_timeout", text, {"Connection": "close"}) from None
        finally:
            self._timeout = None
        self.received_bytes += len(message.get("body", b""))
        return message

    def cancel_upload(self) -> None:
        self.deadline = 0
        if self._timeout and not self._timeout.expired():
            self._timeout.reschedule(0)


class UploadTracker:
    """Expires the oldest uploads when there are over `MAX_UPLOADS`, or over `max_bytes` in all."""

    def __init__(self, max_bytes: float) -> None:
        self._max_bytes = max_bytes
        self._uploads: list[Upload] = []

    @contextmanager
    def track_upload(self) -> Iterator[Upload]:
        upload = Upload(asyncio.get_running_loop().time() + BODY_TIMEOUT_SECONDS)
        self._uploads.append(upload)
        self.evict_excess()
        try:
            yield upload
        finally:
            self.discard_upload(upload)

    def discard_upload(self, upload: Upload) -> None:
        if upload in self._uploads:
            self._uploads.remove(upload)

    def evict_excess(self) -> None:
        while (
            len(self._uploads) > MAX_UPLOADS
            or sum(upload.received_bytes for upload in self._uploads) > self._max_bytes
        ):
            self._uploads.pop(0).cancel_upload()
