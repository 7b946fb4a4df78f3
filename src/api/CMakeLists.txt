nybble_layer(api
  SOURCES classifier.cpp decoder.cpp embedder.cpp front_ends.cpp kernel_call.cpp language_model.cpp metadata.cpp model.cpp
          ops_layers.cpp ops_matrix.cpp ops_norms.cpp option_table.cpp packed_matrix.cpp preprocessor.cpp quantize.cpp
          reranker.cpp server.cpp speech_model.cpp tokenizer.cpp
          c/handles.cpp c/images.cpp c/labels.cpp c/models.cpp c/ops.cpp c/server.cpp c/speech.cpp c/text.cpp
  USES calibrate server hub)
target_compile_definitions(nybble_api PRIVATE NYBBLE_VERSION="${PROJECT_VERSION}")
set_target_properties(nybble_api PROPERTIES UNITY_BUILD_BATCH_SIZE 0)
add_library(nybble::nybble ALIAS nybble_api)

if(NYBBLE_SHARED)
  add_library(nybble_shared SHARED $<TARGET_OBJECTS:nybble_api>)
  target_link_libraries(nybble_shared PRIVATE nybble_api)
  target_compile_features(nybble_shared INTERFACE cxx_std_20)
  set_target_properties(nybble_shared PROPERTIES
    OUTPUT_NAME nybble EXPORT_NAME nybble VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR}
    LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR} LINKER_LANGUAGE CXX)
  if(NOT APPLE)
    # The thread pool's workers outlive any dlclose.
    target_link_options(nybble_shared PRIVATE
      LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map LINKER:-z,nodelete)
  endif()
endif()
