"""Reading tables from .xlsx files and from CSV in the encodings that Excel writes."""

import csv
import io
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from charset_normalizer import from_bytes

from sigmodels.data.workbooks import is_workbook, read_workbook
from sigmodels.documents.reading import read_file
from sigmodels.errors import BadInputError

DELIMITERS = ",;\t|"
ENCODINGS = ["utf_8", "cp1252", "utf_16", "utf_16_le"]
"""In order of priority."""
MAX_ENCODING_CHAOS = 3
"""In charset-normalizer's units: above symbol-rich text, and below UTF-16 read as 8-bit text."""
MAX_HEADER_LINE = 20
FORMULA_PREFIXES = ("=", "+", "-", "@", "\t", "\r")
_NUMBER = re.compile(r"\s*[+-]\s?[$€£]?[\d.,'\s]*\d[.,]?\s*[%€]?\s*")
_TOTAL = re.compile(r"((grand|sub)[ -]?)?(totals?|totaal|totale|sum|summe|gesamt\w*|count)\b", re.I)
_FILE_NAME = re.compile(r"[/\\]|\.[a-z]\w{1,3}$", re.I)


@dataclass(frozen=True)
class Table:
    path: Path
    text: str
    header: list[str]
    """The column names in their original letter case."""
    delimiter: str
    header_line: int
    uncomputed_formulas: frozenset[str]
    """The text of a workbook's formulas that have no cached value."""
    input_columns: tuple[str, ...]
    """The columns that the caller interprets, as opposed to those that it passes through."""

    @classmethod
    def from_path(
        cls, path: Path, required: Sequence[str], optional: Sequence[str] = ()
    ) -> "Table":
        """Read a file, and find its delimiter and the header line with all `required` columns."""
        text, formulas = _read_text(path)
        for number, line in enumerate(islice(io.StringIO(text, None), MAX_HEADER_LINE), 1):
            lines = [line[: csv.field_size_limit()]]
            for delimiter in DELIMITERS:
                cells = next(csv.reader(lines, delimiter=delimiter, skipinitialspace=True), [])
                header = [cell.strip() for cell in cells]
                table = cls(path, text, header, delimiter, number, formulas, (*required, *optional))
                if all(table.columns.count(name) == 1 for name in required):
                    if repeated := [name for name in optional if table.columns.count(name) > 1]:
                        raise BadInputError(f"{path} has two columns named {repeated[0]}.")
                    return table
        raise BadInputError(
            f"{path} needs a header with one column each of: {', '.join(required)}."
        )

    @property
    def columns(self) -> list[str]:
        return [name.casefold() for name in self.header]

    def iter_rows(self, verbatim: str | None = None) -> Iterator[tuple[int, list[str]]]:
        """Yield (line number, cells), skipping empty rows, totals and repeated headers.

        Args:
            verbatim: A column whose cells are not stripped of whitespace.

        Raises:
            BadInputError: A row is malformed, or an input column has an uncomputed formula.
        """
        columns = self.columns
        lines = islice(io.StringIO(self.text, None), self.header_line, None)
        reader = csv.reader(lines, delimiter=self.delimiter, skipinitialspace=True, strict=True)
        try:
            for row in reader:
                line = self.header_line + reader.line_num
                cells = [cell.strip() for cell in row] + [""] * (len(columns) - len(row))
                values = [cell for cell in cells if cell not in self.uncomputed_formulas]
                is_header = [cell.lstrip("\ufeff").casefold() for cell in cells] == columns
                if is_header or _is_total(values):
                    continue
                self._check_formulas(line, cells)
                if verbatim in columns and cells[index := columns.index(verbatim)]:
                    cells[index] = row[index]
                if any(values):
                    yield line, cells
        except csv.Error as error:
            line = self.header_line + reader.line_num
            raise BadInputError(f"{self.path}, line {line}: {error}.") from None

    def _check_formulas(self, line: int, cells: list[str]) -> None:
        for name, cell in zip(self.header, cells, strict=False):
            if cell in self.uncomputed_formulas and name.casefold() in self.input_columns:
                raise BadInputError(
                    f"{self.path}, line {line}: the {name} is the formula {cell}, which has no "
                    "saved value. Open the workbook in a spreadsheet program and save it again."
                )


def read_table(
    path: Path, required: Sequence[str], optional: Sequence[str] = ()
) -> list[tuple[int, dict[str, str]]]:
    """Return (line number, cells by column) for each row. All cells remain strings."""
    table = Table.from_path(path, required, optional)
    rows = []
    for line, cells in table.iter_rows():
        if any(cells[len(table.header) :]):
            raise BadInputError(f"{path}, line {line}: there are more cells than columns.")
        cells_by_column = dict(zip(table.columns, cells, strict=False))
        row = {column: cells_by_column.get(column, "") for column in table.input_columns}
        if any(row.values()):
            if missing := [column for column in required if not row[column]]:
                raise BadInputError(f"{path}, line {line}: the {missing[0]} is missing.")
            rows.append((line, row))
    return rows


def format_csv_line(cells: Iterable[object], delimiter: str = ",") -> str:
    """Format one row. Text that a spreadsheet would evaluate is prefixed with an apostrophe."""

    def escape_cell(cell: object) -> object:
        if isinstance(cell, float) and delimiter == ";":  # Such locales use a decimal comma.
            return str(cell).replace(".", ",")
        if isinstance(cell, str) and cell.lstrip(" ").startswith(FORMULA_PREFIXES):
            return cell if _NUMBER.fullmatch(cell) else f"'{cell}"
        return cell

    line = io.StringIO()
    csv.writer(line, delimiter=delimiter).writerow(map(escape_cell, cells))
    return line.getvalue().removesuffix("\r\n") + "\n"


def _is_total(cells: list[str]) -> bool:
    """Every data row names a file, so a row that says "Total" and names none is a summary."""
    return any(map(_TOTAL.match, cells)) and not any(map(_FILE_NAME.search, cells))


def _read_text(path: Path) -> tuple[str, frozenset[str]]:
    """Return the table as CSV text, and its uncomputed formulas."""
    if not isinstance(content := read_file(path), bytes):
        raise BadInputError(f"{path} {content}.")
    if is_workbook(content):
        return read_workbook(path, content)
    matches = from_bytes(
        content, cp_isolation=ENCODINGS, threshold=MAX_ENCODING_CHAOS, preemptive_behaviour=False
    )
    if not matches:
        raise BadInputError(f"{path} is neither .xlsx nor text in UTF-8, UTF-16 or Windows-1252.")
    return str(min(matches, key=lambda match: ENCODINGS.index(match.encoding))), frozenset()
