"""The names of the registered models, their aliases and their tags."""

import re

VERIFIER_MODEL_NAME = "inkproof-verifier"
GENERATOR_MODEL_NAME = "inkproof-generator"
"""Registered separately from the verifier, because it can imitate writers."""
HISTORY_MODEL_NAME = "inkproof-succession"
"""Each version is one change of champion."""
CHALLENGER = "challenger"
CHAMPION = "champion"
MEASURED_TAG = "measured"
BUNDLE_CHECKSUM_TAG = "bundle_checksum"
"""Equal to the `bundle_checksum` of the decisions that the version made."""


def format_model_name(version: int, alias: str | None) -> str:
    if alias and not alias.isdecimal():
        return f"{alias} (version {version})"
    return f"version {version}"


def redact_credentials(text: str) -> str:
    """Remove `user:password@` from every URL in `text`."""
    return re.sub(r"//[^/@\s]*@", "//", text)
