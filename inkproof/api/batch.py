"""Verifying every row of a spreadsheet, into a CSV file with the verdicts."""

import os
import re
import shutil
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO

from inkproof.api.batch_journal import Journal, JournalEntry, open_journal
from inkproof.api.batch_rows import Answer, PendingRow, Row, RowVerifier
from inkproof.api.client import Client
from inkproof.api.inputs import ModelName, PathLike
from inkproof.api.output_files import check_writable, open_output_file
from sigmodels.data.spreadsheets import Table, format_csv_line
from sigmodels.documents.reading import IMAGE_SUFFIXES
from sigmodels.errors import BadInputError
from sigmodels.host import get_current_user
from sigmodels.inference.model import VerificationModel
from sigmodels.parallel import get_cpu_count, map_threaded
from sigmodels.types import FrozenModel
from sigmodels.worker_processes import map_multiprocess
from steps.progress import log_info, track_progress

REFERENCE_COLUMN_PATTERN = re.compile(r"reference[ _.-]?\d*")
MIN_ROWS_PER_PROCESS = 100
"""With fewer, a process takes longer to start than it saves."""
MAX_PROCESSES = 6
"""More would only wait for the parent, which records the rows one at a time."""


class BatchResult(FrozenModel):
    """The counts of a batch's rows."""

    genuine: int
    """The rows with this verdict."""
    review: int
    """The rows with this verdict."""
    forged: int
    """The rows with this verdict."""
    errors: int
    """The rows with no verdict. The output file gives each error."""
    rows: int
    """All the rows."""
    model: str
    """The name of the model that decided every row."""


def verify_batch(
    client: Client, file: PathLike, out: PathLike, *, model: ModelName | VerificationModel = None
) -> BatchResult:
    """Verify every row of a spreadsheet, and write the rows with their verdicts as CSV.

    An interrupted batch resumes. A row keeps its verdict only if its files and the model are
    unchanged.

    Args:
        file: A CSV or .xlsx file with the column `questioned`, and either `signer` or columns
            named `reference`. `page`, `box` and `item` are optional.
        out: The CSV file to write.
        model: The model to use. Default: the champion.
    """
    batch = _Batch(Path(file))
    output_path = Path(out)
    if output_path.suffix.lower() in {".xlsx", ".xls"}:
        raise BadInputError(
            f"The verdicts are written as CSV, so call {out} {output_path.stem}.csv."
        )
    check_writable(output_path, batch.iter_input_paths())
    loaded_model = client.load_model(model)
    batch_key = ascii([Path(file).resolve(), batch.table.text])
    with (
        open_journal(client.workspace, output_path, batch_key) as journal,
        TemporaryFile(
            dir=output_path.parent
        ) as buffer,  # It has no name, so a kill leaves nothing.
    ):
        if journal.is_resumed:
            log_info("Going on after an interruption. Unchanged rows keep their verdicts.")
        counts = batch.write_rows(batch.verify_rows(client, loaded_model, journal), buffer)
        buffer.seek(0)
        with open_output_file(output_path, inputs=()) as stream:
            shutil.copyfileobj(buffer, stream)
    fields = {name: counts[name] for name in ("genuine", "review", "forged", "errors")}
    return BatchResult(**fields, rows=counts.total(), model=loaded_model.name)


class _Batch:
    def __init__(self, path: Path) -> None:
        self.table = Table.from_path(path, ["questioned"], ["signer", "page", "box", "item"])
        # This also rejects a malformed file before any row is verified.
        self._row_count = sum(1 for _ in self.table.iter_rows())
        self._reference_columns = [
            index
            for index, name in enumerate(self.table.columns)
            if REFERENCE_COLUMN_PATTERN.fullmatch(name) and self._has_file_paths(index)
        ]
        if not self._reference_columns and "signer" not in self.table.columns:
            raise BadInputError(
                f"{path} needs a column signer, or columns named reference that list files."
            )

    def iter_input_paths(self) -> Iterator[Path]:
        yield self.table.path
        for _, cells in self.table.iter_rows():
            for index in self.table.columns.index("questioned"), *self._reference_columns:
                yield self._resolve_path(cells[index])

    def verify_rows(
        self, client: Client, model: VerificationModel, journal: Journal
    ) -> Iterator[Answer]:
        """Assess the rows in parallel, and record and yield their answers in order."""
        table = self.table
        if "signer" in table.columns:
            _ = client.database  # It is created or migrated once, and not by each process.
        verifier = RowVerifier(
            client=client,
            model=model,
            run_id=journal.run_id,
            caller=f"batch: {get_current_user()}",
            directory=table.path.parent,
            columns=table.columns,
            reference_columns=self._reference_columns,
        )
        rows = (
            Row(line, cells, journal.entries.get(line))
            for line, cells in table.iter_rows(verbatim="signer")
        )
        process_count = min(get_cpu_count(), self._row_count // MIN_ROWS_PER_PROCESS, MAX_PROCESSES)
        if process_count > 1:
            # A copy is pickled, as `record_row` opens the database on the original.
            results = map_multiprocess(replace(verifier).assess_row, rows, process_count)
        else:
            results = map_threaded(verifier.assess_row, rows, self._row_count)
        with track_progress("Verifying") as progress:
            for done, result in enumerate(results, 1):
                if isinstance(result, PendingRow):
                    result = verifier.record_row(result)
                elif isinstance(result, JournalEntry):
                    journal.append_entry(result)
                    result = Answer(*result.answer)._replace(model=model.name)
                progress(done, self._row_count)
                yield result

    def write_rows(self, answers: Iterator[Answer], stream: IO[bytes]) -> Counter[str]:
        """Write each row's own cells and its answer. Return the counts of verdicts and errors."""
        table = self.table
        header = [
            f"input {name}" if name.casefold() in Answer._fields else name for name in table.header
        ]
        # Without the BOM, Excel reads UTF-8 in the locale's code page.
        stream.write(
            format_csv_line([*header, *Answer._fields], table.delimiter).encode("utf-8-sig")
        )
        counts = Counter[str]()
        for (_, cells), answer in zip(table.iter_rows(verbatim="signer"), answers, strict=True):
            stream.write(
                format_csv_line([*cells[: len(header)], *answer], table.delimiter).encode()
            )
            counts[answer.verdict or "errors"] += 1
        return counts

    def _has_file_paths(self, index: int) -> bool:
        """A column called `reference` may hold the office's own numbers, and no paths."""
        paths = (self._resolve_path(row[index]) for _, row in self.table.iter_rows() if row[index])
        return any(path.suffix.lower() in IMAGE_SUFFIXES or os.path.isfile(path) for path in paths)  # noqa: PTH113

    def _resolve_path(self, cell: str) -> Path:
        return self.table.path.parent / cell.replace("\\", "/")
