nybble_layer(ir SOURCES builder.cpp dim.cpp graph.cpp infer.cpp ops.cpp size_folding.cpp USES quant)
