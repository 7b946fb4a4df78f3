nybble_layer(plan SOURCES problem.cpp USES ir)
