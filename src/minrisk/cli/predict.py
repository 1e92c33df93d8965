"""`minrisk predict`."""

import sys
from collections.abc import Generator, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from minrisk.cli.allocation import allocate_table
from minrisk.cli.cost_override import override_costs
from minrisk.cli.options import PredictOptions
from minrisk.cli.paths import is_standard_output, validate_output, validate_standard_output
from minrisk.cli.prediction_columns import PredictionColumns
from minrisk.cli.reasons import ReasonColumns
from minrisk.cli.saved_model import load_model, open_model_input
from minrisk.cli.terminal import TerminalSink, print_diagnostic
from minrisk.preprocessing.numeric import NumberSchema
from minrisk.preprocessing.parsed_table import ParsedTable, RowCounts
from minrisk.preprocessing.parsing import Column, is_text, make_mixed_column, match_pattern, normalize_text
from minrisk.runtime.files import open_descriptor
from minrisk.tables.delimited_writer import write_delimited
from minrisk.tables.writing import validate_output_format, write_table

# At most 15 integer digits, with no leading zero, unit or currency that a numeric cell would lose.
_PLAIN_NUMBER_PATTERN = r"^-?(0|[1-9]\d{0,14})([.,]\d+)*$"


def run_command(options: PredictOptions) -> None:
    """Stream the table through the model, and report the rows that were skipped or incomplete."""
    output = _resolve_output(options)
    model = load_model(options.model)
    override_costs(model.classifier, options.costs, options.file)
    reasons = ReasonColumns.from_options(model, options)
    table = open_model_input(model, options.data, options.file)
    if options.details and not model.classifier.is_probabilistic:
        print_diagnostic(
            "This model has no probabilities, so --details adds nothing. A logistic --model has them."
        )
    allocation = allocate_table(model, table, options.max_count) if options.max_count else None
    predictions = PredictionColumns(model, options.details and model.classifier.is_probabilistic, allocation)
    header = _build_header(table.file.header, [*predictions.names, *(reasons.names if reasons else ())])
    counts = RowCounts()

    def predict_batches() -> Iterator[list[Column]]:
        nonlocal counts
        parsed_batches = ((rows, table.parse_features(rows)) for rows in table.file.iter_batches())
        for rows, features in prefetch_items(parsed_batches):
            counts += table.count_rows(features)
            columns = rows.columns
            if output is not None and output.suffix.lower() == ".xlsx":
                columns = _restore_numbers(columns, table.feature_indices, features)
            with table.file.locate_cell_errors(rows):
                added_columns = predictions.compute_columns(*table.select_usable_rows(features, rows))
            if reasons is not None:
                indices = list(dict.fromkeys(table.feature_indices))
                added_columns += reasons.compute_columns(table.file.select_columns(rows, indices))
            yield [*columns, *added_columns]

    with closing(prefetch_items(predict_batches())) as batches:
        escaped_count = _write_output(output, header, batches, escape_formulas=not options.verbatim)
    for note in table.describe_rows(counts):
        print_diagnostic(note)
    if escaped_count:
        print_diagnostic(
            f"Put ' before {escaped_count:,} cells that a spreadsheet would evaluate. --verbatim leaves them."
        )


def prefetch_items[Item](items: Iterator[Item]) -> Generator[Item]:
    """Compute the next item on another thread while the caller uses one. Arrow and NumPy release the GIL."""
    with ThreadPoolExecutor(1) as executor:
        next_item = executor.submit(lambda: next(items, None))
        while (item := next_item.result()) is not None:
            next_item = executor.submit(lambda: next(items, None))
            yield item


def _resolve_output(options: PredictOptions) -> Path | None:
    """Validate the output, and return its path, or None for standard output."""
    inputs = [options.model, options.data, *options.costs.input_paths]
    if options.output is None or options.output == Path("-") or is_standard_output(options.output):
        validate_standard_output(inputs)
        return None
    validate_output_format(options.output)
    validate_output(options.output, inputs)
    return options.output


def _build_header(input_names: Sequence[str], added_names: Sequence[str]) -> list[str]:
    """Return the output's names. An input column that has the name of an added one gets a prefix."""
    added_keys = set(map(normalize_text, added_names))
    header = []
    for name in input_names:
        output_name = name
        if normalize_text(name) in added_keys:
            while normalize_text(output_name) in added_keys or output_name in input_names:
                output_name = f"input_{output_name}"
            print_diagnostic(f"Renamed the input's column {name!r} to {output_name!r}.")
        header.append(output_name)
    return [*header, *added_names]


def _restore_numbers(
    columns: list[Column], feature_indices: list[int], features: ParsedTable
) -> list[Column]:
    """Return `columns` with numbers for the plain digits of numeric features, which a sheet can sum."""
    columns = list(columns)
    for index, schema, values in zip(feature_indices, features.columns, features.values, strict=True):
        text = columns[index]
        if isinstance(schema, NumberSchema) and not schema.unit and is_text(text):
            is_number = match_pattern(text, _PLAIN_NUMBER_PATTERN)
            columns[index] = make_mixed_column(
                pa.array(values, mask=~is_number), pc.if_else(is_number, None, text)
            )
    return columns


def _write_output(
    output: Path | None, header: Sequence[str], batches: Iterable[list[Column]], escape_formulas: bool
) -> int:
    """Write the table, and return the number of cells escaped as formulas."""
    if output is not None:
        return write_table(output, header, batches, escape_formulas)
    if sys.stdout.isatty():
        return write_delimited(TerminalSink(), header, batches, escape_formulas=escape_formulas)
    # Under `python -u`, sys.stdout.buffer is unbuffered, and may write only part of a batch.
    with open_descriptor(sys.stdout.fileno()) as stream:
        return write_delimited(stream, header, batches, escape_formulas=escape_formulas)
