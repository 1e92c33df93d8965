"""Detection of the rows that describe columns: survey questions, tags, units and repeated headers."""

import re
from collections.abc import Mapping, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from minrisk.preprocessing.categorical import CategorySchema
from minrisk.preprocessing.errors import AmbiguousCellError, CellError
from minrisk.preprocessing.kind_inference import (
    infer_clock_schema,
    infer_date_schema,
    infer_kind,
    infer_number_schema,
)
from minrisk.preprocessing.parsed_table import ColumnSchema
from minrisk.preprocessing.parsing import (
    Column,
    NotationHints,
    convert_to_text,
    is_placeholder,
    is_text,
    normalize_column,
    split_mixed_column,
)
from minrisk.preprocessing.sparse import SparseSchema
from minrisk.preprocessing.text import TextSchema
from minrisk.runtime.arrays import Array
from minrisk.tables.row_batch import RowBatch

MAX_METADATA_ROWS = 3
_REFERENCE_ROW_COUNT = 1000

# Qualtrics ends its header with a row of JSON objects.
_IMPORT_ID = re.compile(r"""\{\s*["']ImportId["']\s*:""")
# A tag of the Humanitarian Exchange Language, such as "#affected +f". A hexadecimal color is not one.
_HASHTAG = re.compile(r"#(?![0-9a-f]{3,8}$)[a-z]\w*(\s*\+\s*[a-z]\w*)*", re.IGNORECASE)
_DASHES = re.compile(r"[-=\N{EN DASH}\N{EM DASH}]*")
# A mistyped value or a spreadsheet error, such as "about 3" or "#DIV/0!".
_MALFORMED_VALUE = re.compile(r"^#|^(\S+\s+)?\W*\d")


def count_metadata_rows(rows: RowBatch, schemas: Mapping[int, ColumnSchema], hints: NotationHints) -> int:
    """Return how many of the first `rows` describe the columns. `schemas` are those known in advance."""
    rows = rows[:_REFERENCE_ROW_COUNT]
    head = [rows.get_row_text(index) for index in range(min(MAX_METADATA_ROWS, len(rows)))]
    import_id_indices = [index for index, cells in enumerate(head) if _holds_import_ids(cells)]
    count = import_id_indices[0] + 1 if import_id_indices else 0
    while count < len(head):
        cells = head[count]
        if not (
            _holds_tags(cells, rows[count + 1 :])
            or _holds_only_dashes(cells, rows[count:], schemas, hints)
            or _describes_columns(cells, rows[count:], schemas, hints)
        ):
            break
        count += 1
    return count


def find_repeated_headers(rows: RowBatch, header: Sequence[str]) -> Array:
    """Return a mask of the rows that equal `header`, as concatenated files have."""
    named_columns = [(name, column) for name, column in zip(header, rows.columns, strict=True) if name]
    is_header = np.full(len(rows), len(named_columns) > 1)
    # The first cell of a concatenated file may start with a byte order mark, so it is compared last.
    for name, column in reversed(named_columns):
        text = split_mixed_column(column)[-1]
        if not (is_text(text) and is_header.any()):
            return np.zeros(len(rows), dtype=bool)
        is_name = pc.equal(text, name)
        if column is rows.columns[0]:
            is_name = pc.or_(is_name, pc.equal(text, f"\ufeff{name}"))
        is_header &= is_name.fill_null(False).to_numpy(zero_copy_only=False)
    return is_header


def _holds_import_ids(cells: list[str]) -> bool:
    return 2 * sum(map(bool, map(_IMPORT_ID.match, cells))) > sum(map(bool, cells))


def _holds_tags(cells: list[str], rows_below: RowBatch) -> bool:
    """Return whether every filled cell is a hashtag, in columns that do not hold hashtags as data."""
    tagged_indices = [index for index, cell in enumerate(cells) if cell]
    if not all(_HASHTAG.fullmatch(cells[index]) for index in tagged_indices):
        return False
    if len(rows_below) == 0:
        return len(tagged_indices) > 1
    next_cells = rows_below.get_row_text(0)
    return not all(next_cells[index].startswith("#") for index in tagged_indices)


def _holds_only_dashes(
    cells: list[str], rows: RowBatch, schemas: Mapping[int, ColumnSchema], hints: NotationHints
) -> bool:
    """Return whether the first of `rows` underlines the header, or says that no column has a unit."""
    if len(cells) == 1 or not all(map(_DASHES.fullmatch, cells)):
        return False
    if all(len(cell) > 1 for cell in cells):
        return True
    # Among categories, a single dash can be a value.
    dashed_schemas = (
        schemas.get(index) or _infer_value_schema(normalize_column(rows.columns[index][1:]), hints)
        for index, cell in enumerate(cells)
        if cell
    )
    return "" in cells and not any(isinstance(schema, CategorySchema | None) for schema in dashed_schemas)


def _describes_columns(
    cells: list[str], rows: RowBatch, schemas: Mapping[int, ColumnSchema], hints: NotationHints
) -> bool:
    """Return whether the first of `rows`, whose text is `cells`, has no cell that its column could hold."""
    invalid_cells = []  # in columns of numbers, dates or times
    unseen_cells = []  # in columns of repeating categories
    is_blank = is_placeholder(pa.array(cells, pa.large_string()))
    filled_cells = {index: cell for index, cell in enumerate(cells) if cell and not is_blank[index]}
    for index, cell in filled_cells.items():
        column = normalize_column(rows.columns[index])
        values_below = convert_to_text(column[1:]).drop_null()
        if cell in values_below[MAX_METADATA_ROWS - 1 :].to_pylist():
            return False
        schema = schemas.get(index) or _infer_value_schema(column[1:], hints)
        if schema is None or isinstance(schema, TextSchema | SparseSchema):  # Any cell is valid text.
            if 2 * len(values_below.unique()) < len(values_below):
                unseen_cells.append(cell)
            continue
        try:
            value = schema.parse(column[:1], hints)[0]
        except AmbiguousCellError:
            return False
        except CellError:
            invalid_cells.append(cell)
            continue
        if isinstance(schema, CategorySchema) and value < 0:
            unseen_cells.append(cell)
        elif not np.isnan(value):
            return False

    descriptions = [cell for cell in invalid_cells if not _MALFORMED_VALUE.match(cell)]
    if len(descriptions) > 1:
        return True
    has_question = any(cell.endswith("?") and " " in cell for cell in descriptions + unseen_cells)
    if has_question:
        return len(descriptions + unseen_cells) > 1
    # A single word among numbers is a unit only if it is in brackets, or the rest of its row is blank.
    is_alone = len(filled_cells) == 1 < len(cells)
    return bool(descriptions) and (is_alone or descriptions[0].startswith(("[", "(")))


def _infer_value_schema(column: Column, hints: NotationHints) -> ColumnSchema | None:
    """Return the schema of a column of numbers, dates or times, or None for any other column."""
    if column.null_count == len(column):
        return None
    match kind := infer_kind(column, hints):
        case "number":
            return infer_number_schema("", column, hints)
        case "date":
            return infer_date_schema("", column, hints)
        case "time" | "duration":
            return infer_clock_schema("", column, kind)
    return None
