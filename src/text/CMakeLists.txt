nybble_layer(text SOURCES utf8_stream.cpp USES formats)

if(NOT NYBBLE_TEXT)
  target_sources(nybble_text PRIVATE text_off.cpp)
  return()
endif()

find_path(PCRE2_INCLUDE_DIR pcre2.h REQUIRED)
find_library(PCRE2_LIBRARY pcre2-8 REQUIRED)
find_path(UTF8PROC_INCLUDE_DIR utf8proc.h REQUIRED)
find_library(UTF8PROC_LIBRARY utf8proc REQUIRED)
target_include_directories(nybble_text SYSTEM PRIVATE ${PCRE2_INCLUDE_DIR} ${UTF8PROC_INCLUDE_DIR})
target_link_libraries(nybble_text PRIVATE ${PCRE2_LIBRARY} ${UTF8PROC_LIBRARY})
target_compile_definitions(nybble_text INTERFACE NYBBLE_TEXT)

# Chat templates

# Tokenizers
