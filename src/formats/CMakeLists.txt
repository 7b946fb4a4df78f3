nybble_layer(formats
  SOURCES companion_files.cpp file_opener.cpp gguf.cpp gguf_names.cpp hub.cpp hub_cache.cpp hub_client.cpp hub_name.cpp
          hub_retry.cpp hub_settings.cpp hub_snapshot.cpp image.cpp json.cpp model_source.cpp npy.cpp npz.cpp onnx.cpp
          onnx_skeleton.cpp onnx_tensor.cpp protobuf.cpp read_settings.cpp safetensors.cpp saved_layout.cpp
          saved_manifest.cpp saved_model.cpp saved_writer.cpp sniff.cpp steady_source.cpp text.cpp zip.cpp
  USES quant
  LIBRARIES nlohmann_json::nlohmann_json ZLIB::ZLIB)
target_include_directories(nybble_formats SYSTEM PUBLIC ${PROTOZERO_INCLUDE_DIR})
target_compile_definitions(nybble_formats PRIVATE ZLIB_CONST)

if(NYBBLE_IMAGES)
  target_sources(nybble_formats PRIVATE jpeg.cpp png.cpp)
  target_compile_definitions(nybble_formats INTERFACE NYBBLE_IMAGES)
  target_link_libraries(nybble_formats PRIVATE JPEG::JPEG PNG::PNG)
else()
  target_sources(nybble_formats PRIVATE image_codecs_off.cpp)
endif()

if(NYBBLE_HUB)
  target_sources(nybble_formats PRIVATE http.cpp hub_checksum.cpp)
  target_link_libraries(nybble_formats PRIVATE CURL::libcurl)
  if(NOT APPLE)
    target_link_libraries(nybble_formats PRIVATE OpenSSL::Crypto)
  endif()
else()
  target_sources(nybble_formats PRIVATE hub_off.cpp)
endif()
