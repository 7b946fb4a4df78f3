nybble_test(cpu SOURCES attention_test.cpp blend_test.cpp codes_test.cpp conv_test.cpp formula_test.cpp harness.cpp
  instruction_sets_test.cpp with_depthwise_test.cpp norm_test.cpp USES conformance)

if(NYBBLE_SANITIZE OR NYBBLE_SANITIZE_THREADS)
  return()
endif()

foreach(name ${NYBBLE_INSTRUCTION_SETS})
  if(NOT name STREQUAL portable)
    add_test(NAME cpu_symbols_${name}
      COMMAND ${CMAKE_COMMAND} -DNM=${CMAKE_NM} -DISA=${name} "-DOBJECTS=$<TARGET_OBJECTS:nybble_micro_${name}>"
              -P ${CMAKE_CURRENT_SOURCE_DIR}/check_symbols.cmake)
  endif()
endforeach()

# On an older CPU, the right kernels must be chosen, and one stray instruction is fatal.
function(nybble_test_on_cpu model best_isa)
  add_test(NAME cpu_on_${model}
    COMMAND ${ARGN} -cpu ${model} $<TARGET_FILE:cpu_test> --gtest_brief=1
            --gtest_filter=InstructionSets.*:Conv.ActivationsOfAnySize*)
  set_tests_properties(cpu_on_${model} PROPERTIES ENVIRONMENT NYBBLE_TEST_BEST_ISA=${best_isa})
endfunction()

if(TARGET nybble_micro_neon AND CMAKE_CROSSCOMPILING_EMULATOR)
  nybble_test_on_cpu(cortex-a53 neon ${CMAKE_CROSSCOMPILING_EMULATOR})
  nybble_test_on_cpu(neoverse-n1 neon-dotprod ${CMAKE_CROSSCOMPILING_EMULATOR})
  nybble_test_on_cpu(max neon-i8mm ${CMAKE_CROSSCOMPILING_EMULATOR})
endif()

if(NOT TARGET nybble_micro_avx2)
  return()
endif()

find_path(SIMDE_INCLUDE_DIR simde/x86/avx512.h REQUIRED)
set(avx2 -mavx2 -mfma -mf16c)
set(simde -Wno-psabi -Wno-ignored-attributes "SHELL:-include ${CMAKE_CURRENT_SOURCE_DIR}/emulated_intrinsics.h")
nybble_micro_kernels(emulated_avx_vnni 32 BASE avx2
  FLAGS ${avx2} "SHELL:-include ${CMAKE_CURRENT_SOURCE_DIR}/emulated_avx_vnni.h")
nybble_micro_kernels(emulated_avx512 64 FLAGS ${avx2} ${simde})
nybble_micro_kernels(emulated_avx512_vnni 64 BASE emulated_avx512 FLAGS ${avx2} ${simde})
nybble_micro_kernels(emulated_avx512_bf16 64 ONLY bfloat_product FLAGS ${avx2} ${simde})
foreach(name emulated_avx_vnni emulated_avx512 emulated_avx512_vnni emulated_avx512_bf16)
  target_include_directories(nybble_micro_${name} SYSTEM PRIVATE ${SIMDE_INCLUDE_DIR})
  # Unrolled, the emulated instructions take minutes to compile.
  target_compile_options(nybble_micro_${name} PRIVATE -Og -DNYBBLE_UNROLL=)
  set_target_properties(nybble_micro_${name} PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
  target_link_libraries(cpu_test PRIVATE nybble_micro_${name})
endforeach()
target_compile_definitions(cpu_test PRIVATE NYBBLE_HAS_EMULATED_X86)
