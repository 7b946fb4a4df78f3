nybble_layer(calibrate
  SOURCES allocation.cpp block_plan.cpp budget.cpp calibrate.cpp generated_text.cpp layer_quantizer.cpp matrix.cpp
          part_runner.cpp passes.cpp rounding.cpp sensitivity.cpp shelf.cpp statistics.cpp weighting.cpp windows.cpp
  USES measure)
# Their plain loops are left to the compiler's vectoriser.
if(NOT NYBBLE_SANITIZE)
  set_source_files_properties(matrix.cpp rounding.cpp PROPERTIES COMPILE_OPTIONS -O3)
endif()
