"""`minrisk export`."""

from minrisk.cli.errors import UsageError
from minrisk.cli.options import ExportOptions
from minrisk.cli.saved_model import load_model
from minrisk.cli.terminal import print_diagnostic
from minrisk.export.formats import to_onnx, to_sql
from minrisk.runtime.files import atomic_write, validate_output_path


def run_command(options: ExportOptions) -> None:
    """Write the model as an ONNX graph or a SQL query."""
    _validate_options(options)
    estimator = load_model(options.model).estimator
    if options.table is None:
        content = to_onnx(estimator).SerializeToString()
    else:
        query = to_sql(
            estimator, table=options.table, dialect=options.dialect or "sqlite", schema=options.schema
        )
        content = f"{query};\n".encode()
    with atomic_write(options.output, [options.model]) as stream:
        stream.write(content)
    print_diagnostic(f"Wrote {options.output}.")


def _validate_options(options: ExportOptions) -> None:
    if options.format == "sql":
        if options.table is None:
            raise UsageError("--format sql needs --table, the name of the table that the query reads.")
    elif (options.table, options.schema, options.dialect) != (None, None, None):
        raise UsageError("--table, --schema and --dialect apply only to --format sql.")
    validate_output_path(options.output, [options.model])
