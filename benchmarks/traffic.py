"""Simulated decisions, with the starter's score distribution on CEDAR."""

from datetime import datetime, timedelta
from uuid import UUID

import numpy as np
import pandas as pd

from sigmodels.signers.database import Database
from sigmodels.signers.monitoring import Period
from sigmodels.signers.schema import decisions, get_utc_now, signers

SIGNERS = 55
ACCEPT_ABOVE, REJECT_BELOW, BOUND = 1.1, -0.6, 3


def simulate_traffic(
    rng: np.random.Generator, count: int, forged_fraction: float = 0, bitonal: bool = False
) -> pd.DataFrame:
    """Return `count` decisions. Signers differ in their frequency and their mean score."""
    levels = np.random.default_rng(0).normal(0, 0.6, SIGNERS)
    signer_indices = rng.choice(SIGNERS, count, p=rng.dirichlet(np.ones(SIGNERS)))
    means = np.where(rng.random(count) < forged_fraction, -2.3, 2.2) + levels[signer_indices]
    ratios = rng.normal(means, 0.9).clip(-BOUND, BOUND)
    verdicts = np.select(
        [ratios > ACCEPT_ABOVE, ratios < REJECT_BELOW], ["genuine", "forged"], "review"
    )
    columns = {"signer": signer_indices.astype(str), "verdict": verdicts, "ratio": ratios}
    return pd.DataFrame(columns).assign(bitonal=bitonal, model="starter")


def create_period(table: pd.DataFrame, unreadable: int = 0, overturned: int = 0) -> Period:
    return Period(datetime.min, datetime.max, table, unreadable, overturned)


def insert_decisions(
    database: Database, table: pd.DataFrame, days_ago: tuple[float, float], seed: int
) -> None:
    rng, end = np.random.default_rng(seed), get_utc_now()
    ages = np.linspace(*days_ago, len(table))
    shared = {"caller": "", "questioned_image": "0" * 64, "reference_images": ["0" * 64] * 5}
    shared |= {"model": "starter", "bundle_checksum": "0" * 64, "reasons": ["A reason" * 12]}
    rows = [
        {
            "id": str(UUID(bytes=rng.bytes(16))),
            "time": end - timedelta(age),
            "signer": signer,
            "item": f"{seed}-{number}",
            "verdict": verdict,
            "log10_likelihood_ratio": ratio,
            "bitonal": bitonal,
            "waiting": verdict == "review" or None,
            **shared,
        }
        for number, (age, (signer, verdict, ratio, bitonal, _)) in enumerate(
            zip(ages, table.to_numpy(), strict=True)
        )
    ]
    with database.transaction() as connection:
        existing_ids = set(connection.scalars(signers.select()))
        if new := [{"id": signer} for signer in set(table["signer"]) - existing_ids]:
            connection.execute(signers.insert(), new)
        connection.execute(decisions.insert(), rows)
