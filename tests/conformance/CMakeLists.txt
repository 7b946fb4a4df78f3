add_library(nybble_conformance STATIC cases.cpp layers.cpp products.cpp)
target_compile_options(nybble_conformance PRIVATE -O0)
target_include_directories(nybble_conformance PUBLIC ${PROJECT_SOURCE_DIR}/tests)
target_link_libraries(nybble_conformance PUBLIC nybble_reference GTest::gtest)
