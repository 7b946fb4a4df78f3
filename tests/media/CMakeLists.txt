nybble_test(media SOURCES frame_test.cpp image_preparation_test.cpp image_resize_test.cpp USES media)

if(NYBBLE_IMAGES)
  find_package(JPEG REQUIRED)
  target_sources(media_test PRIVATE image_test.cpp)
  target_link_libraries(media_test PRIVATE JPEG::JPEG)
endif()
