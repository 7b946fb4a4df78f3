nybble_layer(import
  SOURCES blocks.cpp import.cpp resnet.cpp transposed_conv.cpp
          onnx/graph.cpp onnx/layers.cpp onnx/low_bit.cpp onnx/math.cpp onnx/node.cpp onnx/node_order.cpp
          onnx/norms.cpp onnx/reductions.cpp onnx/resize.cpp onnx/selection.cpp onnx/shapes.cpp
  USES ir formats)
