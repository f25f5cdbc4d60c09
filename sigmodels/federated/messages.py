"""The bodies of the messages between a coordinator and its sites."""

from typing import Literal, Self, TypeVar

from flwr.app import ConfigRecord, RecordDict
from pydantic import Field, NonNegativeInt, PositiveInt, model_validator

from sigmodels.data.splits import Split
from sigmodels.evaluation.calibration.histograms import ScoreHistogram
from sigmodels.evaluation.selection.variant_comparison import EvaluationConfig
from sigmodels.federated.updates import WEIGHTS, to_array_record
from sigmodels.imaging.preprocessing import OUTLINE_PREPROCESSING, PreprocessingConfig
from sigmodels.inference.bundle import Bundle
from sigmodels.inference.decision_rule import DecisionRule
from sigmodels.inference.measurements import MeasuredRates
from sigmodels.training.tensors import Weights
from sigmodels.types import FrozenModel
from sigmodels.verifiers.matcher.config import MatcherConfig

TRAIN = "train"
VALIDATE = "evaluate.validation"
TEST = "evaluate.test"
FINISH = "query.finish"
BODY = "body"
JSON = "json"
BodyT = TypeVar("BodyT", bound=FrozenModel)


class Plan(FrozenModel):
    seed: int = 0
    """The seed of all random choices in training."""
    rounds: PositiveInt = 20
    """The number of FedAvg rounds."""
    canvas: PreprocessingConfig = OUTLINE_PREPROCESSING
    matcher: MatcherConfig = MatcherConfig()
    """The matcher. `steps` is each site's total over all rounds."""
    evaluation: EvaluationConfig = EvaluationConfig()

    def get_round_steps(self, round_number: int) -> range:
        """Return the training steps of the 1-based `round_number`."""
        start = self.matcher.steps * (round_number - 1) // self.rounds
        return range(start, self.matcher.steps * round_number // self.rounds)

    @model_validator(mode="after")
    def _validate_step_count(self) -> Self:
        if self.matcher.steps < self.rounds:
            raise ValueError("matcher.steps must be at least as many as rounds")
        return self


class Instruction(FrozenModel):
    format_version: Literal[2] = 2
    plan: Plan
    round: NonNegativeInt = 0
    rule: DecisionRule | None = None
    borrowed: bool = False
    """Whether the rule is the starter's, as no site has skilled forgeries."""
    writers: NonNegativeInt = 0
    """The number of training and validation writers at all sites."""

    def to_bundle(self) -> Bundle:
        """Return the calibrated model's bundle, with no writers and no checksums."""
        assert self.rule
        return Bundle(
            preprocessing=self.plan.canvas,
            rule=self.rule,
            trained_on={},
            tuned_on={},
            checksums={},
            provenance=f"Trained by a federation, in {self.round} rounds.",
        )


class Report(FrozenModel):
    """A site's score histograms on one split and, for the test split, its error rates."""

    writers: dict[Split, NonNegativeInt] = Field(min_length=3)
    tallies: tuple[ScoreHistogram, ...]
    measured: tuple[MeasuredRates, ...] = ()

    @property
    def seen_writer_count(self) -> int:
        return self.writers["train"] + self.writers["validation"]

    @model_validator(mode="after")
    def _validate_histograms(self) -> Self:
        present = {(histogram.references, histogram.kind) for histogram in self.tallies}
        required = {(1, "genuine"), (1, "random")} | {
            (rates.references, rates.forgeries) for rates in self.measured
        }
        if not present >= required | {(references, "genuine") for references, _ in present}:
            raise ValueError("some histograms are missing")
        return self


def encode_content(body: FrozenModel, weights: Weights | None = None) -> RecordDict:
    content = RecordDict({BODY: ConfigRecord({JSON: body.model_dump_json()})})
    if weights:
        content[WEIGHTS] = to_array_record(weights)
    return content


def decode_body(content: RecordDict, body_type: type[BodyT]) -> BodyT:
    """Parse the body of `content`. Raises `ValueError` if it is no `body_type`."""
    return body_type.model_validate_json(
        str(content.config_records.get(BODY, ConfigRecord()).get(JSON))
    )
