"""The removed modules that the scripts of stored MLflow models still import.

MLflow stores a script with each model and runs it on load. Scripts of new models import only
`inkproof.mlflow_models`. Older ones import the three modules below, and these names, which must
therefore stay where they are:

- `sigmodels.inference.loader.load_model`, and the model's `verify` and `verify_files`;
- `sigmodels.diffusion.generator.Generator`, with `load`, `sample` and `sample_files`;
- `sigmodels.diffusion.config.GenerationConfig().sampler_steps`.
"""

from importlib.machinery import ModuleSpec
from types import ModuleType, SimpleNamespace
from typing import Any


def _build_judge_module() -> dict[str, Any]:
    from sigmodels.inference.loader import load_model

    return {"Judge": SimpleNamespace(load=lambda name, directory: load_model(directory, name))}


def _build_specimen_module() -> dict[str, Any]:
    from sigmodels.documents.document import Document

    def read_sample(name: str, content: bytes) -> Any:
        return Document(name, content).require_single_signature()

    return {"Specimen": SimpleNamespace(read=read_sample)}


def _build_reading_module() -> dict[str, Any]:
    from sigmodels.documents.reading import SYNTHETIC_METADATA_KEY, encode_png

    return {"GENERATED_MARK": SYNTHETIC_METADATA_KEY, "png": encode_png}


_MODULE_BUILDERS = {
    "sigmodels.verifiers.judge": _build_judge_module,
    "sigmodels.imaging.specimen": _build_specimen_module,
    "sigmodels.imaging.reading": _build_reading_module,
}


class LegacyModuleImporter:
    """A finder and loader for `sys.meta_path` that builds the removed modules on import."""

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        return ModuleSpec(name, self) if name in _MODULE_BUILDERS else None  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        """Use Python's default module creation."""

    def exec_module(self, module: ModuleType) -> None:
        vars(module).update(_MODULE_BUILDERS[module.__name__]())
