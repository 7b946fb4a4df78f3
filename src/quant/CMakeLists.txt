nybble_layer(quant SOURCES bit_stream.cpp blocks.cpp quantize.cpp range_search.cpp weights.cpp USES base)
