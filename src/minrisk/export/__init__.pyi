from .formats import to_onnx, to_sql

__all__ = ["to_onnx", "to_sql"]
