file(GLOB families CONFIGURE_DEPENDS families/*.cpp)
nybble_layer(import
  SOURCES channels_first.cpp family_import.cpp import.cpp term.cpp transposed_conv.cpp blocks/decoder.cpp
          blocks/encoder.cpp blocks/experts.cpp blocks/images.cpp blocks/layers.cpp blocks/net.cpp
          blocks/prediction_head.cpp blocks/recurrences.cpp blocks/rope.cpp blocks/seq2seq.cpp blocks/text_batch.cpp
          blocks/tower.cpp blocks/transformer.cpp checkpoint/adapter.cpp checkpoint/checked_values.cpp
          checkpoint/checkpoint.cpp checkpoint/coded_modules.cpp checkpoint/folder_settings.cpp
          checkpoint/gguf_module_names.cpp checkpoint/gguf_settings.cpp checkpoint/rope_settings.cpp
          checkpoint/rotations.cpp checkpoint/streamed_modules.cpp checkpoint/unread_config.cpp
          checkpoint/unread_metadata.cpp ${families} onnx/attention.cpp onnx/axis_list.cpp onnx/bits.cpp
          onnx/coded_constants.cpp onnx/control_flow.cpp onnx/determinant.cpp onnx/distinct.cpp onnx/einsum.cpp
          onnx/fused.cpp onnx/fused_attention.cpp onnx/generating.cpp onnx/graph.cpp onnx/group_query.cpp
          onnx/harmless.cpp onnx/heads.cpp onnx/idioms.cpp onnx/indexing.cpp onnx/integer_sums.cpp onnx/known_codes.cpp
          onnx/layers.cpp onnx/losses.cpp onnx/low_bit.cpp onnx/math.cpp onnx/node.cpp onnx/node_order.cpp
          onnx/norms.cpp onnx/ordering.cpp onnx/patches.cpp onnx/qlinear.cpp onnx/quantization.cpp onnx/random.cpp
          onnx/recurrent.cpp onnx/reductions.cpp onnx/resize.cpp onnx/sampling.cpp onnx/scope.cpp onnx/selection.cpp
          onnx/shapes.cpp onnx/signals.cpp onnx/stateful.cpp onnx/survey.cpp onnx/trigonometry.cpp onnx/window.cpp
  USES ir formats)
