"""Measuring a model on labelled signatures."""

from collections.abc import Iterable
from functools import partial
from pathlib import Path

from pydantic import Field, ValidationError

from inkproof.api.child_process import run_in_child_process
from inkproof.api.client import Client
from inkproof.api.inputs import ModelName, PathLike, to_model_name, to_source_uris
from inkproof.api.output_files import write_output_file
from inkproof.api.results import TrialRates
from sigmodels.data.ingestion import ingest_sources
from sigmodels.data.validation import ExcludedFile
from sigmodels.errors import BadInputError
from sigmodels.evaluation.assessment import Evaluation, EvaluationRequest, evaluate_model
from sigmodels.evaluation.selection.promotion_checks import Check
from sigmodels.evaluation.served_trials import InMemoryImages
from sigmodels.inference.model import VerificationModel
from sigmodels.registry.lookup import locate_model, open_evaluation_models, open_model
from sigmodels.reports.ci_files import render_junit, render_summary
from sigmodels.signers.training_data import open_sources
from sigmodels.types import FrozenModel
from steps.progress import log_info, track_progress


class WritersLeftOut(FrozenModel):
    seen: int
    too_few_signatures: int


class EvaluationResult(TrialRates):
    """A model's error rates on your data, and whether they keep your limits."""

    model: str
    """The name of the model that was measured."""
    writers_left_out: WritersLeftOut
    """How many the model had `seen`, and how many had `too_few_signatures`."""
    set_aside: tuple[ExcludedFile, ...]
    """The `path` and `cause` of each file that cannot be used."""
    checks: tuple[Check, ...]
    """For each limit, its `name`, whether it `passed`, and the `finding`."""
    details: Evaluation = Field(exclude=True, repr=False)

    @property
    def passed(self) -> bool:
        return all(check.passed for check in self.checks)


def evaluate(
    client: Client,
    data: PathLike | Iterable[PathLike],
    *,
    references: int = 5,
    max_eer: float | None = None,
    max_false_accept: float | None = None,
    max_review: float | None = None,
    no_regression: bool = False,
    scores: PathLike | None = None,
    junit: PathLike | None = None,
    summary: PathLike | None = None,
    track: bool = False,
    model: ModelName | VerificationModel = None,
) -> EvaluationResult:
    """Measure the error rates of a model's verdicts, on writers that it has not seen.

    Each trial gets the verdict that `verify` gives, with every check applied. A broken limit
    raises nothing, and makes the result's `passed` false.

    Args:
        data: The labelled signatures.
        references: The number of references in each trial.
        max_eer: The limit on the equal error rate, in percent.
        max_false_accept: The limit on accepted forgeries, in percent.
        max_review: The limit on genuine signatures that go to review, in percent.
        no_regression: Also check that the model is no worse than the one in service.
        scores: A CSV file to write every trial to.
        junit: A JUnit XML file to write the checks to.
        summary: A Markdown file to write the rates to.
        track: Run as a pipeline, and log the result to MLflow.
        model: The model to measure. Default: the one in service.
    """
    uris = to_source_uris(data)
    try:
        request = EvaluationRequest(
            model=model.name if isinstance(model, VerificationModel) else to_model_name(model),
            references=references,
            max_eer=max_eer,
            max_false_accept=max_false_accept,
            max_review=max_review,
            no_regression=no_regression,
        )
    except ValidationError as error:
        problems = (f"{problem['loc'][0]}: {problem['msg']}." for problem in error.errors())
        raise BadInputError(" ".join(problems)) from None
    loaded_model = model if isinstance(model, VerificationModel) else None
    if not track:
        result = _evaluate_in_process(client, uris, request, loaded_model)
    elif loaded_model:
        raise BadInputError("To track an evaluation, give the model's name and not the model.")
    else:
        result = run_in_child_process(partial(_evaluate_in_pipeline, client, uris, request))
    for path, content in [
        (scores, result.trials.encode()),
        (junit, render_junit(result.model, result.performance, result.checks)),
        (summary, render_summary(result.model, result.performance, result.checks).encode()),
    ]:
        if path:
            write_output_file(Path(path), content, inputs=map(Path, uris))
    return EvaluationResult.from_performance(
        result.performance,
        model=result.model,
        writers_left_out=WritersLeftOut(
            seen=result.seen_writers, too_few_signatures=result.short_writers
        ),
        set_aside=result.findings.rejected,
        checks=result.checks,
        details=result,
    )


def _evaluate_in_process(
    client: Client, uris: list[str], request: EvaluationRequest, model: VerificationModel | None
) -> Evaluation:
    model_store = client.model_store
    sources = open_sources(uris, client.workspace)
    if model:
        models = [model, open_model(None, model_store)] if request.no_regression else [model]
    else:
        models = open_evaluation_models(request.model, request.no_regression, model_store)
    images = InMemoryImages(models)
    with track_progress("Reading the images") as progress:
        manifest = ingest_sources(sources, images.read_file, progress)
    with track_progress("Scoring the trials") as progress:
        return evaluate_model(models, manifest, images, request, progress)


def _evaluate_in_pipeline(
    client: Client, uris: list[str], request: EvaluationRequest
) -> Evaluation:
    with client.open_stack() as stack:
        from pipelines import graphs

        location = locate_model(request.model, stack.model_store)
        if isinstance(location, Path) and not stack.model_store.workspace:
            raise BadInputError(
                f"A pod cannot reach the bundle's directory {location}. Name a version or an alias."
            )
        sources = stack.resolve_step_sources(uris, client.workspace)
        run = stack.run_pipeline(graphs.evaluation, sources=sources, request=request)
        log_info(f"Tracked in MLflow as {run.name}")
        return run.load_output("assess", "evaluation")
