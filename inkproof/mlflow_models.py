"""The verifier and the generator as MLflow models.

The script that is stored with each registered model imports one of these classes, so the module's
path, the class names and the artifact key `folder` must not change.
"""

from base64 import b64decode, b64encode
from pathlib import Path
from typing import Any

import pandas as pd
from mlflow.pyfunc.model import PythonModel

from sigmodels.inference.loader import load_model


class VerifierModel(PythonModel):
    """Maps the columns `questioned` and `references`, files in base64, to a decision per row."""

    def load_context(self, context: Any) -> None:
        self.model = load_model(Path(context.artifacts["folder"]))

    def predict(self, context: Any, model_input: pd.DataFrame, params: Any = None) -> pd.DataFrame:
        decisions = [
            self.model.verify_files(b64decode(questioned), list(map(b64decode, references)))
            for questioned, references in model_input[["questioned", "references"]].to_numpy()
        ]
        return pd.DataFrame([decision.model_dump(mode="json") for decision in decisions])


class GeneratorModel(PythonModel):
    """Maps the columns `writer`, an opaque id, and `seed` to the column `png`, in base64."""

    def load_context(self, context: Any) -> None:
        from sigmodels.diffusion.generator import Generator  # The verifier needs no PyTorch.

        self.generator = Generator.load(Path(context.artifacts["folder"]))

    def predict(self, context: Any, model_input: pd.DataFrame, params: Any = None) -> pd.DataFrame:
        files = self.generator.sample_files(
            model_input["writer"].tolist(), model_input["seed"].tolist()
        )
        return pd.DataFrame({"png": [b64encode(file).decode() for file in files]})
