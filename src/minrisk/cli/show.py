"""`minrisk show`. For a file that stores its summary, it imports neither scikit-learn nor pandas."""

from minrisk.cli.errors import rename_parameters, validate_model_exists
from minrisk.cli.options import ShowOptions
from minrisk.cli.terminal import print_blocks, print_result
from minrisk.modelfile import load
from minrisk.modelfile.archive import open_archive
from minrisk.runtime.text_blocks import Block


def run_command(options: ShowOptions) -> None:
    """Print the labels, costs and columns, and any scorecard, candidates or table of coefficients."""
    validate_model_exists(options.model)
    with open_archive(options.model) as archive:
        blocks = archive.read_summary()
    if blocks is None:
        blocks = _load_summary(options)
    print_result(f"{options.model}:")
    print_blocks(blocks)


def _load_summary(options: ShowOptions) -> list[Block]:
    from minrisk.estimators.steps import is_formula_model, list_steps
    from minrisk.modelfile.summary import summarize_model

    estimator = load(options.model)
    blocks = list(summarize_model(estimator))
    if is_formula_model(model := list_steps(estimator)[-1]):
        blocks.append(f"\n{rename_parameters(str(model.summary()))}")
    return blocks
