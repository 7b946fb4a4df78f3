"""The race against ONNX Runtime. Run it with `make bench`."""
