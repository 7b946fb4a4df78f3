# Compiler settings, and the function that turns a folder of src/ into a library.

if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()
set(CMAKE_CXX_FLAGS_RELEASE "-O2 -DNDEBUG")
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)

# Most of a source's compile time goes on headers and templates that its neighbours use too. So private names must be
# unique within a target.
if(NOT DEFINED CMAKE_UNITY_BUILD)
  set(CMAKE_UNITY_BUILD ON)
  set(CMAKE_UNITY_BUILD_BATCH_SIZE 16)
endif()

# Results must not depend on where the compiler chooses to fuse a multiply and an add.
add_compile_options(-ffp-contract=off -fno-math-errno -Wall -Wextra -Wshadow -Wno-missing-field-initializers)
if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU")
  add_compile_options(-Wno-subobject-linkage)  # It takes the sources in a batch for headers.
endif()
if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU" AND CMAKE_CXX_COMPILER_VERSION VERSION_LESS 13)
  # GCC 12 raises these falsely inside std::string, std::vector and std::variant.
  add_compile_options(-Wno-restrict -Wno-maybe-uninitialized -Wno-stringop-overflow -Wno-array-bounds)
endif()

if(NYBBLE_SANITIZE)
  set(CMAKE_CXX_FLAGS_RELEASE "-O0 -g1")
  # The checks of null and virtual pointers take a third of the build's time, and a null one still crashes.
  add_compile_options(-fsanitize=address,undefined -fno-sanitize=null,vptr -fno-sanitize-recover=all
                      -fno-omit-frame-pointer)
  set(CMAKE_UNITY_BUILD_BATCH_SIZE 0)
  add_link_options(-fsanitize=address,undefined)
endif()

if(NYBBLE_SANITIZE_THREADS)
  if(NYBBLE_SANITIZE)
    message(FATAL_ERROR "NYBBLE_SANITIZE and NYBBLE_SANITIZE_THREADS cannot share a build. Turn one off.")
  endif()
  set(CMAKE_CXX_FLAGS_RELEASE "-O0 -g1")
  add_compile_options(-fsanitize=thread)
  add_link_options(-fsanitize=thread)
endif()

if(NYBBLE_FUZZ)
  set(CMAKE_CXX_FLAGS_RELEASE "-O1 -gline-tables-only")
  add_compile_options(-fsanitize=fuzzer-no-link,address,undefined -fno-sanitize=null,vptr,function
                      -fno-sanitize-recover=all -DFUZZING_BUILD_MODE_UNSAFE_FOR_PRODUCTION -D_GLIBCXX_ASSERTIONS)
  add_link_options(-fsanitize=address,undefined)
endif()

# nybble_layer(NAME SOURCES ... [USES layer ...] [LIBRARIES target ...]) defines the static library nybble_NAME.
function(nybble_layer name)
  cmake_parse_arguments(ARG "" "" "SOURCES;USES;LIBRARIES" ${ARGN})
  list(TRANSFORM ARG_USES PREPEND nybble_)
  add_library(nybble_${name} STATIC ${ARG_SOURCES})
  target_compile_features(nybble_${name} PUBLIC cxx_std_20)
  target_include_directories(nybble_${name} PUBLIC ${PROJECT_SOURCE_DIR}/include ${PROJECT_SOURCE_DIR}/src)
  target_link_libraries(nybble_${name} PUBLIC ${ARG_USES} ${ARG_LIBRARIES})
endfunction()

# nybble_embed(TARGET HEADER FUNCTION file ...) builds the files' texts into the target. See WriteEmbedded.cmake.
function(nybble_embed target header function)
  list(JOIN ARGN "\n" lines)
  set(inputs ${CMAKE_CURRENT_BINARY_DIR}/embedded_files.txt)
  set(output ${CMAKE_CURRENT_BINARY_DIR}/embedded_files.cpp)
  set(script ${PROJECT_SOURCE_DIR}/cmake/WriteEmbedded.cmake)
  file(CONFIGURE OUTPUT ${inputs} CONTENT "@lines@\n" @ONLY)
  add_custom_command(OUTPUT ${output} DEPENDS ${ARGN} ${inputs} ${script} VERBATIM
    COMMAND ${CMAKE_COMMAND} -DROOT=${CMAKE_CURRENT_SOURCE_DIR} -DINPUTS=${inputs} -DOUTPUT=${output} -DHEADER=${header}
            -DFUNCTION=${function} -P ${script})
  set_source_files_properties(${output} PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
  target_sources(${target} PRIVATE ${output})
endfunction()
