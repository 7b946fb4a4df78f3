nybble_layer(runtime SOURCES backends.cpp executor.cpp input_shapes.cpp model.cpp session.cpp USES import compile cpu)
