nybble_layer(compile
  SOURCES attention_fusion.cpp bind.cpp blends.cpp byte_codes.cpp compile.cpp corrections.cpp device_schedule.cpp
          fewest_transfers.cpp formulas.cpp grid_demands.cpp grids.cpp host_trial.cpp inventory.cpp joining.cpp
          kept_layers.cpp layout.cpp lower.cpp
          memory_planner.cpp recipe.cpp rewriter.cpp rules_activation.cpp rules_layer.cpp rules_norm.cpp trial.cpp
          tuner.cpp tuning_table.cpp weight_origin.cpp weight_store.cpp
  USES reference)
