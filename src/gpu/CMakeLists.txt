file(GLOB recipes CONFIGURE_DEPENDS recipes/*.cpp)
nybble_layer(gpu
  SOURCES backend.cpp candidates.cpp code_library.cpp device.cpp device_packing.cpp devices.cpp launch.cpp
          limited_device.cpp methods.cpp packing.cpp source.cpp weight_layout.cpp
          drivers/shared_library.cpp ${recipes}
  USES plan LIBRARIES ${CMAKE_DL_LIBS})

if(NYBBLE_OPENCL)
  file(GLOB driver CONFIGURE_DEPENDS drivers/opencl/*.cpp)
  target_sources(nybble_gpu PRIVATE ${driver})
  target_include_directories(nybble_gpu SYSTEM PRIVATE ${OPENCL_INCLUDE_DIR})
  target_compile_definitions(nybble_gpu PRIVATE NYBBLE_HAS_OPENCL)
endif()

if(NYBBLE_CUDA)
  file(GLOB driver CONFIGURE_DEPENDS drivers/cuda/*.cpp)
  target_sources(nybble_gpu PRIVATE ${driver})
  target_compile_definitions(nybble_gpu PRIVATE NYBBLE_HAS_CUDA)
endif()

if(NYBBLE_METAL OR NYBBLE_EMULATORS)
  target_sources(nybble_gpu PRIVATE drivers/metal/driver.cpp drivers/metal/queue.cpp)
endif()

if(NYBBLE_METAL)
  target_sources(nybble_gpu PRIVATE drivers/metal/apple_bridge.mm)
  set_source_files_properties(drivers/metal/apple_bridge.mm PROPERTIES
    COMPILE_OPTIONS "-fobjc-arc;-Wno-deprecated-declarations" SKIP_UNITY_BUILD_INCLUSION ON)
  target_compile_definitions(nybble_gpu PRIVATE NYBBLE_HAS_METAL)
  # Without CoreGraphics, a command-line program has no default device.
  target_link_libraries(nybble_gpu PRIVATE "-framework Metal" "-framework Foundation" "-framework CoreGraphics")
endif()

if(NYBBLE_EMULATORS)
  file(GLOB driver CONFIGURE_DEPENDS drivers/emulated/*.cpp)
  target_sources(nybble_gpu PRIVATE ${driver})
  target_compile_definitions(nybble_gpu PRIVATE NYBBLE_HAS_EMULATORS)
  target_link_libraries(nybble_gpu PRIVATE ${BOOST_CONTEXT_LIBRARY})
endif()

# See kernel_files.h.
file(GLOB embedded CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} kernels/*.cl kernels/*.h drivers/*/*.cl
     drivers/emulated/machine.h)
nybble_embed(nybble_gpu gpu/kernel_files.h nybble::gpu::kernel_files ${embedded})
