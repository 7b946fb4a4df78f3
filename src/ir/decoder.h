// What a text-generating model's graph looks like. One run advances any number of sequences: each row is one token,
// or an embedding in its place, such as an image's.
//
//   tokens     int32 [rows]
//   positions  int32 [rows]      of each token in its sequence
//   sequences  int32 [rows]      which of the run's KV caches each token belongs to
//   lengths    int32 [rows]      how long the token's sequence is about to be, for RoPE that depends on it
//   sources    int32 [rows]      a row's own index for a token, and `rows + i` for embedding i
//   wanted     int32 [outputs]   the rows whose logits are needed; there may be none
//   embeddings float32 [embedded, width]
//   -> logits  float32 [outputs, vocabulary]
//
// The inputs come in this order, used or not. A sequence's rows are adjacent, and their positions consecutive.
#pragma once

#include <cstdint>

namespace nybble {

struct DecoderInfo {
  enum Input : uint8_t { kTokens, kPositions, kSequences, kLengths, kSources, kWanted, kEmbeddings, kInputCount };

  int64_t vocabulary = 0;
  int64_t width = 0;  // Of an embedding.
  // The longest sequence that the model was made for.
  int64_t context = 0;
  // Positions come from a table, so no option can lengthen the context.
  bool has_position_table = false;
  // A longer sequence than this rotates its keys differently. 0 if none does.
  int64_t rope_switch = 0;
  // Under LongRoPE that goes for all its keys, so its cache is rebuilt. Under dynamic RoPE, old keys stay as they are.
  bool rereads_at_rope_switch = false;
};

}  // namespace nybble
