nybble_layer(plan SOURCES chain.cpp experts.cpp kv_cache.cpp plan.cpp problem.cpp serialize.cpp step_form.cpp verify.cpp USES ir)
