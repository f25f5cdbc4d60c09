"""The FedAvg rounds, then calibration and testing from the sites' score histograms."""

import logging
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeVar

import safetensors.numpy
from flwr.app import Message
from pydantic import Field

from sigmodels.errors import InkproofError
from sigmodels.evaluation.calibration.anchoring import fit_anchored_rule
from sigmodels.evaluation.calibration.histograms import (
    ScoreHistogram,
    fit_histogram_calibration,
    merge_statistics,
    pool_site_rates,
)
from sigmodels.federated import updates
from sigmodels.federated.messages import (
    FINISH,
    TEST,
    TRAIN,
    VALIDATE,
    Instruction,
    Plan,
    Report,
    decode_body,
    encode_content,
)
from sigmodels.federated.transport import Transport
from sigmodels.federated.updates import RejectedReplyError
from sigmodels.files import compute_sha256
from sigmodels.inference.measurements import MeasuredRates
from sigmodels.inference.starter import load_starter_bundle
from sigmodels.training.loop import TrainingContext
from sigmodels.training.tensors import Weights, get_weights, set_weights
from sigmodels.types import FrozenModel
from sigmodels.verifiers.matcher.config import MatcherConfig
from sigmodels.verifiers.matcher.trainer import MatcherTrainer

T = TypeVar("T")
MAX_STEP_FACTOR = 10
"""An upper bound on a weight's change in one AdamW step, as a multiple of the learning rate."""
logger = logging.getLogger("inkproof")


class Federation(FrozenModel):
    """The coordinator's state, which is checkpointed after each round."""

    order: Instruction
    """The last completed round and, once calibrated, the decision rule."""
    rounds_by_site: dict[str, int] = Field(default_factory=dict)
    reports: dict[str, Report] = Field(default_factory=dict)
    """Each site's results on its test writers."""

    @property
    def measured(self) -> list[MeasuredRates]:
        return pool_site_rates([(site.tallies, site.measured) for site in self.reports.values()])


def get_checkpoint_name(plan: Plan) -> str:
    """Return a blob name that depends on `plan`, so that only the same plan resumes."""
    return f"federation/{compute_sha256(plan.model_dump_json())}.checkpoint"


@dataclass(frozen=True)
class Coordinator:
    plan: Plan
    transport: Transport
    context: TrainingContext

    def run_federation(
        self, wait_for_sites: Callable[[], None] = lambda: None
    ) -> tuple[MatcherTrainer, Federation]:
        """Train, calibrate and test, resuming from the context's checkpoint if there is one.

        Args:
            wait_for_sites: Called once, before the first message is sent.

        Returns:
            The trained matcher, and the final state with the rule and the test results.
        """
        matcher = MatcherTrainer(self.plan.matcher, self.plan.seed)
        state, weights = self._load_checkpoint(get_weights(matcher.head))
        if not state.order.rule:
            wait_for_sites()
            for round_number in range(state.order.round + 1, self.plan.rounds + 1):
                state, weights = self._run_round(round_number, state, weights)
                self._save_checkpoint(state, weights)
                self.context.progress(round_number, self.plan.rounds)
            instruction = self._fit_rule(state.order, weights)
            reports = self._query_sites("Testing", TEST, instruction, weights, _decode_report)
            content = encode_content(instruction, weights)
            self.transport.send_and_receive(self.transport.list_online_sites(), FINISH, content)
            state = state.model_copy(update={"order": instruction, "reports": reports})
            self._save_checkpoint(state, weights)
        set_weights(matcher.head, weights)
        return matcher, state

    def _run_round(
        self, round_number: int, state: Federation, weights: Weights
    ) -> tuple[Federation, Weights]:
        instruction = Instruction(plan=self.plan, round=round_number)
        step_count = len(self.plan.get_round_steps(round_number))
        max_change = MAX_STEP_FACTOR * self.plan.matcher.learning_rate * step_count

        def check_reply(reply: Message) -> Message:
            updates.validate_update(reply.content, weights, max_change)
            return reply

        stage = f"Round {round_number}"
        replies = self._query_sites(stage, TRAIN, instruction, weights, check_reply)
        averaged, loss = updates.aggregate_updates(list(replies.values()))
        self.context.log_metrics(round_number, {"loss": loss, "sites": len(replies)})
        rounds = Counter(state.rounds_by_site) + Counter(replies.keys())
        return Federation(order=instruction, rounds_by_site=rounds), averaged

    def _fit_rule(self, instruction: Instruction, weights: Weights) -> Instruction:
        """Calibrate on the validation writers, anchored to the starter's scores on them."""
        reports = self._query_sites("Calibrating", VALIDATE, instruction, weights, _decode_report)
        starter = load_starter_bundle()
        config = MatcherConfig(steps=self.plan.rounds, head_share=0)
        plan = self.plan.model_copy(update={"canvas": starter.preprocessing, "matcher": config})
        untrained = get_weights(MatcherTrainer(config).head)
        starter_reports = self._query_sites(
            "Calibrating", VALIDATE, Instruction(plan=plan), untrained, _decode_report
        )
        histograms = _collect_histograms(reports)
        calibration = fit_histogram_calibration(histograms)
        rule = fit_anchored_rule(
            calibration,
            merge_statistics(histograms),
            merge_statistics(_collect_histograms(starter_reports)),
            starter.rule,
            self.plan.evaluation.limits,
        )
        return Instruction(
            plan=self.plan,
            round=self.plan.rounds,
            rule=rule,
            borrowed=calibration.forgeries != "skilled",
            writers=sum(report.seen_writer_count for report in reports.values()),
        )

    def _query_sites(
        self,
        stage: str,
        message_type: str,
        instruction: Instruction,
        weights: Weights,
        parse_reply: Callable[[Message], T],
    ) -> dict[str, T]:
        """Return the parsed replies by site, without the rejected ones. One reply is required."""
        sites = self.transport.list_online_sites()
        content = encode_content(instruction, weights)
        replies = self.transport.send_and_receive(sites, message_type, content)
        accepted = {}
        for site in sites:
            try:
                if site not in replies or replies[site].has_error():
                    raise RejectedReplyError("it disconnected or timed out")
                accepted[site] = parse_reply(replies[site])
            except RejectedReplyError as error:
                logger.warning("%s continues without %s: %s.", stage, site, error)
        if not accepted:
            raise InkproofError(
                f"{stage}: no site sent a usable reply. Run the same command to resume."
            )
        return accepted

    def _save_checkpoint(self, state: Federation, weights: Weights) -> None:
        if self.context.checkpoint:
            header = state.model_dump_json().encode()
            self.context.checkpoint.write(header + b"\n" + safetensors.numpy.save(weights))

    def _load_checkpoint(self, initial_weights: Weights) -> tuple[Federation, Weights]:
        if not (saved := self.context.checkpoint and self.context.checkpoint.read()):
            return Federation(order=Instruction(plan=self.plan)), initial_weights
        header, _, weights = saved.partition(b"\n")
        state = Federation.model_validate_json(header)
        logger.info("Resuming after round %d.", state.order.round)
        self.context.on_resume(state.order.round)
        return state, safetensors.numpy.load(weights)


def _decode_report(reply: Message) -> Report:
    try:
        return decode_body(reply.content, Report)
    except ValueError:
        raise RejectedReplyError("its score histograms are invalid") from None


def _collect_histograms(reports: dict[str, Report]) -> list[ScoreHistogram]:
    return [histogram for report in reports.values() for histogram in report.tallies]
