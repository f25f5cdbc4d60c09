"""The data, the run and the code that produced a model."""

from sigmodels.types import FrozenModel


class DatasetVersion(FrozenModel):
    name: str
    digest: str
    """A hash of the data set's writers, labels and pixels, as MLflow shows it."""


class ModelLineage(FrozenModel):
    datasets: tuple[DatasetVersion, ...]
    mlflow_run: str
    """The id of the MLflow run that holds the parameters and the metrics."""
    run_name: str
    code_version: str
    git_commit: str | None = None
    """Inkproof's commit, if it ran from a checkout or was installed from a git URL."""

    def format_fields(self) -> dict[str, str]:
        """Return a line of plain text for each of the headings `Data`, `Run` and `Code`."""
        commit = f", commit {self.git_commit}" if self.git_commit else ""
        return {
            "Data": ", ".join(f"{entry.name} (digest {entry.digest})" for entry in self.datasets),
            "Run": f"{self.run_name} (MLflow run {self.mlflow_run})",
            "Code": f"Inkproof {self.code_version}{commit}",
        }
