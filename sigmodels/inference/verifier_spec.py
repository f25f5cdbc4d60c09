"""The file that names a saved verifier's kind and settings."""

from pathlib import Path
from typing import Any, Self

from sigmodels.files import write_atomic
from sigmodels.types import FrozenModel

SPEC_FILE = "verifier.json"


class VerifierSpec(FrozenModel):
    kind: str
    config: dict[str, Any]

    @classmethod
    def read(cls, directory: Path) -> Self:
        """Read `SPEC_FILE` in `directory`."""
        return cls.model_validate_json((directory / SPEC_FILE).read_bytes())

    def write(self, directory: Path) -> None:
        """Write `SPEC_FILE` in `directory`."""
        write_atomic(directory / SPEC_FILE, self.model_dump_json(indent=1).encode())
