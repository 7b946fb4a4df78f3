// The encoder and decoder that BART and Whisper share, under the same names.
#pragma once

#include "import/blocks/decoder.h"
#include "import/blocks/transformer.h"

namespace nybble::families {

struct Seq2Seq {
  // `usual` is for both halves.
  Seq2Seq(Net& net, const Transformer& usual);

  DecoderSizes decoder_sizes(int64_t vocabulary, int64_t context) const;
  // Ends the encoder's graph with each decoder layer's keys and values of `x`.
  void store(Net& net, const Term& x) const;
  // The two kinds of attention in a layer that generates, with their output layers.
  Term attend_to_self(Decoder& steps, const DecoderLayer& layer, const Term& x) const;
  Term attend_to_encoder(Decoder& steps, const DecoderLayer& layer, const Term& x) const;

  Transformer encoder;
  Transformer decoder;
  Transformer cross;  // The decoder's attention to the encoder.
};

}  // namespace nybble::families
