"""A site's Flower client, which trains and evaluates on signatures that stay local."""

from collections.abc import Callable, Mapping
from functools import cache

import numpy as np
from flwr.app import Context, Message, RecordDict
from flwr.clientapp import ClientApp

from sigmodels.data.dataset import ImageDataset
from sigmodels.data.manifest import Samples
from sigmodels.data.splits import Split
from sigmodels.errors import InkproofError
from sigmodels.evaluation.calibration.histograms import build_histograms
from sigmodels.evaluation.metrics.error_rates import decide_trials, measure_performance
from sigmodels.evaluation.metrics.trials import score_trials
from sigmodels.evaluation.served_trials import TrialImages, run_served_trials
from sigmodels.federated.messages import (
    TEST,
    TRAIN,
    VALIDATE,
    Instruction,
    Report,
    decode_body,
    encode_content,
)
from sigmodels.federated.updates import Update, decode_weights
from sigmodels.imaging.preprocessing import PreprocessingConfig
from sigmodels.inference.features import FeatureStore
from sigmodels.inference.model import VerificationModel
from sigmodels.seeds import derive_seed
from sigmodels.training.loop import TrainingContext
from sigmodels.training.tensors import get_weights, set_weights
from sigmodels.verifiers.base import TrainingSet
from sigmodels.verifiers.matcher.trainer import MatcherTrainer


class Participant:
    """Handles the coordinator's messages for one site.

    Args:
        name: The site's name, which seeds its training.
        splits: The site's training, validation and test samples.
        load_dataset: Preprocesses one split.
        images: The test split's signatures, for the checks that `verify` applies.
        context: The device, and the receivers of progress and metrics.

    Attributes:
        test_report: The site's test results, once the coordinator has asked for them.
        result: The final matcher and instruction, once the federation has finished.
    """

    def __init__(
        self,
        name: str,
        splits: Mapping[Split, Samples],
        load_dataset: Callable[[Split, PreprocessingConfig], ImageDataset],
        images: TrialImages,
        context: TrainingContext,
    ) -> None:
        self._name = name
        self._load_dataset = cache(load_dataset)
        self._images = images
        self._test_samples = splits["test"]
        self._context = context
        self._feature_store = FeatureStore()
        self._writer_counts = {name: len(split.group_by_writer()) for name, split in splits.items()}
        self.test_report: Report | None = None
        self.result: tuple[MatcherTrainer, Instruction] | None = None

    @property
    def app(self) -> ClientApp:
        app = ClientApp()
        app.train()(self._handle_message)
        app.evaluate("validation")(self._handle_message)
        app.evaluate("test")(self._handle_message)
        app.query("finish")(self._handle_message)
        return app

    def _handle_message(self, message: Message, context: Context) -> Message:
        try:
            instruction = decode_body(message.content, Instruction)
            matcher = MatcherTrainer(instruction.plan.matcher)
            set_weights(matcher.head, decode_weights(message.content))
        except (ValueError, KeyError, RuntimeError) as error:
            raise InkproofError(
                f"The coordinator's message cannot be decoded. Install its release here: {error}"
            ) from error
        message_type = message.metadata.message_type
        if message_type == TRAIN:
            content = self._train_round(matcher, instruction).to_content()
        elif message_type == VALIDATE:
            content = encode_content(self._score_validation(matcher, instruction))
        elif message_type == TEST:
            self.test_report = self._evaluate_test(matcher, instruction)
            content = encode_content(self.test_report)
        else:
            self.result = matcher, instruction
            content = RecordDict()
        return Message(content, reply_to=message)

    def _train_round(self, matcher: MatcherTrainer, instruction: Instruction) -> Update:
        plan = instruction.plan
        dataset = self._load_dataset("train", plan.canvas)
        losses = []
        context = TrainingContext(
            self._context.device, log_metrics=lambda step, metrics: losses.append(metrics["loss"])
        )
        training = TrainingSet(dataset, feature_store=self._feature_store)
        seed = derive_seed(plan.seed, self._name)
        matcher.train_head(training, seed, context, plan.get_round_steps(instruction.round))
        loss = float(np.mean(losses))
        self._context.log_metrics(instruction.round, {"loss": loss})
        self._context.progress(instruction.round, plan.rounds)
        return Update(get_weights(matcher.head), len(dataset), loss)

    def _score_validation(self, matcher: MatcherTrainer, instruction: Instruction) -> Report:
        config = instruction.plan.evaluation
        dataset = self._load_dataset("validation", instruction.plan.canvas)
        scorer = matcher.export(self._feature_store)
        scores = score_trials(scorer, dataset, config.references, config.draws)
        return Report(writers=self._writer_counts, tallies=build_histograms(scores))

    def _evaluate_test(self, matcher: MatcherTrainer, instruction: Instruction) -> Report:
        """Measure the rates of the served verdict, with every check applied."""
        config = instruction.plan.evaluation
        bundle = instruction.to_bundle()
        model = VerificationModel("federated", bundle, matcher.export(self._feature_store))
        (scores,) = run_served_trials(
            [model], self._test_samples, self._images, config.references, config.draws
        )
        performances = measure_performance(decide_trials(scores, bundle.rule))
        return Report(
            writers=self._writer_counts,
            tallies=build_histograms(scores),
            measured=[performance.to_measured_rates() for performance in performances],
        )
