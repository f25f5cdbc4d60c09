"""Resolving a model's name: an alias, a version, a bundle's directory or `starter`."""

import re
from dataclasses import replace
from pathlib import Path

from sigmodels.errors import BadInputError, InkproofError
from sigmodels.inference.bundle import BUNDLE_FILE
from sigmodels.inference.loader import load_model
from sigmodels.inference.measurements import MEASUREMENTS
from sigmodels.inference.model import VerificationModel
from sigmodels.inference.starter import STARTER, load_starter
from sigmodels.registry.local_versions import LocalVersion, find_local_version
from sigmodels.registry.model_store import ModelStore
from sigmodels.registry.names import CHALLENGER, CHAMPION, format_model_name, redact_credentials

ModelLocation = Path | int | None
"""A bundle's directory, a registered version, or None for the starter."""
_ALIAS_PATTERN = re.compile(r"[\w-]+")


def open_model(name: str | None, model_store: ModelStore) -> VerificationModel:
    """Load the model that `locate_model` finds."""
    return load_located_model(locate_model(name, model_store), name, model_store)


def locate_model(name: str | None, model_store: ModelStore) -> ModelLocation:
    """Find a model without loading it.

    Args:
        name: An alias, a version, a bundle's directory or `starter`. An alias takes precedence over
            a directory, and `champion`, `challenger` and numbers never name one. None means the
            champion, or the starter if there never was a champion or it was rolled back.
        model_store: The registry to search.

    Raises:
        BadInputError: `name` matches nothing.
        InkproofError: The registry is unreachable, or has lost its champion.
    """
    if name == STARTER:
        return None
    alias = name or CHAMPION
    if _ALIAS_PATTERN.fullmatch(alias) and (version := _find_version(model_store, alias)):
        if name is None:
            model_store.mark_champion_exists()  # The alias may have been set in the MLflow UI.
        return version
    is_reserved = alias in {CHAMPION, CHALLENGER} or alias.isdecimal()
    if not is_reserved and Path(alias, BUNDLE_FILE).exists():
        return Path(alias)
    workspace = model_store.workspace
    registry_name = workspace.root if workspace else redact_credentials(model_store.tracking_uri)
    if alias == CHAMPION and model_store.had_champion():
        if model_store.is_rolled_back_to_starter():
            return None
        raise InkproofError(
            f"{registry_name} had a champion, and its registry has lost it. Restore it from a "
            "backup, or name another model with --model."
        )
    if name is None:
        return None
    message = f"{name!r} is not an alias or version in {registry_name}"
    if is_reserved:
        raise BadInputError(f"{message}. For a directory of that name, write ./{name}.")
    raise BadInputError(f"{message}, a bundle's directory or {STARTER}.")


def load_located_model(
    location: ModelLocation, name: str | None, model_store: ModelStore
) -> VerificationModel:
    if isinstance(location, Path):
        return load_model(location, str(name))
    if location is None:
        return load_starter()
    local = _find_local(model_store, str(location))
    if local and local.bundle_directory.is_dir():
        model = load_model(local.bundle_directory, format_model_name(location, name or CHAMPION))
        return replace(model, measured=MEASUREMENTS.validate_json(local.measurements_json))
    return model_store.registry.load_model(location, name or CHAMPION)


def get_creation_time(version: int, model_store: ModelStore) -> int:
    """Return a timestamp that distinguishes versions of one number in a recreated registry."""
    if local := _find_local(model_store, str(version)):
        return local.creation_time
    return model_store.registry.get_version(version).creation_timestamp


def open_evaluation_models(
    name: str | None, with_champion: bool, model_store: ModelStore
) -> list[VerificationModel]:
    """Load the model `name` and, if `with_champion`, the served model after it."""
    if with_champion and name in {None, CHAMPION}:
        raise BadInputError("--no-regression compares --model with the champion. Name the model.")
    names = [name, None] if with_champion else [name]
    return [open_model(model_name, model_store) for model_name in names]


def _find_local(model_store: ModelStore, name: str) -> LocalVersion | None:
    return find_local_version(model_store.workspace, name) if model_store.workspace else None


def _find_version(model_store: ModelStore, name: str) -> int | None:
    if not model_store.workspace:
        model_store.registry.require_reachable()
        return model_store.registry.find_version(name)
    local = _find_local(model_store, name) if model_store.has_runs() else None
    return local.version if local else None
