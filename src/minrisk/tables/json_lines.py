"""The reader of JSON Lines files, plain or gzipped."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import batched, chain

import numpy as np

from minrisk.tables.options import FileOptions
from minrisk.tables.python_cells import CellConverter
from minrisk.tables.row_batch import RowBatch
from minrisk.tables.source import Source
from minrisk.tables.table_file import TableFile
from minrisk.tables.text_stream import open_text, resolve_encoding

BATCH_ROWS = 8192
_MAX_INT64_DIGITS = 18

type _Record = dict[str, object]


class JsonLinesFile(TableFile):
    """A table with one JSON object on each line. Row numbers are line numbers.

    A first pass collects the keys and their types, since any line may add a key. Arrow's reader is not used
    because it refuses a key with both numbers and text, and rounds long integers.
    """

    def __init__(self, source: Source, options: FileOptions) -> None:
        self._encoding = resolve_encoding(options.encoding)
        type_counts: defaultdict[str, Counter[type]] = defaultdict(Counter)
        for _, records in _iter_record_batches(source, self._encoding):
            for key in dict.fromkeys(chain.from_iterable(records)):
                type_counts[key].update([type(record.get(key)) for record in records])
        super().__init__(source, list(type_counts), options)
        self._converters = {key: CellConverter.from_type_counts(each) for key, each in type_counts.items()}

    def _iter_stored_batches(self) -> Iterator[RowBatch]:
        for line_numbers, records in _iter_record_batches(self.source, self._encoding):
            columns = [
                converter.convert([record.get(key) for record in records])
                for key, converter in self._converters.items()
            ]
            yield RowBatch(columns, np.array(line_numbers))


def _iter_record_batches(source: Source, encoding: str) -> Iterator[tuple[list[int], list[_Record]]]:
    """Yield the line numbers and the objects of the lines that are not blank."""
    decoder = json.JSONDecoder(parse_int=_parse_integer)
    with open_text(source, encoding) as stream:
        lines = ((number, line) for number, line in enumerate(stream, start=1) if not line.isspace())
        for batch in batched(lines, BATCH_ROWS, strict=False):
            yield [number for number, _ in batch], _parse_batch(decoder, batch, source)


def _parse_batch(
    decoder: json.JSONDecoder, lines: Sequence[tuple[int, str]], source: Source
) -> list[_Record]:
    """Parse the lines as one array, whose objects share their keys. If that fails, find the invalid line."""
    text = ",".join(line for _, line in lines)
    # Without arrays, a line that starts with a brace cannot continue the previous line's object.
    if "[" not in text and all(line[0] == "{" for _, line in lines):
        with suppress(json.JSONDecodeError, RecursionError):
            if len(records := decoder.decode(f"[{text}]")) == len(lines):
                return records
    return [_parse_record(decoder, line, source, number) for number, line in lines]


def _parse_record(decoder: json.JSONDecoder, line: str, source: Source, line_number: int) -> _Record:
    reason = ""
    try:
        if isinstance(record := decoder.decode(line), dict):
            return record
    except json.JSONDecodeError as error:
        reason = f" ({error.msg} at character {error.pos + 1})"
    except RecursionError:
        reason = " (it is nested too deeply)"
    raise ValueError(
        f"Line {line_number} of {source} is not a JSON object{reason}.\n"
        'JSON Lines has one complete object on each line, such as {"age": 41, "city": "Oslo"}.'
    )


def _parse_integer(digits: str) -> int | str:
    """Return an integer, or its text if it may not fit in 64 bits."""
    return int(digits) if len(digits) <= _MAX_INT64_DIGITS else digits
