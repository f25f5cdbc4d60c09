"""Builds settings from layers of YAML: defaults, files and `--set`. A later layer overrides."""

import difflib
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar

import yaml
from pydantic import ValidationError

from sigmodels.errors import BadInputError
from sigmodels.types import FrozenModel

SettingsTree = dict[str, Any]
SettingsLayer = tuple[str, Any]
"""The layer's origin, for error messages, and its parsed content."""
Settings = TypeVar("Settings", bound=FrozenModel)


def build_settings(
    model: type[Settings],
    layers: Sequence[SettingsLayer],
    assignments: Sequence[str],
    **defaults: SettingsTree,
) -> Settings:
    """Merge the layers over the defaults and validate the result.

    Args:
        model: The settings class.
        layers: The layers, in ascending order of precedence.
        assignments: `KEY=VALUE` strings, which override all layers.
        **defaults: Replace the defaults of top-level groups.

    Raises:
        BadInputError: A key or value is invalid. The message names the layer that set it.
    """
    schema = model().model_dump(mode="json") | defaults
    layers = [*layers, *map(parse_assignment, assignments)]
    tree = schema
    for origin, content in layers:
        tree = _merge_layer(tree, content or {}, origin, schema)
    try:
        return model.model_validate(tree)
    except ValidationError as error:
        messages = (_format_error(details, layers, schema) for details in error.errors())
        raise BadInputError("\n".join(messages)) from None


def read_settings(
    model: type[Settings],
    file: Path | None,
    assignments: Sequence[str] | None,
    *base_layers: SettingsLayer,
) -> Settings:
    """Build settings from `base_layers`, then the YAML `file`, then `assignments`."""
    layers = [*base_layers, read_file_layer(file)] if file else base_layers
    return build_settings(model, layers, assignments or ())


def read_file_layer(file: Path) -> SettingsLayer:
    """Parse a YAML file of settings."""
    try:
        content = file.read_bytes()
    except OSError as error:
        raise BadInputError(f"{file} cannot be read: {error.strerror}.") from None
    return str(file), _parse_yaml(content, str(file))


def read_assignments(file: Path) -> list[str]:
    """Convert a validated settings file to `KEY=VALUE` strings, for a pod that cannot read it."""
    tree = read_file_layer(file)[1] or {}
    return [
        f"{key}={yaml.safe_dump(value, default_flow_style=True)}" for key, value in tree.items()
    ]


def parse_assignment(assignment: str) -> SettingsLayer:
    """Parse `KEY=VALUE`, where the key is a dotted path and the value is YAML."""
    key, separator, text = assignment.partition("=")
    if not separator:
        raise BadInputError(f"--set takes KEY=VALUE, such as diffusion.steps=500, not {key!r}.")
    value = _parse_yaml(text, f"--set {assignment}")
    for name in reversed(key.strip().split(".")):
        value = {name: value}
    return f"--set {assignment}", value


class _UniqueKeyLoader(yaml.SafeLoader):
    """Rejects duplicate keys, of which PyYAML would silently keep the last."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> Any:
        keys = [str(key.value) for key, _ in node.value]
        if duplicates := [key for key in keys if keys.count(key) > 1]:
            raise yaml.YAMLError(f"it sets {duplicates[0]} twice. Merge the two entries.")
        return super().construct_mapping(node, deep)


def _parse_yaml(text: bytes | str, origin: str) -> Any:
    try:
        return yaml.load(text, _UniqueKeyLoader)
    except yaml.YAMLError as error:
        raise BadInputError(f"{origin} is not valid YAML: {error}") from None


def _merge_layer(
    base: SettingsTree, content: Any, origin: str, schema: SettingsTree, prefix: str = ""
) -> SettingsTree:
    if not isinstance(content, dict):
        group = prefix.removesuffix(".") or "the file"
        raise BadInputError(f"{origin}: {group} must hold settings by name.")
    merged = dict(base)
    for name, value in content.items():
        key = f"{prefix}{name}"
        if name not in base:
            (closest,) = difflib.get_close_matches(key, list(_iter_keys(schema)), 1, cutoff=0)
            raise BadInputError(f"{origin}: there is no setting {key}. Did you mean {closest}?")
        is_group = isinstance(base[name], dict)
        merged[name] = (
            _merge_layer(base[name], value, origin, schema, f"{key}.") if is_group else value
        )
    return merged


def _iter_keys(tree: SettingsTree, prefix: str = "") -> Iterator[str]:
    for name, value in tree.items():
        yield prefix + name
        if isinstance(value, dict):
            yield from _iter_keys(value, f"{prefix}{name}.")


def _format_error(
    error: Mapping[str, Any], layers: Sequence[SettingsLayer], schema: SettingsTree
) -> str:
    """Name the last layer that set an invalid value, or every layer of an invalid group."""
    path = []
    node: Any = schema
    for key in error["loc"]:  # Pydantic's location also has union tags and list indices.
        if isinstance(node, dict) and key in node:
            path.append(key)
            node = node[key]
    origins = [origin for origin, content in layers if _contains_path(content, path)]
    message = error["msg"].removeprefix("Value error, ")
    if not isinstance(node, dict):
        origins = origins[-1:]
        message += f", not {error['input']!r}"
    return ": ".join(filter(None, [" with ".join(origins), ".".join(path), f"{message}."]))


def _contains_path(content: Any, path: Sequence[str]) -> bool:
    for key in path:
        if not isinstance(content, dict) or key not in content:
            return False
        content = content[key]
    return bool(path or content)
