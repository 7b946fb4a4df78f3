nybble_layer(measure
  SOURCES benchmark.cpp comparison.cpp divergence.cpp language_benchmark.cpp layer_comparison.cpp samples.cpp
          step_report.cpp text_samples.cpp
  USES tasks)
