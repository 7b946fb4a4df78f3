nybble_layer(media
  SOURCES image.cpp image_fitting.cpp image_preparation.cpp image_processors.cpp image_recipe.cpp image_resize.cpp
          image_settings.cpp
  USES formats)

if(NYBBLE_IMAGES)
  target_sources(nybble_media PRIVATE jpeg.cpp png.cpp)
  target_compile_definitions(nybble_media INTERFACE NYBBLE_IMAGES)
  target_link_libraries(nybble_media PRIVATE JPEG::JPEG PNG::PNG)
else()
  target_sources(nybble_media PRIVATE image_codecs_off.cpp)
endif()
