nybble_layer(base
  SOURCES atomic_file.cpp byte_count.cpp cancellation.cpp cpu_count.cpp cpu_features.cpp descriptor.cpp digest.cpp
          dtype.cpp elements.cpp error.cpp file_stamp.cpp fork_safe_mutex.cpp fourier.cpp mapped_file.cpp memory.cpp
          output_guard.cpp scratch_file.cpp shape.cpp tensor.cpp thread_pool.cpp
  LIBRARIES fmt::fmt Threads::Threads ${XXHASH_LIBRARY})
target_include_directories(nybble_base SYSTEM PRIVATE ${XXHASH_INCLUDE_DIR})
# The conversions' plain loops are left to the compiler's vectoriser.
if(NOT NYBBLE_SANITIZE)
  set_source_files_properties(elements.cpp PROPERTIES COMPILE_OPTIONS -O3)
endif()

if(APPLE)
  target_link_libraries(nybble_base PUBLIC FastFloat::fast_float)
  target_compile_definitions(nybble_base PUBLIC NYBBLE_USES_FAST_FLOAT)
endif()
