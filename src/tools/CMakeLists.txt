nybble_layer(tools
  SOURCES benchmark.cpp classification.cpp image_preparation.cpp image_recipe.cpp image_resize.cpp inputs.cpp step_report.cpp
  USES runtime)
