if(NOT NYBBLE_SERVER)
  nybble_layer(server SOURCES server_off.cpp USES tasks)
  return()
endif()

nybble_layer(server
  SOURCES access.cpp admission.cpp anthropic_messages.cpp anthropic_reply.cpp api_error.cpp api_request.cpp
          block_reply.cpp chat_completions.cpp completions.cpp conversation.cpp encoder_routes.cpp encoder_runner.cpp
          fields.cpp form.cpp generation_job.cpp generation_runner.cpp http_connection.cpp http_server.cpp metrics.cpp
          model_pool.cpp openai_fields.cpp responses.cpp responses_reply.cpp served_model.cpp server.cpp
          speech_routes.cpp speech_runner.cpp
  USES tasks)
target_include_directories(nybble_server SYSTEM PRIVATE ${BEAST_INCLUDE_DIR})
# Boost 1.74 cannot tell these by itself under C++20.
target_compile_definitions(nybble_server PRIVATE BOOST_ASIO_DISABLE_CO_AWAIT BOOST_ASIO_HAS_STD_INVOKE_RESULT
                                                 BOOST_BEAST_USE_STD_STRING_VIEW BOOST_ASIO_DISABLE_CONCEPTS)
target_compile_definitions(nybble_server PRIVATE BOOST_ASIO_NO_DEPRECATED)
set_target_properties(nybble_server PROPERTIES UNITY_BUILD_MODE GROUP)
get_target_property(sources nybble_server SOURCES)
set_source_files_properties(${sources} PROPERTIES UNITY_GROUP routes)
set_source_files_properties(http_connection.cpp http_server.cpp PROPERTIES UNITY_GROUP http)
nybble_embed(nybble_server server/page_files.h nybble::server::page_files
  page/index.html page/chat.css page/chat.js page/markdown.js)
