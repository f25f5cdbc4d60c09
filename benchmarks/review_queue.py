"""Look-ups among a million decisions, and the monitor's alarm rate."""

from collections.abc import Callable
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import numpy as np

import inkproof
from benchmarks.commands import measure_seconds
from benchmarks.tables import print_header, print_row
from benchmarks.traffic import create_period, insert_decisions, simulate_traffic
from sigmodels.signers.database import Database
from sigmodels.signers.monitoring import compare_periods
from sigmodels.storage.workspace import Workspace

PART_COUNT, PART_SIZE, PAGE_SIZE = 20, 50_000, 100
PERIOD_COUNT, RECENT_COUNT = 200, 500


def measure_lookups(workspace: Path) -> None:
    rng = np.random.default_rng(0)
    for part in range(PART_COUNT):
        days = 20 * (PART_COUNT - part), 20 * (PART_COUNT - part - 1)
        insert_decisions(
            Database.from_workspace(Workspace(workspace)),
            simulate_traffic(rng, PART_SIZE),
            days,
            part,
        )
    (middle,) = inkproof.list_decisions(item=f"{PART_COUNT // 2}-7", workspace=workspace)
    operations: dict[str, Callable[[], object]] = {
        f"The first {PAGE_SIZE} of the queue": lambda: inkproof.list_reviews(
            limit=PAGE_SIZE, workspace=workspace
        ),
        f"The {PAGE_SIZE} after its middle": lambda: inkproof.list_reviews(
            limit=PAGE_SIZE, after=middle.decision, workspace=workspace
        ),
        f"A signer's last {PAGE_SIZE}": lambda: inkproof.list_decisions(
            "7", limit=PAGE_SIZE, workspace=workspace
        ),
        f"The last {PAGE_SIZE} forgeries": lambda: inkproof.list_decisions(
            verdict="forged", limit=PAGE_SIZE, workspace=workspace
        ),
        "An item number": lambda: inkproof.list_decisions(item=middle.item, workspace=workspace),
        "One decision": lambda: inkproof.show_decision(middle.decision, workspace=workspace),
        "The monitor": lambda: inkproof.monitor(track=False, workspace=workspace),
    }
    print_header(f"Among {PART_COUNT * PART_SIZE:,} decisions in SQLite", "Median, ms")
    for name, operation in operations.items():
        print_row(name, f"{1000 * median(measure_seconds(operation) for _ in range(5)):,.0f}")


def measure_alarms() -> None:
    rng = np.random.default_rng(1)
    print_header(f"{RECENT_COUNT} decisions after {4 * RECENT_COUNT:,}", "Alarms, %")
    for name, forged, bitonal in [
        ("No change", 0, False),
        ("A twentieth of them forgeries", 0.05, False),
        ("A tenth of them forgeries", 0.1, False),
        ("All in 1 bit", 0, True),
    ]:
        pairs = (
            (
                create_period(simulate_traffic(rng, 4 * RECENT_COUNT)),
                create_period(simulate_traffic(rng, RECENT_COUNT, forged, bitonal)),
            )
            for _ in range(PERIOD_COUNT)
        )
        alarmed = [any(metric.moved for metric in compare_periods(*pair)) for pair in pairs]
        print_row(name, f"{100 * np.mean(alarmed):.1f}")


if __name__ == "__main__":
    with TemporaryDirectory() as temporary_directory:
        measure_lookups(Path(temporary_directory))
    measure_alarms()
