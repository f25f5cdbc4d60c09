"""Operating system services: the current user, listening sockets and glibc's allocator."""

import ctypes
import getpass
import platform
import socket
from functools import cache

from sigmodels.errors import BadInputError

LOOPBACK = "127.0.0.1"
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_ARENA_MAX = -1, -3, -8  # From malloc.h.


def get_current_user() -> str:
    """Return `user@host`, for audit records."""
    return f"{getpass.getuser()}@{socket.gethostname()}"


def create_listener(host: str, port: int) -> socket.socket:
    """Return a listening TCP socket. With `port` 0, the operating system assigns the port."""
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listener = socket.create_server((host, port), family=family, backlog=1024)
    except OSError as error:
        raise BadInputError(f"Cannot listen on {host}, port {port}: {error.strerror}.") from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


@cache
def disable_heap_trimming() -> None:
    """Reuse freed activations. Returning each one to the kernel can triple a forward pass."""
    _set_malloc_options({_M_TRIM_THRESHOLD: 2**30, _M_MMAP_THRESHOLD: 2**25})


def enable_heap_trimming() -> None:
    """Retain enough heap for a typical scan, and release larger buffers to the kernel."""
    _set_malloc_options({_M_TRIM_THRESHOLD: 2**24, _M_MMAP_THRESHOLD: 2**22, _M_ARENA_MAX: 2})


def _set_malloc_options(options: dict[int, int]) -> None:
    if platform.libc_ver()[0] == "glibc":
        for option, value in options.items():
            ctypes.CDLL(None).mallopt(option, value)
