nybble_layer(runtime
  SOURCES backends.cpp decoder.cpp executor.cpp input_shapes.cpp logits_runner.cpp model.cpp session.cpp
          tensor_checks.cpp
          binder.cpp forecast.cpp weight_copies.cpp
  USES import compile cpu)
