import openpyxl
import pytest

from minrisk.preprocessing.parsing import convert_to_text
from minrisk.tables import delimited
from minrisk.tables.formats import open_table
from minrisk.tables.options import FileOptions


@pytest.fixture
def save_text(tmp_path):
    def save(content, name="table.csv"):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return save


@pytest.fixture
def save_workbook(tmp_path):
    """Return a function that saves the rows of each keyword as a sheet, with `merged` ranges on the last."""

    def save(merged=(), hidden=(), **sheets):
        book = openpyxl.Workbook()
        book.remove(book.active)
        for title, rows in sheets.items():
            sheet = book.create_sheet(title)
            sheet.sheet_state = "hidden" if title in hidden else "visible"
            for row in rows:
                sheet.append(row)
        for reference in merged:
            sheet.merge_cells(reference)
        book.save(tmp_path / "table.xlsx")
        return tmp_path / "table.xlsx"

    return save


@pytest.fixture
def open_file():
    return lambda path, *names, **options: open_table(path, names, FileOptions(**options))


@pytest.fixture
def read_text_columns(open_file):
    """Return a function that reads a table as a dict from each name to the text of its cells."""

    def read(path, *names, **options):
        file = open_file(path, *names, **options)
        columns = [convert_to_text(column).to_pylist() for column in file.read_all().columns]
        return dict(zip(file.names, columns, strict=True))

    return read


@pytest.fixture
def small_blocks(monkeypatch):
    monkeypatch.setattr(delimited, "BLOCK_BYTES", 256)
    monkeypatch.setattr(delimited, "MIN_BATCH_ROWS", 10)
