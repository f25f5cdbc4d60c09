"""Measures how often the verifier accepts the generator's imitations of unseen writers."""

from collections.abc import Callable
from typing import Literal

import numpy as np
import pandas as pd

from sigmodels.data.manifest import Samples
from sigmodels.diffusion.config import REALISTIC_GENERATION
from sigmodels.diffusion.generation import build_request, generate_images, uses_deformations
from sigmodels.diffusion.generator import Generator
from sigmodels.evaluation.metrics.error_rates import HEADLINE_REFERENCES, decide_trials
from sigmodels.evaluation.metrics.intervals import Bootstrap, Estimate
from sigmodels.imaging.preprocessing import PreprocessingConfig
from sigmodels.imaging.strokes import Strokes
from sigmodels.inference.decision_rule import DecisionRule
from sigmodels.inference.scorer import Scorer
from sigmodels.seeds import create_rng, derive_seed
from sigmodels.types import FrozenModel

AttackSource = Literal["enrolled", "other"]
"""Whether the attacker has the enrolled references themselves, or other genuine signatures."""
ATTEMPT_COUNT = 8
MAX_WRITERS = 50


class AttackResult(FrozenModel):
    writers: int = 0
    references: int = 0
    accepted_percent: dict[AttackSource, Estimate] = {}  # noqa: RUF012  pydantic copies it.

    def format_summary(self) -> str:
        """Describe both acceptance rates with their intervals."""
        if not self.accepted_percent:
            return "The generator was not tried as a forger."
        enrolled, other = (
            f"{rate.value:.0f}% of the time ({rate.low:.0f} to {rate.high:.0f})"
            for rate in (self.accepted_percent["enrolled"], self.accepted_percent["other"])
        )
        return (
            f"As a forger of {self.writers} unseen writers, and before copy detection, the "
            f"generator is accepted {enrolled} with their {self.references} enrolled references, "
            f"and {other} with other signatures."
        )


def run_generator_attack(
    generator: Generator,
    scorer: Scorer,
    rule: DecisionRule,
    scans: Samples,
    load_strokes: Callable[[str], Strokes],
    preprocessing: PreprocessingConfig,
) -> AttackResult:
    """Imitate each writer and measure the acceptance rate by score alone.

    Args:
        generator: The attacker. The result is empty if it cannot imitate unseen writers.
        scorer: The verifier under attack.
        rule: The verifier's calibration and thresholds.
        scans: The samples of writers that neither model was trained on.
        load_strokes: Returns the traced strokes for an image hash.
        preprocessing: The verifier's input format.
    """
    if not uses_deformations(generator.config, REALISTIC_GENERATION):
        return AttackResult()
    genuine = {
        writer: samples.list_image_hashes()
        for writer, samples in scans.select_genuine().group_by_writer().items()
    }
    count = min(HEADLINE_REFERENCES, max(1, max(map(len, genuine.values())) // 2))
    eligible = (writer for writer in genuine if len(genuine[writer]) > count)
    writers = sorted(eligible, key=derive_seed)[:MAX_WRITERS]
    trials = []
    for writer in writers:
        hashes = create_rng("attack", writer).permutation(genuine[writer]).tolist()
        images = [preprocessing.render_strokes(load_strokes(key)) for key in hashes[: count + 1]]
        features = scorer.encode(np.stack(images))
        template = scorer.create_template(features[:count])
        trials += [(writer, "genuine", score) for score in scorer.score(template, features[count:])]
        for kind, originals in ("enrolled", hashes[:count]), ("other", hashes[count : 2 * count]):
            requests = [
                build_request(writer, "forged", originals, index, 0)
                for index in range(ATTEMPT_COUNT)
            ]
            imitations = generate_images(
                generator, requests, load_strokes, preprocessing, REALISTIC_GENERATION
            )
            scores = scorer.score(template, scorer.encode(imitations))
            trials += [(writer, kind, score) for score in scores]
    table = pd.DataFrame(trials, columns=["writer", "kind", "score"])
    table = decide_trials(table.assign(references=count, row=table.index), rule)

    def estimate_acceptance(source: AttackSource) -> Estimate:
        bootstrap = Bootstrap(table, source)
        accepted = table["accepted"].to_numpy()[bootstrap.rows]
        return bootstrap.estimate_percent(accepted, bootstrap.forged)

    return AttackResult(
        writers=len(writers),
        references=count,
        accepted_percent={
            "enrolled": estimate_acceptance("enrolled"),
            "other": estimate_acceptance("other"),
        },
    )
