file(GLOB calibration CONFIGURE_DEPENDS calibration/*.cpp)
nybble_layer(tools
  SOURCES benchmark.cpp classification.cpp comparison.cpp divergence.cpp generated_text.cpp image_fitting.cpp
          image_preparation.cpp image_processors.cpp image_recipe.cpp image_resize.cpp image_settings.cpp
          inputs.cpp language_benchmark.cpp layer_comparison.cpp samples.cpp
          step_report.cpp text_lines.cpp text_samples.cpp ${calibration}
  USES llm)
# Their plain loops are left to the compiler's vectoriser.
if(NOT NYBBLE_SANITIZE)
  set_source_files_properties(calibration/matrix.cpp calibration/rounding.cpp PROPERTIES COMPILE_OPTIONS -O3)
endif()
