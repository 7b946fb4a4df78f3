nybble_layer(hub
  SOURCES client.cpp download_cache.cpp model_name.cpp name.cpp repository.cpp retry.cpp settings.cpp snapshot.cpp
  USES formats)

if(NYBBLE_HUB)
  target_sources(nybble_hub PRIVATE checksum.cpp http.cpp)
  target_link_libraries(nybble_hub PRIVATE CURL::libcurl)
  if(NOT APPLE)
    target_link_libraries(nybble_hub PRIVATE OpenSSL::Crypto)
  endif()
else()
  target_sources(nybble_hub PRIVATE hub_off.cpp)
endif()
