"""Hashes of the code behind a step, which invalidate its cached result when the code changes."""

import ast
from functools import cache
from importlib.metadata import version
from pathlib import Path

from sigmodels.files import compute_sha256

ROOT = Path(__file__).parent.parent
PACKAGES = "inkproof", "pipelines", "steps", "sigmodels"
UNHASHED_MODULES = frozenset(
    {"sigmodels.registry.model_store", "steps.provenance", "steps.progress", "steps.tracking"}
)
"""Modules that observe or locate a step, and cannot change its result."""
LIBRARIES = (
    *("numpy", "onnx", "onnxruntime", "opencv-python-headless", "pandas", "pillow", "pi-heif"),
    *("pypdfium2", "pywavelets", "safetensors", "scikit-image", "scikit-learn", "scipy", "timm"),
    *("flwr", "great-expectations", "torch", "torchvision"),
)
"""The libraries whose version can change a step's result."""
DATA_SUFFIXES = ".json", ".yaml", ".html", ".onnx", ".safetensors"


@cache
def compute_code_hash(module: str) -> str:
    """Hash `module`, its transitive imports and their data files, and the `LIBRARIES` versions."""
    sources = map(_get_source_path, sorted(find_transitive_imports(module)))
    paths = [path for source in sources for path in (source, *_find_data_files(source))]
    checksums = [compute_sha256(path.read_bytes()) for path in paths]
    return compute_sha256(repr([*checksums, *map(version, LIBRARIES)]))


def compute_ingestion_code_hash() -> str:
    """Hash the code that decides whether a file is usable."""
    return compute_code_hash("sigmodels.storage.images")


def compute_promotion_code_hash() -> str:
    return compute_code_hash("sigmodels.evaluation.selection.model_comparison")


@cache
def compute_code_version() -> str:
    """Return the release with a hash of all source files, which distinguishes checkouts."""
    candidates = (file for package in PACKAGES for file in (ROOT / package).rglob("*"))
    files = sorted(file for file in candidates if file.suffix in {".py", *DATA_SUFFIXES})
    digest = compute_sha256(b"".join(file.read_bytes() for file in files))
    return f"{version('inkproof')}+{digest[:12]}"


def find_transitive_imports(module: str) -> set[str]:
    """Return `module` and the modules of `PACKAGES` that it imports, at any depth."""
    visited = set()
    pending = [module]
    while pending:
        name = pending.pop()
        if name not in visited and name not in UNHASHED_MODULES:
            visited.add(name)
            pending += _list_direct_imports(name)
    return visited


@cache
def _list_direct_imports(module: str) -> list[str]:
    names = []
    for node in ast.walk(ast.parse(_get_source_path(module).read_bytes())):
        if isinstance(node, ast.Import):
            names += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom) and node.module:
            names += [node.module, *(f"{node.module}.{alias.name}" for alias in node.names)]
    return [
        name
        for name in names
        if name.split(".")[0] in PACKAGES and _get_source_path(name).is_file()
    ]


def _find_data_files(source: Path) -> list[Path]:
    """Return the data files in the directory of `source` whose name it quotes."""
    text = source.read_text(encoding="utf-8")
    paths = sorted(path for path in source.parent.iterdir() if path.suffix in DATA_SUFFIXES)
    return [path for path in paths if f'"{path.name}"' in text]


def _get_source_path(module: str) -> Path:
    path = ROOT.joinpath(*module.split("."))
    return path / "__init__.py" if path.is_dir() else path.with_suffix(".py")
