"""Formulas that run unchanged on floats, NumPy, torch and ONNX arrays, with exact derivatives."""
