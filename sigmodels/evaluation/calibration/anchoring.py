"""Thresholds that transfer to other populations: the starter's, mapped by the genuine scores.

One data set's forgers may be poor, so a threshold that rejects them accepts better ones. Genuine
signatures vary similarly everywhere, and the starter was calibrated on three populations. A new
model's thresholds are therefore at least as strict, relative to its genuine scores, as the
starter's.
"""

import numpy as np

from sigmodels.evaluation.calibration.fit import SUFFICIENT_REFERENCES, LimitsConfig, fit_thresholds
from sigmodels.evaluation.calibration.score_statistics import ScoreStatistics, StatisticsByTrial
from sigmodels.inference.decision_rule import Calibration, DecisionRule, Thresholds

TRANSFER_MARGIN = 1 / 6
"""Standard deviations of genuine scores that are added to the accept threshold, because a trained
model scores other populations' forgeries higher. It grows as `population_shift` falls."""


def fit_anchored_rule(
    calibration: Calibration,
    statistics: StatisticsByTrial,
    starter_statistics: StatisticsByTrial,
    anchor: DecisionRule,
    limits: LimitsConfig,
) -> DecisionRule:
    """Fit thresholds that are no looser than the starter's.

    Args:
        calibration: The new model's.
        statistics: The new model's scores on held-out writers.
        starter_statistics: The starter's scores on the same genuine trials.
        anchor: The starter's rule.
        limits: The error rates to keep.
    """
    if calibration.forgeries != "skilled":
        return _transfer_rule(statistics, starter_statistics, anchor)
    fitted = fit_thresholds(calibration, statistics, limits)
    if limits.own_population:
        return fitted

    def transfer_threshold(threshold: float | None, count: int, margin: float) -> float | None:
        if threshold is None or (count, "genuine") not in starter_statistics:
            return None
        genuine = statistics[count, "genuine"]
        gain, shift = _match_moments(starter_statistics[count, "genuine"], genuine)
        score = gain * anchor.calibration.compute_score(threshold, count) + shift
        score += margin * genuine.variance**0.5
        return float(calibration.compute_log10_ratios(np.array(score), count))

    thresholds = []
    for count in sorted(count for count, kind in statistics if kind == "genuine"):
        ramp = min(1, (count - 1) / (SUFFICIENT_REFERENCES - 1))
        margin = TRANSFER_MARGIN * ramp if limits.effective_shift else 0
        accept = transfer_threshold(anchor.get_thresholds(count).accept, count, margin)
        reject = transfer_threshold(anchor.get_thresholds(count).reject, count, 0)
        entry = fitted.get_thresholds(count)
        # The fallback of 0 ensures that no verdict contradicts the ratio's sign.
        accept = None if accept is None else max(accept, entry.accept or 0)
        reject = None if reject is None else min(reject, entry.reject or 0)
        thresholds.append(Thresholds(references=count, accept=accept, reject=reject))
    return DecisionRule(calibration=calibration, thresholds=tuple(thresholds))


def _transfer_rule(
    statistics: StatisticsByTrial, starter_statistics: StatisticsByTrial, anchor: DecisionRule
) -> DecisionRule:
    """Transfer the starter's calibration too, for data that has no skilled forgeries."""
    source, target = (
        ScoreStatistics.from_parts([part for (_, kind), part in table.items() if kind == "genuine"])
        for table in (statistics, starter_statistics)
    )
    gain, shift = _match_moments(source, target)
    slope = np.array(anchor.calibration.slope)
    offset = np.array(anchor.calibration.offset)
    lines = {"slope": tuple(gain * slope), "offset": tuple(offset + shift * slope)}
    calibration = Calibration.model_validate(dict(anchor.calibration) | lines)
    return DecisionRule(calibration=calibration, thresholds=anchor.thresholds)


def _match_moments(source: ScoreStatistics, target: ScoreStatistics) -> tuple[float, float]:
    """Return the gain and the shift that give `source` the mean and the variance of `target`."""
    gain = (target.variance / (source.variance or 1)) ** 0.5
    return gain, target.mean - gain * source.mean
