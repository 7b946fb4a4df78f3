nybble_layer(import
  SOURCES blocks.cpp import.cpp resnet.cpp transposed_conv.cpp unread_config.cpp unread_metadata.cpp
          language/checkpoint.cpp language/coded_modules.cpp language/decoder_graph.cpp language/encoder_graph.cpp
          language/encoders.cpp language/folder_decoders.cpp language/gguf_decoders.cpp language/language.cpp
          language/layers.cpp language/rope.cpp language/rope_settings.cpp language/settings.cpp
          onnx/attention.cpp onnx/axis_list.cpp onnx/bits.cpp onnx/coded_constants.cpp onnx/control_flow.cpp
          onnx/determinant.cpp onnx/distinct.cpp onnx/einsum.cpp onnx/fused.cpp onnx/fused_attention.cpp
          onnx/generating.cpp onnx/graph.cpp onnx/group_query.cpp onnx/harmless.cpp onnx/heads.cpp onnx/idioms.cpp
          onnx/indexing.cpp onnx/integer_sums.cpp onnx/known_codes.cpp
          onnx/layers.cpp onnx/losses.cpp onnx/low_bit.cpp onnx/math.cpp onnx/node.cpp onnx/node_order.cpp
          onnx/norms.cpp onnx/ordering.cpp onnx/patches.cpp onnx/qlinear.cpp onnx/quantization.cpp onnx/random.cpp
          onnx/recurrent.cpp onnx/reductions.cpp onnx/resize.cpp onnx/sampling.cpp onnx/scope.cpp onnx/selection.cpp
          onnx/shapes.cpp onnx/signals.cpp onnx/stateful.cpp onnx/survey.cpp onnx/term.cpp onnx/trigonometry.cpp
          onnx/window.cpp
  USES ir formats)
