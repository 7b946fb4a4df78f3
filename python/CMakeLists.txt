execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
                OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
find_package(nanobind CONFIG QUIET)
if(NOT nanobind_FOUND)
  message(FATAL_ERROR "nanobind is missing. Run `${Python_EXECUTABLE} -m pip install nanobind`, or set -DNYBBLE_PYTHON=OFF.")
endif()

set(CMAKE_UNITY_BUILD OFF)  # For nanobind's own library.
nanobind_add_module(nybble_python NB_DOMAIN nybble NB_SUPPRESS_WARNINGS
  native/arrays.cpp native/calls.cpp native/images.cpp native/models.cpp native/module.cpp native/ops.cpp
  native/options.cpp native/speech.cpp native/text.cpp)
target_compile_options(nanobind-static PRIVATE -w)
target_link_libraries(nybble_python PRIVATE nybble_api)
if(NOT APPLE)
  target_link_options(nybble_python PRIVATE LINKER:--exclude-libs,ALL)
endif()

# With PYTHONPATH=build/python, `import nybble` gives the checkout's package.
set(package ${CMAKE_CURRENT_BINARY_DIR}/nybble)
set_target_properties(nybble_python PROPERTIES OUTPUT_NAME _native LIBRARY_OUTPUT_DIRECTORY ${package} UNITY_BUILD ON)
file(MAKE_DIRECTORY ${package})
file(GLOB modules CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/nybble nybble/*.py nybble/*.pyi nybble/py.typed)
foreach(name ${modules})
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/nybble/${name} ${package}/${name} SYMBOLIC)
endforeach()

if(SKBUILD)
  install(TARGETS nybble_python DESTINATION nybble)
  if(NYBBLE_CLI)
    install(TARGETS nybble_cli DESTINATION ${SKBUILD_SCRIPTS_DIR})
  endif()
endif()
