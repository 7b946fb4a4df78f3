nybble_layer(reference
  SOURCES attention.cpp backend.cpp elementwise.cpp experts.cpp fold.cpp movement.cpp ordered.cpp recurrences.cpp
          rows.cpp signals.cpp windows.cpp
  USES plan)
