"""The local stack: ZenML and MLflow on SQLite and local files, with no server."""

from typing import Any

from mlflow import MlflowClient
from zenml.client import Client
from zenml.enums import StackComponentType
from zenml.pipelines.pipeline_definition import Pipeline

from pipelines.stacks.base import FinishedRun, Stack, apply_common_options
from pipelines.stacks.definition import LOCAL
from sigmodels.errors import InkproofError
from sigmodels.registry.model_store import ModelStore
from sigmodels.storage.workspace import Workspace, initialize_atomically
from steps.tracking import EXPERIMENT, end_abandoned_runs


class LocalStack(Stack):
    def __init__(self, workspace: Workspace) -> None:
        """Create or reopen the stack. The caller holds the workspace's run lock."""
        with initialize_atomically(workspace.mlflow):
            mlflow = MlflowClient()
            if not mlflow.get_experiment_by_name(EXPERIMENT):
                mlflow.create_experiment(EXPERIMENT, (workspace.mlflow / "artifacts").as_uri())
        end_abandoned_runs("KILLED")
        with initialize_atomically(workspace.zenml):
            super().__init__(
                LOCAL, ModelStore.from_workspace(workspace), workspace.zenml / "source"
            )
            client = Client()
            if client.active_stack_model.name != LOCAL:
                store = StackComponentType.ARTIFACT_STORE
                client.create_stack_component(
                    LOCAL, "local", store, {"path": str(workspace.artifacts)}
                )
                client.create_stack(
                    LOCAL, {StackComponentType.ORCHESTRATOR: "default", store: LOCAL}
                )
                client.activate_stack(LOCAL)

    def run_pipeline(self, graph: Pipeline, **parameters: Any) -> FinishedRun:
        result = apply_common_options(graph)(**parameters)
        if result is None or not result.status.is_successful:
            raise InkproofError(f"The {graph.name} pipeline did not finish.")
        return FinishedRun(result)

    def is_training(self) -> bool:
        return False
