nybble_test(compile
  SOURCES formulas_test.cpp chains_test.cpp planning_test.cpp random_graph_test.cpp rewrite_test.cpp
          stored_plan_test.cpp tuner_test.cpp
  USES runtime)
