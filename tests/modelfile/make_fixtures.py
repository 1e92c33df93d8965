"""Write a model file and its expected outputs for each recipe that has none in the current version.

    PYTHONPATH=tests python tests/modelfile/make_fixtures.py

Existing files represent those that users hold: never regenerate them to make a test pass.
"""

import json
from pathlib import Path

from modelfile import model_fixtures

import minrisk
from minrisk.modelfile.archive import VERSION

if __name__ == "__main__":
    directory = Path(__file__).parent / f"version-{VERSION}"
    directory.mkdir(exist_ok=True)
    for name in model_fixtures.list_recipes():
        path = directory / f"{name}.minrisk"
        if not path.exists():
            model, input_name = model_fixtures.fit_model(name)
            minrisk.save(model, path)
            outputs = {
                method: value.tolist()
                for method, value in model_fixtures.compute_outputs(model, input_name).items()
            }
            path.with_suffix(".json").write_text(json.dumps({"input": input_name, "outputs": outputs}) + "\n")
