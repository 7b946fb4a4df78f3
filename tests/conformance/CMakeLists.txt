add_library(nybble_conformance STATIC attention.cpp cases.cpp layers.cpp)
target_compile_options(nybble_conformance PRIVATE -O0)
target_include_directories(nybble_conformance PUBLIC ${PROJECT_SOURCE_DIR}/tests)
target_link_libraries(nybble_conformance PUBLIC nybble_reference GTest::gtest)

# The tests that every backend's test program links.
add_library(nybble_conformance_operations OBJECT attention_test.cpp elementwise_test.cpp movement_test.cpp rows_test.cpp)
add_library(nybble_conformance_products OBJECT pool_test.cpp products_test.cpp)
foreach(tests nybble_conformance_operations nybble_conformance_products)
  target_compile_options(${tests} PRIVATE -O0)
  target_link_libraries(${tests} PUBLIC nybble_conformance GTest::gmock)
  set_target_properties(${tests} PROPERTIES UNITY_BUILD ON)
endforeach()
