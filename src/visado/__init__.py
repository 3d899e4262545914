"""Decide whether an ONNX vision model may be released."""

__version__ = "0.1.0"
