nybble_test(formats
  SOURCES gguf_test.cpp json_test.cpp model_source_test.cpp npy_test.cpp onnx_test.cpp safetensors_test.cpp
          sniff_test.cpp
  USES hub)
