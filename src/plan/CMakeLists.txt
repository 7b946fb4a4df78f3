nybble_layer(plan SOURCES kv_cache.cpp problem.cpp serialize.cpp step_form.cpp verify.cpp USES ir)
