"""The step of `inkproof evaluate --track`."""

from typing import Annotated

from zenml import step

from sigmodels.data.manifest import Manifest
from sigmodels.evaluation.assessment import Evaluation, EvaluationRequest, evaluate_model
from sigmodels.registry.lookup import open_evaluation_models
from sigmodels.reports.ci_files import render_junit, render_summary
from steps.evaluation import log_performance
from steps.storage import get_image_store, get_model_store
from steps.tracking import end_pipeline_run, get_pipeline_run, track_step


@step(name="assess", enable_cache=False)
def assess_model(
    manifest: Manifest, request: EvaluationRequest
) -> Annotated[Evaluation, "evaluation"]:
    """Measure a model and check the request's limits. Not cached, because an alias may move."""
    with track_step("Scoring the trials") as step_run:
        models = open_evaluation_models(request.model, request.no_regression, get_model_store())
        result = evaluate_model(models, manifest, get_image_store(), request, step_run.progress)
    run = get_pipeline_run()
    log_performance(run, "test", [result.performance])
    run.log_file("scores.csv", result.trials)
    run.log_file("junit.xml", render_junit(result.model, result.performance, result.checks))
    run.log_file("summary.md", render_summary(result.model, result.performance, result.checks))
    run.set_tag("model", result.model)
    run.set_tag("data_fingerprint", result.findings.fingerprint)
    run.set_tag("gate", "passed" if all(check.passed for check in result.checks) else "failed")
    end_pipeline_run(run)
    return result
