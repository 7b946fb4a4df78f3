nybble_test(formats
  SOURCES gguf_test.cpp json_test.cpp model_source_test.cpp npy_test.cpp onnx_test.cpp safetensors_test.cpp
          sniff_test.cpp
  USES formats)

if(NYBBLE_IMAGES)
  find_package(JPEG REQUIRED)
  target_sources(formats_test PRIVATE image_test.cpp)
  target_link_libraries(formats_test PRIVATE JPEG::JPEG)
endif()

if(NYBBLE_HUB)
  target_sources(formats_test PRIVATE hub_test.cpp mock_server.cpp)
endif()
