"""Markdown output, and tables of trials."""

from collections.abc import Sequence

import pandas as pd

from sigmodels.evaluation.metrics.trials import Scores


def print_row(*cells: object) -> None:
    print("| " + " | ".join(f"{cell}" for cell in cells) + " |", flush=True)


def print_header(*cells: str) -> None:
    print()
    print_row(*cells)
    print_row(*["---"] * len(cells))


def concatenate_trials(parts: Sequence[Scores]) -> Scores:
    """Concatenate trial tables, and renumber their images so that `row` stays unique."""
    tables = (part.assign(row=part["row"] * len(parts) + index) for index, part in enumerate(parts))
    return pd.concat(tables, ignore_index=True)
