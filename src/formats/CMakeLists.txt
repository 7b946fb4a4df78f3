nybble_layer(formats
  SOURCES adapter_files.cpp companion_files.cpp file_opener.cpp file_tree.cpp gguf.cpp gguf_names.cpp json.cpp json_parser.cpp
          model_source.cpp npy.cpp npz.cpp onnx.cpp onnx_skeleton.cpp onnx_tensor.cpp protobuf.cpp read_settings.cpp safetensors.cpp
          saved_layout.cpp saved_manifest.cpp saved_model.cpp saved_writer.cpp sniff.cpp steady_source.cpp text.cpp
          zip.cpp
  USES quant
  LIBRARIES nlohmann_json::nlohmann_json ZLIB::ZLIB ${ZIP_LIBRARY})
target_include_directories(nybble_formats SYSTEM PUBLIC ${PROTOZERO_INCLUDE_DIR})
target_include_directories(nybble_formats SYSTEM PRIVATE ${UTFCPP_INCLUDE_DIR} ${ZIP_INCLUDE_DIR})
