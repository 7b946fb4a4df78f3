nybble_layer(reference SOURCES attention.cpp backend.cpp elementwise.cpp fold.cpp movement.cpp rows.cpp windows.cpp USES plan)
