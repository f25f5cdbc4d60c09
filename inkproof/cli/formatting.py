"""The tables and lists that several commands print."""

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

from rich import box
from rich.table import Table
from rich.text import Text

from inkproof.api.common import format_list
from inkproof.cli.output import escape_controls

if TYPE_CHECKING:
    from inkproof.api.display import ValidationResult


def build_table(
    headings: Sequence[str],
    rows: Iterable[Sequence[str]],
    align_left: bool = False,
    unwrapped_columns: int = 0,
) -> Table:
    """Build a table. The first `unwrapped_columns` never wrap, so that they can be copied."""
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for index, heading in enumerate(headings):
        table.add_column(
            Text(heading),
            justify="left" if align_left or index == 0 else "right",
            overflow="fold",
            no_wrap=index < unwrapped_columns,
        )
    for row in rows:
        table.add_row(*(Text(escape_controls(cell)) for cell in row))
    return table


def format_box(coordinates: Sequence[float]) -> str:
    """Format a box as `--box` takes it."""
    return ",".join(f"{coordinate:.3f}" for coordinate in coordinates)


def format_reference_count(count: int) -> str:
    return "1 reference" if count == 1 else f"{count} references"


def summarize_data(validation: "ValidationResult") -> list[Table | str]:
    """Return each data set's counts, and the files that were excluded."""
    rows = [
        (name, f"{counts.writers:,}", f"{counts.genuine:,}", f"{counts.forged:,}")
        for name, counts in validation.datasets.items()
    ]
    table = build_table(["Data set", "Writers", "Genuine", "Forged"], rows)
    return [table, *describe_excluded_files(validation)]


def describe_excluded_files(validation: "ValidationResult") -> list[str]:
    groups = [("Unusable files", validation.rejected, 10), ("Repeats", validation.repeats, 3)]
    lines = [
        f"{title} set aside: {len(files):,}"
        + format_list([f"{file.path} {file.cause}." for file in files], max_entries)
        for title, files, max_entries in groups
        if files
    ]
    if validation.erased_files:
        lines.append(
            f"Files left out because `prune --writer` erased their writers: "
            f"{validation.erased_files:,}. Writers left out: {validation.erased_writers:,}."
        )
    if validation.stray_files:
        lines.append(f"Other files ignored: {validation.stray_files:,}")
    return lines
