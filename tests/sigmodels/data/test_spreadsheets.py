import re
import zipfile

import openpyxl
import pytest

from sigmodels.data.spreadsheets import Table, read_table
from sigmodels.errors import BadInputError


def read_signers(path):
    return [row["signer"] for _, row in read_table(path, ["signer", "path"])]


def write_workbook(directory, *rows, number_format="General"):
    workbook = openpyxl.Workbook()
    for row in ["signer", "path", "amount"], *rows:
        workbook.active.append(row)
    workbook.active["A2"].number_format = number_format
    workbook.save(path := directory / "table.xlsx")
    return path


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le"])
@pytest.mark.parametrize("signer", ["№17", "€5", "·•†", "Zoë", "王伟", "Иван №3", "½"])
@pytest.mark.parametrize("row_count", [1, 300])
def test_unicode_text_is_read_exactly(tmp_path, encoding, signer, row_count):
    text = "signer,path\r\n" + f"{signer},{signer}.png\r\n" * row_count
    (path := tmp_path / "table.csv").write_bytes(text.encode(encoding))
    assert read_signers(path) == [signer] * row_count


@pytest.mark.parametrize("signer", ["Zoë", "Müller", "€5", "ÉÈÀ", "ÉÈÀÇ"])
def test_windows_1252_text_is_read_exactly(tmp_path, signer):
    (path := tmp_path / "table.csv").write_bytes(f"signer,path\r\n{signer},a.png".encode("cp1252"))
    assert read_signers(path) == [signer]


@pytest.mark.parametrize(
    ("value", "number_format", "expected"),
    [
        (4711, "General", "4711"),
        (4711, "000000", "004711"),
        (4711, "000000;@", "004711"),
        (4711, "[$-409]000000_);[Red]\\(000000\\)", "004711"),
        (1234567, "00000\\-000", "01234-567"),
        (1234567890, "00000-000", "1234567-890"),
        (17, '"ID-"0000', "ID-0017"),
        (2134, "[<=99999]00000;00000\\-0000", "02134"),
        (21341234, "[<=99999]00000;00000\\-0000", "02134-1234"),
        (0, "000", "000"),
        (0, "#", "0"),
        (-5, "000;(000)", "-005"),
        (7.5, "000.00", "007.50"),
        (7.5, "000", "7.5"),
        (-120.5, "0.00", "-120.50"),
        (1200.5, '#,##0.00\\ "€"', "1200.50"),
        (1200, "#,##0", "1200"),
        (1.2345, "0.00", "1.2345"),
        (0.25, "0.00%", "0.25"),
        (4711, "0.00E+00", "4711"),
        (4711, "@", "4711"),
    ],
)
def test_a_number_keeps_the_digits_of_its_format(tmp_path, value, number_format, expected):
    path = write_workbook(tmp_path, [value, "a.png"], number_format=number_format)
    assert read_signers(path) == [expected]


@pytest.mark.parametrize("row", [["=C3", "b.png"], ["=C3", '=C3&".png"']])
def test_an_uncomputed_formula_in_an_input_column_is_refused(tmp_path, row):
    with pytest.raises(BadInputError, match="line 3: the signer is the formula =C3, which has no"):
        read_signers(write_workbook(tmp_path, ["ana", "a.png"], row))


def test_an_uncomputed_formula_in_an_optional_column_is_refused(tmp_path):
    path = write_workbook(tmp_path, ["ana", "a.png", "=1+1"])
    with pytest.raises(BadInputError, match="line 2: the amount is the formula"):
        read_table(path, ["signer"], ["amount"])


def test_an_uncomputed_formula_elsewhere_is_passed_through(tmp_path):
    rows = ["ana", "a.png", "=1+1"], [None, None, "=C2"], ["Total", "=COUNTA(B2:B3)/1"]
    table = Table.from_path(write_workbook(tmp_path, *rows), ["signer", "path"])
    assert list(table.iter_rows()) == [(2, ["ana", "a.png", "=1+1"])]


@pytest.mark.parametrize("value", ["007", ""])
def test_a_formula_gives_its_cached_value(tmp_path, value):
    source = write_workbook(tmp_path, ["ana", "a.png", "=D2"])
    with zipfile.ZipFile(source) as old, zipfile.ZipFile(path := tmp_path / "b.xlsx", "w") as new:
        for name in old.namelist():
            content = old.read(name).decode().replace('<c r="C2">', '<c r="C2" t="str">')
            new.writestr(name, re.sub(r"<v\s*/>|<v></v>", f"<v>{value}</v>", content))
    assert read_table(path, ["signer"], ["amount"]) == [(2, {"signer": "ana", "amount": value})]
