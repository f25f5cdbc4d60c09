"""95% intervals from a bootstrap over writers, because one writer's trials are correlated."""

import numpy as np
import pandas as pd
from scipy.stats import beta, norm
from scipy.stats import t as student

from sigmodels.evaluation.metrics.curves import (
    compute_eer,
    compute_error_curves,
    compute_log_loss_bits,
    find_crossing,
)
from sigmodels.evaluation.metrics.trials import Scores
from sigmodels.inference.measurements import Estimate
from sigmodels.seeds import create_rng
from sigmodels.types import BoolArray, FloatArray, IndexArray

RESAMPLES = 1000
SCORE_BINS = 2000
TAIL = 0.025
PRIOR_CORRELATION = 0.2
PRIOR_WRITERS = 2
"""The prior on the intra-writer correlation of errors, and its weight in writers.

It matters where too few writers have errors to estimate it. The tests check the coverage.
"""


class Bootstrap:
    """Genuine trials against one kind of forgery, with the writers resampled.

    Tables of the same trials get the same resamples, which pairs the metrics of two models.
    """

    def __init__(self, scores: Scores, forgeries: str) -> None:
        self.rows: BoolArray = scores["kind"].isin(["genuine", forgeries]).to_numpy()
        trials = scores[self.rows]
        self.scores: FloatArray = trials["score"].to_numpy()
        self.genuine: BoolArray = (trials["kind"] == "genuine").to_numpy()
        self.forged: BoolArray = ~self.genuine
        self._image_rows = trials["row"].to_numpy()
        self._writers, names = pd.factorize(trials["writer"], sort=True)
        self.writer_count = len(names)
        uniform = np.full(len(names), 1 / len(names))
        weights = create_rng("bootstrap").multinomial(len(names), uniform, RESAMPLES)
        has_genuine = weights @ self._sum_by_writer(self.genuine) > 0
        has_forged = weights @ self._sum_by_writer(self.forged) > 0
        self._weights = weights[has_genuine & has_forged].astype(float)

    def estimate_eer_percent(self) -> Estimate:
        eer, resampled = self.resample_eer()
        threshold = np.quantile(self.scores[self.genuine], eer)
        errors = np.where(self.genuine, self.scores < threshold, self.scores >= threshold)
        smaller_class = min(self.genuine, self.forged, key=self.count_signatures)
        return self.estimate_proportion(eer, resampled, errors, smaller_class)

    def estimate_percent(self, events: BoolArray, mask: BoolArray) -> Estimate:
        """Estimate the percentage of the trials in `mask` that are in `events`."""
        resampled = self.resample_mean(events.astype(float), mask)
        return self.estimate_proportion(float(events[mask].mean()), resampled, events & mask, mask)

    def estimate_proportion(
        self, fraction: float, resampled: FloatArray, events: BoolArray, mask: BoolArray
    ) -> Estimate:
        """Return Korn and Graubard's (1998) interval in percent, which holds near 0 and 1 too.

        It is the exact binomial interval for the effective sample size: the number of independent
        signatures that would have the variance of `resampled`.
        """
        signature_count = self.count_signatures(mask)
        writer_count = self._count_writers(mask)
        cluster_excess = max(signature_count / writer_count - 1, 0)
        correlation = 0.0
        if 0 < fraction < 1 and cluster_excess and writer_count > 1:
            variance = float(resampled.var()) * writer_count / (writer_count - 1)
            design_effect = variance * signature_count / (fraction * (1 - fraction))
            correlation = max(0, (design_effect - 1) / cluster_excess)
        informative_count = min(self._count_writers(events), self._count_writers(mask & ~events))
        shrinkage = (
            PRIOR_WRITERS * (PRIOR_CORRELATION - correlation) / (informative_count + PRIOR_WRITERS)
        )
        sample_size = signature_count / (
            1 + cluster_excess * min(1, correlation + max(shrinkage, 0))
        )
        sample_size *= (norm.isf(TAIL) / _compute_t_quantile(writer_count)) ** 2
        successes = fraction * sample_size
        failures = (1 - fraction) * sample_size
        low = beta.ppf(TAIL, successes, failures + 1) if fraction > 0 else 0
        high = beta.isf(TAIL, successes + 1, failures) if fraction < 1 else 1
        return Estimate(value=100 * fraction, low=100 * low, high=100 * high)

    def estimate_cllr(self) -> Estimate:
        """Estimate Cllr on a log scale, because a few writers can account for most of it."""
        cllr, resampled = self.resample_cllr()
        factor = np.exp(min(self.compute_half_width(np.log(resampled.clip(1e-12))), 10))
        return Estimate(value=cllr, low=cllr / factor, high=cllr * factor**1.5)

    def compute_half_width(self, resampled: FloatArray) -> float:
        """Return that of Student's interval. Percentiles are too narrow for a few writers."""
        count = max(self.writer_count, 2)
        return float(_compute_t_quantile(count) * resampled.std() * (count / (count - 1)) ** 0.5)

    def resample_eer(self) -> tuple[float, FloatArray]:
        """Return the equal error rate of the sample, and that of each resample."""
        edges = np.unique(np.quantile(self.scores, np.linspace(0, 1, SCORE_BINS), method="lower"))
        bins = self._writers * len(edges) + np.searchsorted(edges, self.scores)
        shape = self.writer_count, len(edges)
        genuine, forged = (
            self._weights @ np.bincount(bins[mask], minlength=shape[0] * shape[1]).reshape(shape)
            for mask in (self.genuine, self.forged)
        )
        eer = compute_eer(self.scores[self.genuine], self.scores[self.forged])
        return eer, find_crossing(*compute_error_curves(genuine, forged))

    def resample_cllr(self, groups: IndexArray | None = None) -> tuple[float, FloatArray]:
        """Return the Cllr of the scores as log10 likelihood ratios, and that of each resample.

        All `groups` that have both kinds of trial get the same weight.
        """
        losses = compute_log_loss_bits(np.where(self.genuine, self.scores, -self.scores))
        groups = np.zeros(len(losses), int) if groups is None else groups
        masks = [
            mask & (groups == group)
            for group in np.intersect1d(groups[self.genuine], groups[self.forged])
            for mask in (self.genuine, self.forged)
        ]
        resampled = np.mean([self.resample_mean(losses, mask) for mask in masks], axis=0)
        return float(np.mean([losses[mask].mean() for mask in masks])), resampled

    def count_signatures(self, mask: BoolArray) -> int:
        return len(np.unique(self._image_rows[mask]))

    def resample_mean(self, values: FloatArray, mask: BoolArray) -> FloatArray:
        """Return the mean of `values[mask]` in each resample, or the sample's if it has none."""
        totals = self._weights @ self._sum_by_writer(values * mask)
        counts = self._weights @ self._sum_by_writer(mask)
        return np.where(counts > 0, totals / np.maximum(counts, 1), values[mask].mean())

    def _sum_by_writer(self, values: FloatArray | BoolArray) -> FloatArray:
        return np.bincount(self._writers, values, self.writer_count).astype(float)

    def _count_writers(self, mask: BoolArray) -> int:
        return int(np.count_nonzero(self._sum_by_writer(mask)))


def estimate_eer_difference(first: Scores, second: Scores, forgeries: str) -> Estimate:
    """Estimate the first model's EER minus the second's on the same trials, in points."""
    trials = Bootstrap(first, forgeries)
    first_eer, first_resampled = trials.resample_eer()
    second_eer, second_resampled = Bootstrap(second, forgeries).resample_eer()
    # The bootstrap has no variance if neither model errs, so add the bound for zero errors.
    signature_count = min(map(trials.count_signatures, (trials.genuine, trials.forged)))
    zero_error_bound = 1 - TAIL ** (1 / signature_count)
    bootstrap_width = trials.compute_half_width(first_resampled - second_resampled)
    half_width = 100 * float(np.hypot(bootstrap_width, zero_error_bound))
    change = 100 * (first_eer - second_eer)
    return Estimate(
        value=change, low=max(change - half_width, -100), high=min(change + half_width, 100)
    )


def _compute_t_quantile(writer_count: int) -> float:
    return float(student.isf(TAIL, max(writer_count - 1, 1)))
