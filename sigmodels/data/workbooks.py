"""Converting an Excel workbook to the text that its cells display."""

import csv
import io
import operator
import re
import warnings
import zipfile
from collections.abc import Iterator
from datetime import datetime, time
from pathlib import Path
from typing import Any

from sigmodels.errors import BadInputError

MAX_EXPANDED_BYTES = 500_000_000
_ZIP_SIGNATURE = b"PK\x03\x04"
_OLE_SIGNATURE = b"\xd0\xcf\x11\xe0"
_FORMAT_TOKEN = re.compile(r'"[^"]*"|\[[^\]]*\]|[\\_*].|General|.', re.IGNORECASE)
_FORMAT_CONDITION = re.compile(r"\[([<>=]{1,2})(-?\d+(?:\.\d+)?)\]")
_COMPARISONS = {"<": operator.lt, "=": operator.eq, ">": operator.gt}
_DIGIT_PLACEHOLDERS = ("0", "#", "?")


def is_workbook(content: bytes) -> bool:
    return content.startswith((_ZIP_SIGNATURE, _OLE_SIGNATURE))


def read_workbook(path: Path, content: bytes) -> tuple[str, frozenset[str]]:
    """Read the first visible sheet.

    Returns:
        The sheet as CSV, and the formulas that have no cached value. The CSV has their text.
    """
    if content.startswith(_OLE_SIGNATURE):
        raise BadInputError(f"{path} is an .xls file, or has a password. Save it as .xlsx or CSV.")
    writer = csv.writer(text := io.StringIO())
    uncomputed = set()

    def format_cell(cell: Any, source_cell: Any) -> str:
        # A formula whose cached value is the empty string has the data type "str".
        if source_cell.data_type == "f" and cell.value is None and cell.data_type != "str":
            formula = str(getattr(source_cell.value, "text", source_cell.value)).strip()
            uncomputed.add(formula)
            return formula
        return _format_value(cell.value, cell.number_format)

    try:
        entries = zipfile.ZipFile(io.BytesIO(content)).filelist
        if sum(entry.file_size for entry in entries) > MAX_EXPANDED_BYTES:
            raise ValueError(f"it expands to more than {MAX_EXPANDED_BYTES // 10**6} MB")
        with warnings.catch_warnings(action="ignore"):  # About unsupported styles and extensions.
            rows = _iter_cells(content, data_only=True), _iter_cells(content, data_only=False)
            writer.writerows(map(format_cell, *pair) for pair in zip(*rows, strict=True))
    except Exception as error:  # openpyxl raises many exception types on a corrupt file.
        raise BadInputError(f"{path} cannot be read as a workbook: {error}.") from None
    return text.getvalue(), frozenset(uncomputed)


def _iter_cells(content: bytes, data_only: bool) -> Iterator[Any]:
    import openpyxl

    workbook = openpyxl.load_workbook(io.BytesIO(content), read_only=True, data_only=data_only)
    sheet: Any = next(sheet for sheet in workbook.worksheets if sheet.sheet_state == "visible")
    sheet.reset_dimensions()  # Some programs write incorrect dimensions.
    return sheet.iter_rows()


def _format_value(value: object, number_format: str) -> str:
    """Apply a format's leading zeros, decimals and literals, but never round or scale `value`."""
    if isinstance(value, datetime):
        return value.date().isoformat() if value.time() == time() else value.isoformat(" ")
    if not isinstance(value, int | float) or isinstance(value, bool):
        return "" if value is None else str(value)
    tokens = _select_format_section(number_format, value)
    code = "".join(token for token in tokens if len(token) == 1)
    if (
        value == int(value) >= 0
        and re.search("[0#?]", code)
        and not re.search(r"[.,%Ee]|[?#]/", code)
    ):
        return _fill_placeholders(tokens, str(int(value))) or "0"
    if match := re.search(r"(0+)(?:\.(0+))?(?![.0#Ee%])", code):
        decimals = len(match[2] or "")
        if round(value, decimals) == value and not re.search("[%Ee]", code):
            return f"{value:0{len(match[0]) + (value < 0)}.{decimals}f}"
    return str(int(value)) if value == int(value) else f"{value:.15g}"


def _select_format_section(number_format: str, value: float) -> list[str]:
    """Return the tokens of the first section whose condition, if it has one, `value` meets."""
    tokens: list[str] = []
    applies = True
    for token in _FORMAT_TOKEN.findall(number_format):
        if token == ";" and applies:
            break
        if token == ";":
            tokens = []
            applies = True
        elif match := _FORMAT_CONDITION.fullmatch(token):
            applies = any(_COMPARISONS[symbol](value, float(match[2])) for symbol in match[1])
        elif token[0] not in "[_*":  # Colours, locales and alignment are not content.
            tokens.append(token)
    return tokens


def _fill_placeholders(tokens: list[str], digits: str) -> str:
    """Fill an integer format from the right. The first placeholder takes any extra digits."""
    digits = digits.lstrip("0")
    first = min(index for index, token in enumerate(tokens) if token in _DIGIT_PLACEHOLDERS)
    text = ""
    for index, token in reversed(list(enumerate(tokens))):
        if token in _DIGIT_PLACEHOLDERS:
            split = 0 if index == first else -1
            text = (digits[split:] or token.strip("#?")) + text
            digits = digits[:split]
        else:
            text = token.strip('"').removeprefix("\\") + text
    return text.strip()
