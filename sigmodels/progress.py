"""Progress callbacks."""

from collections.abc import Callable

ProgressCallback = Callable[[int, int], None]
"""Called with the completed count and the total count."""


def ignore_progress(completed: int, total: int) -> None:
    """Discard a progress report."""
