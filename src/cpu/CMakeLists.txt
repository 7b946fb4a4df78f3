# nybble_micro_kernels(NAME VECTOR_BYTES [BASE name | ONLY source] [FLAGS ...]) compiles the micro-kernels for one instruction set, as
# the object library nybble_micro_NAME. One that only adds integer products to BASE shares its other routines.
function(nybble_micro_kernels name vector_bytes)
  cmake_parse_arguments(ARG "" "BASE;ONLY" FLAGS ${ARGN})
  set(sources byte_product integer_product quantizing rounding routines)
  if(ARG_ONLY)
    set(sources ${ARG_ONLY})
  elseif(ARG_BASE)
    list(APPEND ARG_FLAGS -DNYBBLE_BASE_ISA=${ARG_BASE} -DNYBBLE_BYTE_QUAD_DOT)
    list(APPEND sources widening)
  else()
    list(APPEND sources attention blending casts coded_attention copying decoding depthwise elementwise exact_maps
      extremes few_outputs float_product in_place_product key_weights norms recoding recurrences reductions winograd)
  endif()
  list(TRANSFORM sources REPLACE "(.+)" "${PROJECT_SOURCE_DIR}/src/cpu/micro/\\1.cpp")
  string(REPLACE "_" "-" shown_name ${name})
  add_library(nybble_micro_${name} OBJECT ${sources})
  target_include_directories(nybble_micro_${name} PRIVATE ${PROJECT_SOURCE_DIR}/src)
  target_compile_definitions(nybble_micro_${name} PRIVATE
    NYBBLE_ISA=${name} NYBBLE_ISA_NAME="${shown_name}" NYBBLE_VECTOR_BYTES=${vector_bytes})
  target_compile_options(nybble_micro_${name} PRIVATE ${ARG_FLAGS})
  if(NYBBLE_SANITIZE OR NYBBLE_FUZZ)
    # Instrumented, they take many minutes to optimise.
    target_compile_options(nybble_micro_${name} PRIVATE -O0)
  else()
    # Unoptimised, they would be a hundred times slower, whatever the rest of the build is for.
    target_compile_options(nybble_micro_${name} PRIVATE -O2)
    if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU")
      # Otherwise GCC does not interleave their independent chains of operations.
      set_source_files_properties(micro/elementwise.cpp micro/key_weights.cpp PROPERTIES
        COMPILE_OPTIONS "-fschedule-insns;-fsched-pressure")
      set_source_files_properties(micro/casts.cpp micro/copying.cpp micro/exact_maps.cpp PROPERTIES
        COMPILE_OPTIONS "-fvect-cost-model=dynamic;--param=vect-epilogues-nomask=0")
    endif()
    # What is inlined in one kernel must not depend on the others.
    set_target_properties(nybble_micro_${name} PROPERTIES UNITY_BUILD OFF)
  endif()
endfunction()

nybble_layer(cpu
  SOURCES backend.cpp instruction_sets.cpp methods.cpp
          kernels/attention.cpp kernels/bfloat_conv.cpp kernels/blend.cpp kernels/byte_block.cpp kernels/byte_conv.cpp
          kernels/byte_inputs.cpp kernels/byte_layer.cpp kernels/byte_panels.cpp kernels/cached_attention.cpp
          kernels/codebook_units.cpp kernels/coded_packing.cpp kernels/conv_chain.cpp kernels/span_attention.cpp
          kernels/coded_panels.cpp kernels/conv_epilogue.cpp kernels/copy.cpp kernels/decoding_linear.cpp
          kernels/depthwise.cpp kernels/depthwise_bands.cpp kernels/depthwise_filters.cpp kernels/float_conv.cpp
          kernels/float_panels.cpp kernels/formula.cpp kernels/geometry.cpp kernels/int8_conv.cpp kernels/lone_query.cpp
          kernels/lookup.cpp kernels/map.cpp kernels/matmul.cpp kernels/norms.cpp kernels/ordered.cpp kernels/pad.cpp
          kernels/plain_matmul.cpp kernels/plain_reduce.cpp kernels/planar_conv.cpp kernels/pool.cpp
          kernels/product_loop.cpp kernels/recode.cpp kernels/rows.cpp kernels/signals.cpp kernels/strided_loop.cpp
          kernels/suppress.cpp kernels/tiling.cpp kernels/top_indices.cpp kernels/winograd.cpp kernels/winograd_weights.cpp
          kernels/experts.cpp kernels/recurrences.cpp kernels/route.cpp
  USES plan)
# Their plain loops are left to the compiler's vectoriser.
if(NOT NYBBLE_SANITIZE)
  set_source_files_properties(kernels/blend.cpp kernels/ordered.cpp kernels/plain_matmul.cpp kernels/plain_reduce.cpp
    PROPERTIES COMPILE_OPTIONS -O3)
endif()

nybble_micro_kernels(portable 16)
set(instruction_sets portable)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  set(avx2 -mavx2 -mfma -mf16c)
  set(avx512 ${avx2} -mavx512f -mavx512bw -mavx512dq -mavx512vl)
  if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU")
    list(APPEND avx512 -Wno-uninitialized)  # GCC 12's own intrinsics raise it.
  endif()
  nybble_micro_kernels(avx2 32 FLAGS ${avx2})
  nybble_micro_kernels(avx_vnni 32 BASE avx2 FLAGS ${avx2} -mavxvnni)
  nybble_micro_kernels(avx512 64 FLAGS ${avx512})
  nybble_micro_kernels(avx512_vnni 64 BASE avx512 FLAGS ${avx512} -mavx512vnni)
  nybble_micro_kernels(avx512_bf16 64 ONLY bfloat_product FLAGS ${avx512} -mavx512bf16)
  list(APPEND instruction_sets avx2 avx_vnni avx512 avx512_vnni avx512_bf16)
elseif(CMAKE_SYSTEM_PROCESSOR MATCHES "aarch64|arm64|ARM64")
  set(neon -DNYBBLE_NEON)
  if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU")
    list(APPEND neon -fno-schedule-insns)  # It hoists so many loads that the sums spill.
  endif()
  nybble_micro_kernels(neon 16 FLAGS ${neon})
  nybble_micro_kernels(neon_dotprod 16 BASE neon FLAGS ${neon} -march=armv8.2-a+dotprod)
  nybble_micro_kernels(neon_i8mm 16 BASE neon FLAGS ${neon} -march=armv8.2-a+dotprod+i8mm -DNYBBLE_BYTE_MATRIX_DOT)
  list(APPEND instruction_sets neon neon_dotprod neon_i8mm)
endif()
set(NYBBLE_INSTRUCTION_SETS ${instruction_sets} PARENT_SCOPE)
foreach(name ${instruction_sets})
  target_sources(nybble_cpu PRIVATE $<TARGET_OBJECTS:nybble_micro_${name}>)
endforeach()
