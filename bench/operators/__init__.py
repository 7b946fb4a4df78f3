"""Single operators in random shapes, beside ONNX Runtime."""
