"""A model as one graph, traced from the code that predicts, and that graph as machine code, C, ONNX or xlsx.

It may import `models` and all beneath it.
"""
