// The operations of a graph. Each is a plain record; the comment above it lists its inputs and outputs, with `?` after
// those that may be absent. Axes are never negative. Convolution and pooling are channels-last.
#pragma once

#include <algorithm>
#include <cstdint>
#include <limits>
#include <optional>
#include <string_view>
#include <variant>
#include <vector>

#include "base/function_ref.h"
#include "ir/dim.h"
#include "ir/function.h"
#include "nybble/tensor.h"

namespace nybble {

constexpr float kInfinity = std::numeric_limits<float>::infinity();
constexpr Elementwise kNoActivation = {Function::clamp, -kInfinity, kInfinity};
constexpr Elementwise kRelu = {Function::clamp, 0, kInfinity};

// x -> y
struct Cast {
  DType to;
};

// x -> its bytes, as another type of the same size
struct Reinterpret {
  DType to;
};

// a, b? (as a) -> y = a + b. Each is uint8 codes if it has a grid, and otherwise float32.
struct Recode {
  ByteGrid a;
  ByteGrid b;
  ByteGrid y;
};

constexpr int64_t kByteCodes = 256;

// uint8 x, uint8 table [256] -> table[x]
struct Translate {};

// x -> the same bytes
struct Reshape {
  Dims shape;
};

// x -> y, whose axis i is x's axis order[i]
struct Transpose {
  Shape order;
};

// x -> y. Each field has an entry for every axis.
struct Slice {
  Dims starts;
  Dims steps;
  Dims sizes;
};

// inputs... -> y: operations that run as one, of which the last gives y. Operands are numbered through the inputs, and
// then on through the parts' results. A Slice is of an input, and goes forwards. The other parts all have y's shape.
struct Formula {
  struct Part {
    std::variant<Elementwise, Cast, Slice> op;
    Shape operands;
  };
  static constexpr size_t kMostParts = 32;
  // Inputs and slices that the other parts read, and that have more than one element.
  static constexpr size_t kMostArrays = 7;

  std::vector<Part> parts;

  std::vector<DType> operand_dtypes(std::vector<DType> of_inputs) const;
};

// x -> y, broadcast to `shape`
struct Expand {
  Dims shape;
};

// parts... -> y
struct Concat {
  int64_t axis;
};

// x, scalar fill? -> y. No amount is negative.
struct Pad {
  enum class Mode : uint8_t { constant, reflect, edge, wrap };
  Mode mode;
  Dims before;
  Dims after;
};

// table, int32 or int64 indices -> y. A negative index counts from the end; one out of range is an error.
struct Gather {
  int64_t axis;
};

// table, int32 indices [taps, count], weights [taps, count] -> y, whose `axis` has `count` entries: each is the sum
// over its taps of weight * table[index]. The table has the weights' type, or is uint8. An index out of range is an
// error.
struct Blend {
  enum Input : uint8_t { kTable, kIndices, kWeights, kInputCount };
  int64_t axis;
};

// table [rows, width], int64 indices [count], updates [count, width] -> the table, with each update joined to its row,
// in order. Indices are as a Gather's.
struct Scatter {
  enum class Kind : uint8_t { replace, add, multiply, min, max };
  Kind kind;
};

// -> the int64 values 0 to count - 1
struct Iota {
  Dim count;
};

// -> a tensor of Dims, for when shape arithmetic flows into data
struct Sizes {
  Dims values;
  Shape shape;
  DType dtype;
};

// x -> y, with `axis_count` axes from `first_axis` reduced to size 1
struct Reduce {
  enum class Kind : uint8_t { sum, mean, product, max, min, first_argmax, last_argmax, first_argmin, last_argmin };
  Kind kind;
  int64_t first_axis;
  int64_t axis_count = 1;

  bool gives_index() const { return kind >= Kind::first_argmax; }
};

// x [outer, length, inner] -> y, the sums or products along the middle axis so far, each element's own included
struct Cumulate {
  bool multiplies = false;
};

// x [rows, length] -> int64 [rows, count]: where each row's largest or smallest elements are, in order. Equals keep
// their order, and NaN is larger than any number.
struct TopIndices {
  Dim count;
  bool largest = true;
};

// float32 boxes [batch, boxes, 4], scores [batch, classes, boxes], scalar most overlap, scalar least score
//   -> int64 [batch, classes, count]: the boxes that are kept for each class, best first, and then -1
// A box is its two low coordinates and then its two high ones. It is kept if its score is above the least, and its
// intersection over union with each box kept before it is no more than the most. Equal scores keep their order.
struct Suppress {
  enum Input : uint8_t { kBoxes, kScores, kMostOverlap, kLeastScore, kInputCount };
  Dim count;
};

// x [rows, length, 2] -> y: the discrete Fourier transform of each row of complex numbers. The inverse one divides by
// the length.
struct Fourier {
  bool inverse = false;
};

// -> float32 [count], uniform between 0 and 1 and equal to neither. Without a seed, each run gives others.
struct Random {
  Dim count;
  std::optional<int64_t> seed;
};

// a [..., M, K], b [..., K, N] -> [..., M, N]. Leading axes broadcast.
struct MatMul {};

constexpr size_t kMostSpatialAxes = 3;

// How a kernel slides. Each field has an entry for every spatial axis.
struct Window {
  Shape kernel;
  Shape strides;
  Shape dilations;
  Dims before;
  Dims after;

  size_t rank() const { return kernel.size(); }
  // The distance from the first tap to the last, inclusive.
  int64_t extent(size_t axis) const { return (kernel[axis] - 1) * dilations[axis] + 1; }
};

// x [batch, space..., C], weights [N, C / groups, kernel...], bias? [N], residual? (as y), slopes? [N],
//   gate? (as y), scalar unit? and zero? -> y [batch, space..., N] = activation(x * weights + bias + residual) * gate
// With no spatial axes it is a linear layer, and x is [..., C]. `slopes` are for the prelu activation.
// With a unit and a zero, x is first snapped to the grid that they make, as by Function::snap, or is uint8
// codes on it.
struct Conv {
  enum Input : uint8_t { kX, kWeights, kBias, kResidual, kSlopes, kGate, kUnit, kZero, kInputCount };
  Window window;
  int64_t groups = 1;
  Elementwise activation = kNoActivation;
  bool needs_float_input = false;  // x is not quantised to int8, whatever the weights are.
  Requantization requantization;
};

// x [batch, space..., C] -> y
struct Pool {
  enum class Kind : uint8_t { max, average, average_with_pads };
  Kind kind;
  Window window;
  bool round_up = false;  // Keeps a last window that overhangs the padding.
};

// x, scale? [C], bias? [C] -> y, mean?, inverse deviation?, over the last axis. An RMS norm takes the mean as 0.
// When x and y are 16-bit floats, the others are float32.
struct Norm {
  enum Input : uint8_t { kX, kScale, kBias, kInputCount };
  enum Output : uint8_t { kY, kMean, kInverseDeviation };
  bool rms = false;
  float epsilon = 1e-5f;
};

// dy, x, scale? [C], mean?, inverse deviation -> dx, dscale? [C], dbias? [C]: the gradients of a Norm, from the
// statistics that it saved. An RMS norm's has no mean. When dy, x and dx are 16-bit floats, the others are float32.
struct NormGradient {
  enum Input : uint8_t { kDy, kX, kScale, kMean, kInverseDeviation, kInputCount };
  enum Output : uint8_t { kDx, kDscale, kDbias };
};

// x -> y, over the last axis
struct Softmax {
  bool log = false;
};

// int32 or int64 indices [...], weights [N, C] -> y [..., C]: rows of a matrix that is held as a linear layer's is, so
// that a tied embedding is stored once. An index out of range is an error.
struct Lookup {
  enum Input : uint8_t { kIndices, kWeights };
};

// y = softmax(scale * q * k) * v for each head; neighbouring query heads share a key head. With cosines and sines of
// `turned / 2` pairs for each row, RoPE first turns that many elements of each head of q and k.
struct AttentionHeads {
  int64_t size = 0;
  float scale = 1;
  float softcap = 0;              // Unless 0, a score s becomes softcap * tanh(s / softcap).
  bool turns_neighbours = false;  // RoPE pairs element 2i with 2i + 1, instead of i with i + turned / 2.
};

// q [batch, length, heads * size], k and v [batch, keys, key_heads * size], cosines?, sines?, boolean key_mask?
//   [batch, keys], bias? -> y as q
// A row attends to the keys of its batch entry that the mask leaves, and gives zeros if there are none. In place of the
// mask there may be a bias that broadcasts to [batch, heads, length, keys] on its first three axes, and is added to the
// scores.
struct Attention {
  enum Input : uint8_t { kQueries, kKeys, kValues, kCosines, kSines, kKeyMask, kBias, kInputCount };
  AttentionHeads heads;
  // How many positions a row sees on each side of its own. With a bias it must see all.
  static constexpr int64_t kAll = kLongestAxis;
  int64_t behind = kAll;
  int64_t ahead = kAll;

  bool sees_all() const { return behind == kAll && ahead == kAll; }
};

// The next three keep a state for each sequence, in their `layer` of its cache. Each takes int32 positions and
// sequences [rows], as ir/decoder.h describes them.

// q [rows, heads * size], k? and v? [rows, key_heads * size], cosines?, sines?, positions, sequences, sinks? [heads],
//   int32 ends? [rows], biases? [heads, distances] -> y as q
// Each row's k and v go into its sequence's KV cache at its position. It then attends to that position and those
// before, or with ends, to those before its end, which never falls along a sequence. One that sees none gives zeros.
// A head's sink is one more score, whose value is zero. The last bias is added to the score of a row's own position,
// and the others to those before it. They must reach back to position 0, and do not go with ends.
struct CachedAttention {
  enum Input : uint8_t { kPositions = Attention::kSines + 1, kSequences, kSinks, kEnds, kBiases, kInputCount };
  AttentionHeads heads;
  int64_t layer = 0;
  int64_t window = 0;  // Unless 0, a row sees only this many positions, its own included.
  // Unless 0, there is no k and no v: it reads this many heads that an earlier step has stored in the layer.
  int64_t shared_key_heads = 0;
};

// x [rows, C], filters [taps, C], bias? [C], positions, sequences -> y as x
// A causal depthwise convolution along each sequence. The last tap is of the row itself.
struct CachedConv {
  enum Input : uint8_t { kX, kFilters, kBias, kPositions, kSequences, kInputCount };
  static constexpr int64_t kMostTaps = 16;
  int64_t layer = 0;
};

// q and k [rows, key_heads, K], v [rows, heads, V], decays and strengths [rows, heads], positions, sequences -> y as v
// Each head has a matrix S [K, V], which is zero before position 0. For each row in turn:
//
//   S = decay * S + k * (strength * u),  y = q * S
//
// In Mamba-2, u is v. Under the delta rule it is what S fails to recall: v - decay * (k * S).
struct Recurrence {
  enum Input : uint8_t { kQueries, kKeys, kValues, kDecays, kStrengths, kPositions, kSequences, kInputCount };
  static constexpr int64_t kLargestKey = 512;
  int64_t layer = 0;
  bool has_delta_rule = false;
  bool tiles_heads = false;  // Head h has the key head h % key_heads. Otherwise neighbours share one.

  int64_t key_head_of(int64_t head, int64_t heads, int64_t key_heads) const {
    return tiles_heads ? head % key_heads : head / (heads / key_heads);
  }
};

// ranks and scores [rows, experts] -> int32 choices [rows, chosen], the scores of those
// It chooses the experts of the highest ranks, best first. Equals keep their order, and NaN counts as -infinity.
struct Route {
  enum Input : uint8_t { kRanks, kScores };
  enum Output : uint8_t { kChoices, kChosenScores };
  int64_t chosen = 1;
};

// x [rows, 1 or chosen, C], weights [experts * N, C], bias? [experts * N], int32 choices [rows, chosen]
//   -> y [rows, chosen, N]: a linear layer with the matrix and the bias that each choice names
// The weights are a stack, and known before it runs. A choice out of range is an error.
struct Experts {
  enum Input : uint8_t { kX, kWeights, kBias, kChoices, kInputCount };
  int64_t experts = 1;
};

// Two or three Convs, each of which reads only the one before's output as its x. It is found only in a plan; see
// plan/chain.h.
struct ConvChain {};

// int64 values -> nothing. It gives each symbol the value of one element, so sizes after it may depend on data.
struct ReadSizes {
  Dims symbols;
};

// condition, arguments... -> the outputs of the node's first branch if the condition holds, else of its second
struct If {};

// int64 scalar limit, scalar condition, carried values..., arguments... -> the last carried values..., stacks...
// The node's one branch runs while the condition holds, up to `limit` times. It takes the number of the turn, the
// carried values and the arguments. It gives the next condition, the next carried values, and a slice of each stack.
struct Loop {
  enum Input : uint8_t { kLimit, kCondition, kFirstCarried };
  int64_t carried = 0;
};

using Op = std::variant<Elementwise, Cast, Reshape, Transpose, Slice, Expand, Concat, Pad, Gather, Iota, Sizes, Reduce,
                        MatMul, Conv, Pool, Norm, NormGradient, Softmax, Lookup, Attention, ReadSizes, If, Scatter,
                        Cumulate, TopIndices, Loop, Reinterpret, Fourier, Suppress, Random, Recode, Translate, Formula,
                        Blend, CachedAttention, ConvChain, CachedConv, Recurrence, Route, Experts>;

// Its layer of a sequence's cache. Null for an operation that keeps no state.
template <class AnyOp>
auto* cache_layer_of(AnyOp& op) {
  decltype(&std::get<Recurrence>(op).layer) layer = nullptr;
  if (auto* attention = std::get_if<CachedAttention>(&op)) layer = &attention->layer;
  if (auto* conv = std::get_if<CachedConv>(&op)) layer = &conv->layer;
  if (auto* recurrence = std::get_if<Recurrence>(&op)) layer = &recurrence->layer;
  return layer;
}

inline bool keeps_state(const Op& op) { return cache_layer_of(op) != nullptr; }

// Null unless it is one of the two kinds of attention.
inline const AttentionHeads* heads_of(const Op& op) {
  if (const auto* cached = std::get_if<CachedAttention>(&op)) return &cached->heads;
  const auto* attention = std::get_if<Attention>(&op);
  return attention != nullptr ? &attention->heads : nullptr;
}

// The sizes after such an operation may depend on data.
inline bool defines_symbols(const Op& op) {
  return std::holds_alternative<ReadSizes>(op) || std::holds_alternative<If>(op) || std::holds_alternative<Loop>(op);
}

// Each element of its result is one of its first input's, or for a Concat of any input's.
inline bool picks_elements(const Op& op) {
  const auto* pool = std::get_if<Pool>(&op);
  return std::holds_alternative<Reshape>(op) || std::holds_alternative<Transpose>(op) ||
         std::holds_alternative<Slice>(op) || std::holds_alternative<Expand>(op) ||
         std::holds_alternative<Concat>(op) || std::holds_alternative<Gather>(op) ||
         (pool != nullptr && pool->kind == Pool::Kind::max);
}

inline bool goes_forwards(const Slice& slice) {
  return std::ranges::all_of(slice.steps, [](const Dim& step) { return step.is_constant() && step.value() > 0; });
}

inline Elementwise snap_to(ByteGrid grid) { return {Function::snap, grid.unit, grid.zero}; }

// Each output pixel reads one input pixel.
inline bool is_pointwise(const Window& window) {
  for (size_t axis = 0; axis < window.rank(); ++axis) {
    if (window.kernel[axis] != 1 || window.before[axis] != 0 || window.after[axis] != 0) return false;
  }
  return true;
}

// Where a Conv, a Lookup and Experts all have their weights.
constexpr size_t kWeightsInput = 1;

inline bool takes_weights(const Op& op) {
  return std::holds_alternative<Conv>(op) || std::holds_alternative<Lookup>(op) || std::holds_alternative<Experts>(op);
}

// The groups that a layer's output channels fall into.
inline int64_t group_count(const Op& op) {
  const auto* conv = std::get_if<Conv>(&op);
  return conv != nullptr ? conv->groups : 1;
}

std::string_view name_of(Function function);
// "conv", "linear", "add", ...
std::string_view name_of(const Op& op);

// Visits the Dims that must be known for `op` to run.
void for_each_dim(Op& op, FunctionRef<void(Dim&)> visit);

}  // namespace nybble
