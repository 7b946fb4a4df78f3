nybble_layer(tools
  SOURCES benchmark.cpp classification.cpp image_preparation.cpp image_recipe.cpp image_resize.cpp inputs.cpp
          language_benchmark.cpp step_report.cpp text_lines.cpp
  USES llm)
