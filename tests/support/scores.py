"""Tables of trials with known distributions."""

import numpy as np
import pandas as pd


def make_normal_scores(
    seed=0, writers=20, samples_per_kind=20, separation=3.0, writer_spread=0.0, counts=(1,)
):
    """Return trials whose genuine scores are N(separation / 2, 1).

    Forged scores are N(-separation / 2, 1), so the true log-likelihood ratio is separation × score.
    """
    rng = np.random.default_rng(seed)
    offsets = rng.normal(0, writer_spread, writers).repeat(2 * samples_per_kind)
    genuine = np.tile(np.arange(2 * samples_per_kind) < samples_per_kind, writers)
    return pd.concat(
        pd.DataFrame(
            {
                "writer": np.arange(writers).repeat(2 * samples_per_kind).astype(str),
                "references": count,
                "row": np.arange(len(genuine)),
                "kind": np.where(genuine, "genuine", "skilled"),
                "score": rng.normal((genuine - 0.5) * separation + offsets),
            }
        )
        for count in counts
    )


def split_by_kind(scores):
    return (scores["score"][scores["kind"] == kind].to_numpy() for kind in ("genuine", "skilled"))
