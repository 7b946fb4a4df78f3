nybble_layer(api SOURCES model.cpp USES runtime)
target_compile_definitions(nybble_api PRIVATE NYBBLE_VERSION="${PROJECT_VERSION}")
add_library(nybble::nybble ALIAS nybble_api)
