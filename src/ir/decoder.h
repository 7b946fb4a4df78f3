// What a text-generating model's graph looks like. One run advances any number of sequences: each row is one token,
// or an embedding in its place, such as an image's.
//
//   tokens     int32 [rows]
//   positions  int32 [rows]      of each token in its sequence
//   sequences  int32 [rows]      which of the run's KV caches each token belongs to
//   lengths    int32 [rows]      how long the token's sequence is about to be, for RoPE that depends on it
//   sources    int32 [rows]      a row's own index for a token, and `rows + i` for embedding i
//   wanted     int32 [outputs]   the rows whose logits are needed; there may be none
//   embeddings float32 [embedded, input width]
//   -> logits  float32 [outputs, vocabulary]
//
// The inputs come in this order, used or not. A sequence's rows are adjacent, and their positions consecutive. Some
// models have more inputs after those:
//
//   places     int32 [rows, 3]   for RoPE: a row's time, and its row and column in an image. A text's are all alike.
//   ends       int32 [rows]      after the last position that a row sees: of its encoding, or else of its sequence
//   encodings  int32 [rows]      which of the run's KV caches has the keys that the encoder made for the row
//   scored     int32 [scored]    with a prediction head: which of the wanted rows get logits. All of them give a second
//                                output, hidden float32 [outputs, width], which is the output layer's input.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace nybble {

constexpr const char* kPlacesInput = "places";
constexpr const char* kEndsInput = "ends";
constexpr const char* kEncodingsInput = "encodings";
constexpr const char* kScoredInput = "scored";

// The companion graph kEncoderGraph takes one input with a batch of 1, and fills the run's one KV cache with the keys
// and values of every layer's cross-attention.
constexpr const char* kEncoderGraph = "encoder";

struct EncoderInfo {
  bool reads_tokens = true;  // Each gives one position. Any other input gives the most.
  int64_t most_positions = 0;
};

// The companion graph kVisionGraph turns one image into embeddings. A square of merge * merge patches gives one.
// Squares, and the patches in each, go row by row.
//
//   patches    float32 [squares, merge * merge, 3 * patch * patch]   by colour, row and column
//   places     int32 [squares, merge * merge, 2]                     each patch's row and column
//   -> embeddings float32 [squares, input width]
constexpr const char* kVisionGraph = "vision";

struct VisionInfo {
  // Why there is no such graph, with the remedy. Empty if there is one.
  std::string lack = "it reads no images. Leave them out, or use a vision-language model.";
  // An embedding is longer by the model's width for each of its first layers, to whose result that part is added.
  int64_t deep_layers = 0;
  // Unless empty, how many of RoPE's pairs follow each of the places.
  std::vector<int64_t> rope_sections = {};
  bool sees_whole_images = false;  // In the layers with a window, an image's rows see all of it.

  bool exists() const { return lack.empty(); }
};

// The companion graph kHeadGraph is one more layer, with a KV cache of its own. From a position's hidden state and the
// token after it, it predicts the token after that, and a hidden state from which it can go on.
//
//   tokens, positions, sequences, lengths, wanted    as above
//   previous  float32 [rows, width]
//   -> logits float32 [outputs, vocabulary], hidden float32 [outputs, width]
constexpr const char* kHeadGraph = "prediction head";
// It sees only the end of a long text, so that a guess's time and memory are bounded.
constexpr int64_t kMostHeadPositions = 1024;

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
  std::optional<EncoderInfo> encoder = {};
  VisionInfo vision = {};
  bool has_prediction_head = false;

  // Of the `embeddings` input.
  int64_t input_width() const { return width * (1 + vision.deep_layers); }
};

}  // namespace nybble
