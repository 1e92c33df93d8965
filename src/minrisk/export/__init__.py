"""Conversion of a fitted model to an ONNX graph or a SQL query, which run without minrisk."""

import lazy_loader

# Each format loads only its own library. __init__.pyi lists the names.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
