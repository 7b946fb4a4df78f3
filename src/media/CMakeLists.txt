nybble_layer(media
  SOURCES audio.cpp frame.cpp image.cpp image_fitting.cpp image_preparation.cpp image_processors.cpp image_recipe.cpp
          image_resize.cpp image_settings.cpp log_mel.cpp vision_processor.cpp vision_settings.cpp
  USES formats)
# Its loops over pixels are left to the compiler, which vectorises those of unknown length only at this level.
target_compile_options(nybble_media PRIVATE $<$<CONFIG:Release>:-O3 -fno-trapping-math>)

if(NYBBLE_IMAGES)
  target_sources(nybble_media PRIVATE jpeg.cpp png.cpp webp.cpp)
  target_compile_definitions(nybble_media INTERFACE NYBBLE_IMAGES)
  target_include_directories(nybble_media SYSTEM PRIVATE ${WEBP_INCLUDE_DIR})
  target_link_libraries(nybble_media PRIVATE JPEG::JPEG PNG::PNG ${WEBP_DEMUX_LIBRARY} ${WEBP_LIBRARY})
else()
  target_sources(nybble_media PRIVATE image_codecs_off.cpp)
endif()

if(NYBBLE_AUDIO)
  target_sources(nybble_media PRIVATE resampler.cpp sound_file.cpp)
  target_compile_definitions(nybble_media INTERFACE NYBBLE_AUDIO)
  target_include_directories(nybble_media SYSTEM PRIVATE ${SNDFILE_INCLUDE_DIR} ${SOXR_INCLUDE_DIR})
  target_link_libraries(nybble_media PRIVATE ${SNDFILE_LIBRARY} ${SOXR_LIBRARY})
else()
  target_sources(nybble_media PRIVATE audio_off.cpp)
endif()
