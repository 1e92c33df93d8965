"""Evaluation of a model's cost on labeled rows, as estimates and as an HTML report."""

import lazy_loader

# `assess` does not load the template engine. __init__.pyi lists the names.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
