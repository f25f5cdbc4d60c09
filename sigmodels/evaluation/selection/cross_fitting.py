"""Trains a verifier and scores it on writers that the scoring model was not trained on."""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from sigmodels.data.dataset import ImageDataset
from sigmodels.evaluation.metrics.curves import compute_eer
from sigmodels.evaluation.metrics.trials import Scores, get_hardest_forgery_kind, score_trials
from sigmodels.evaluation.selection.variant_comparison import EvaluationConfig
from sigmodels.progress import ignore_progress
from sigmodels.seeds import derive_seed
from sigmodels.training.loop import TrainingContext
from sigmodels.verifiers.base import TrainingSet, Verifier
from sigmodels.verifiers.matcher.config import MatcherConfig
from sigmodels.verifiers.matcher.trainer import MatcherTrainer
from sigmodels.verifiers.registry import VERIFIERS

MAX_SCORED_WRITERS = 1000
"""The thresholds have converged at this many writers."""
HEAD_SHARE_GRID = 0, 0.5, 1
"""The candidate weights of the head, as fractions of `MatcherConfig.head_share`."""


class ValidatedVerifier(NamedTuple):
    verifier: Verifier
    scores: Scores


@dataclass(frozen=True)
class CrossFitter:
    """Produces a verifier and its held-out scores.

    Attributes:
        training: All training data: the training and validation writers, and any generated sets.
        real: The real signatures in `training`. Only these are scored.
        trials: The reference counts and the number of draws.
        seed: The seed of every training.
        context: The device, the checkpoint and the callbacks.
    """

    training: TrainingSet
    real: ImageDataset
    trials: EvaluationConfig
    seed: int
    context: TrainingContext

    def fit_and_validate(
        self, config: Any, validation: Collection[str], baseline_scores: Scores | None = None
    ) -> ValidatedVerifier:
        """Cross-fit the matcher, or train a slower verifier once with a validation split.

        Args:
            config: The settings of a registered verifier.
            validation: The writers that a verifier other than the matcher holds out.
            baseline_scores: The output of `score_baseline`, if it is already computed.
        """
        if isinstance(config, MatcherConfig):
            if baseline_scores is None:
                baseline_scores = self.score_baseline(config)
            return self._cross_fit(config, baseline_scores)
        training = self._exclude_writers(validation)
        verifier = VERIFIERS[config.kind].fit(training, config, self.seed, self.context)
        return ValidatedVerifier(verifier, self._score_writers(verifier, validation))

    def score_baseline(self, config: MatcherConfig) -> Scores:
        """Score every fold with the untrained matcher. The result is the same in all variants."""
        baseline = MatcherTrainer(config.to_baseline())
        folds = self.assign_folds(config.folds)
        return pd.concat([self._score_fold(baseline, fold) for fold in folds], ignore_index=True)

    def assign_folds(self, fold_count: int) -> list[list[str]]:
        """Split the writers into folds, stratified by data set and by the labels that they have."""
        indices = self.real.indices_by_writer

        def get_sort_key(writer: str) -> tuple[bool, bool, str, int]:
            genuine, forged = indices[writer]
            dataset = self.training.datasets.get(writer, "")
            return len(genuine) > 1, len(forged) > 0, dataset, derive_seed(writer)

        writers = sorted(indices, key=get_sort_key)
        fold_count = min(fold_count, sum(len(genuine) > 1 for genuine, _ in indices.values()) // 2)
        return [writers[start::fold_count] for start in range(fold_count)]

    def _cross_fit(self, config: MatcherConfig, baseline: Scores) -> ValidatedVerifier:
        """Score each fold with a head trained on the others, then train on all folds."""
        folds = self.assign_folds(config.folds)
        fold_context = TrainingContext(self.context.device)
        head_scores = []
        for index, fold in enumerate(folds):
            self.context.progress(index, len(folds) + 1)
            training = self._exclude_writers(fold)
            trainer = MatcherTrainer.fit(training, config, self.seed, fold_context)
            head_scores.append(self._score_fold(trainer.with_head_share(1), fold)["score"])
        change = np.concatenate(head_scores) - baseline["score"]
        shares = [fraction * config.head_share for fraction in HEAD_SHARE_GRID]
        fused = {
            share: baseline.assign(score=baseline["score"] + share * change) for share in shares
        }
        best_share = 0.0  # Random forgeries alone are too easy to validate a head.
        if self.real.forged.any():
            best_share = min(fused, key=lambda share: compute_mean_eer(fused[share]))
        context = replace(self.context, progress=ignore_progress)
        trainer = MatcherTrainer.fit(self.training, config, self.seed, context)
        return ValidatedVerifier(trainer.with_head_share(best_share), fused[best_share])

    def _exclude_writers(self, writers: Collection[str]) -> TrainingSet:
        """Generated samples carry their writer's id, so they are excluded too."""
        dataset = self.training.dataset
        return replace(self.training, dataset=dataset[~np.isin(dataset.writers, [*writers])])

    def _score_fold(self, verifier: Verifier, fold: Sequence[str]) -> Scores:
        stride = math.ceil(len(self.real.indices_by_writer) / MAX_SCORED_WRITERS)
        return self._score_writers(verifier, fold[::stride])

    def _score_writers(self, verifier: Verifier, writers: Collection[str]) -> Scores:
        rows = np.flatnonzero(np.isin(self.real.writers, [*writers]))
        scorer = verifier.export(self.training.feature_store)
        scores = score_trials(scorer, self.real[rows], self.trials.references, self.trials.draws)
        return scores.assign(row=rows[scores["row"].to_numpy(int)])


def compute_mean_eer(scores: Scores) -> float:
    """Return the EER against the hardest forgeries, averaged over the reference counts."""
    kinds = "genuine", get_hardest_forgery_kind(scores)
    pairs = (
        [trials["score"][trials["kind"] == kind].to_numpy() for kind in kinds]
        for _, trials in scores.groupby("references")
    )
    return float(np.mean([compute_eer(*pair) for pair in pairs if all(map(len, pair))]))
