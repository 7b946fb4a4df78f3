nybble_layer(quant
  SOURCES arrangement.cpp balance.cpp bit_stream.cpp block_types.cpp codebook_blocks.cpp codebooks.cpp coded_tensor.cpp fixed_transform.cpp layer_weights.cpp quantize.cpp
          range_search.cpp source_tensor.cpp two_levels.cpp weight_format.cpp weights.cpp
  USES base)
