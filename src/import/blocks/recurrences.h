// The layers that carry a state of a fixed size along a text. Each gives the rows that go on, as attention does.
#pragma once

#include "import/blocks/decoder.h"

namespace nybble::families {

// A depthwise convolution of [rows, C] along each sequence.
Term short_conv(Decoder& decoder, const Module& module, const Term& x, int64_t taps, bool has_bias);

// Mamba-2 calls the key heads groups, and the keys' size its state's.
struct RecurrentSizes {
  int64_t key_heads = 0;
  int64_t key_size = 0;
  int64_t heads = 0;
  int64_t value_size = 0;
  int64_t taps = 0;

  int64_t key_width() const { return key_heads * key_size; }
  int64_t value_width() const { return heads * value_size; }
  int64_t convolved_width() const { return 2 * key_width() + value_width(); }
};

Term gated_delta_net(Decoder& decoder, const DecoderLayer& layer, const Term& x, const RecurrentSizes& sizes);

struct Mamba2 {
  const char* module = "";
  RecurrentSizes sizes;
  bool has_bias = false;
  bool has_conv_bias = true;
};

// It reads time_step_limit itself.
Term mamba2(Decoder& decoder, const DecoderLayer& layer, const Term& x, const Mamba2& mamba);

}  // namespace nybble::families
