"""Exceptions for failures that a user can act on."""

from collections.abc import Sequence


class InkproofError(Exception):
    """The base of Inkproof's exceptions. Its message names the cause, such as a damaged model."""


class BadInputError(InkproofError):
    """A file, image, setting or argument cannot be used. The message says which, and why."""


class UnusableImageError(BadInputError):
    """An image cannot be used. The message is the cause, worded to follow the file's name."""


class TooFewPixelsError(UnusableImageError):
    """The writing is too small to be traced."""


class NoSignatureError(UnusableImageError):
    """`cause` follows the word "it", as in "is blank"."""

    def __init__(self, cause: str) -> None:
        super().__init__(f"cannot be used: no signature found. It {cause}")


class CheckFailedError(InkproofError):
    """The data was read, and is not fit to train on."""


def format_list(names: Sequence[str], max_entries: int = 10) -> str:
    """Return `names` as indented lines for a message, truncated after `max_entries`."""
    lines = list(names[:max_entries])
    if len(names) > max_entries:
        lines.append(f"and {len(names) - max_entries:,} more")
    return "".join(f"\n  {line}" for line in lines)
