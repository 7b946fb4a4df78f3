nybble_layer(plan SOURCES kv_cache.cpp problem.cpp USES ir)
