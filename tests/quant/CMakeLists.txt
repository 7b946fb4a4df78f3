nybble_test(quant SOURCES quantize_test.cpp USES quant)
