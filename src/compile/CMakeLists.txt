nybble_layer(compile
  SOURCES attention_fusion.cpp bind.cpp blends.cpp byte_codes.cpp chains.cpp compile.cpp corrections.cpp
          device_schedule.cpp formulas.cpp grid_demands.cpp grids.cpp host_trial.cpp inventory.cpp kept_layers.cpp
          layout.cpp lower.cpp memory_planner.cpp pieces.cpp placer.cpp recipe.cpp rewriter.cpp rules_activation.cpp
          rules_layer.cpp rules_norm.cpp trial.cpp tuner.cpp tuning_table.cpp weight_origin.cpp weight_store.cpp
  USES reference)
