nybble_layer(calibrate
  SOURCES allocation.cpp block_plan.cpp budget.cpp calibrate.cpp expert_inputs.cpp generated_text.cpp journal.cpp
          layer_quantizer.cpp loading.cpp matrix.cpp passes.cpp quick_check.cpp rounding.cpp saving.cpp
          sensitivity.cpp shelf.cpp statistics.cpp weighting.cpp windows.cpp
  USES measure)
# Their plain loops are left to the compiler's vectoriser.
if(NOT NYBBLE_SANITIZE)
  set_source_files_properties(matrix.cpp rounding.cpp PROPERTIES COMPILE_OPTIONS -O3)
endif()
