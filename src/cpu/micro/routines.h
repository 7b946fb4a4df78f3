// The micro-kernels: single-threaded loops over memory that is already cut to size. They are compiled once for each
// instruction set. Everything that is the same for all of them, such as tiling and threads, is in cpu/kernels.
#pragma once

#include <cstddef>
#include <cstdint>

#include "cpu/micro/attention.h"
#include "cpu/micro/coded_format.h"
#include "cpu/micro/recurrences.h"
#include "ir/function.h"

namespace nybble::cpu {

// Where sums go:  y = clamp(sum * factor + bias + residual). Every pointer is at the first row and column.
struct Destination {
  float* y = nullptr;
  int64_t stride = 0;  // Between rows of y and of the residual, in elements.
  int64_t columns = 0;
  const float* factors = nullptr;   // Optional.
  const float* bias = nullptr;      // Optional.
  const float* residual = nullptr;  // Optional. It may be y itself.
  float low = -__builtin_inff();
  float high = __builtin_inff();

  // Only for a byte product. Codes take the place of y and of the residual where the grids say so.
  const Requantization* grids = nullptr;
  std::byte* codes = nullptr;
  const std::byte* residual_codes = nullptr;
};

// An indirection table: the input pixel that row r reads under tap t is at entries[t * stride + r].
struct SourceTable {
  const std::byte* const* entries = nullptr;
  int64_t stride = 0;
};

constexpr int kMostStreams = 4;

// One huge activation would set its block's int8 scale, and drown the others. So where the weights have 8 bits, and
// are exact enough for that to matter, a row's outliers are left out of its blocks and are multiplied as floats.
struct Outlier {
  static constexpr int32_t kEnd = -1;

  int32_t place;  // Its block's number times kLongestBlock, plus its place there.
  float value;
};

// A list for each row, in order of place, up to one that is at kEnd.
struct OutlierLists {
  Outlier* first = nullptr;
  int64_t stride = 0;
};

struct StripOutliers {
  OutlierLists lists;                // Null if no row has any.
  const std::byte* panel = nullptr;  // As it is packed, whole.
  const BlockPlace* places = nullptr;
};

// Some rows times one panel of weights, over one slab of the depth. Each output is summed in the order of the depth,
// so no choice of rows, panels or slabs changes a bit of it.
struct Strip {
  int64_t rows = 0;
  SourceTable sources;
  int64_t taps = 0;
  int64_t offset = 0;  // Bytes from each source to the slab's start.
  int64_t length = 0;  // Of each tap's part of the slab: floats, or blocks of int8.
  const std::byte* weights = nullptr;

  // The sums between slabs, [rows][panel width].
  float* partial = nullptr;
  bool is_first_slab = true;
  bool is_last_slab = true;

  // Weights that come next, to be fetched meanwhile.
  const std::byte* upcoming = nullptr;
  int64_t upcoming_bytes = 0;

  // A few rows wait for memory, and a core fetches more from several places than from one. So a kernel that streams may
  // be given several panels, each over its whole depth. The destination's columns then reach to the end of the last.
  int streams = 1;
  int64_t stream_bytes = 0;  // From each panel to the next.
  int64_t stream_columns = 0;

  StripOutliers outliers;  // They are added after the last slab.
  Destination destination;
};

// The channels of a pixel that one block covers. It is filled up with zeros.
struct BlockSpan {
  int32_t first;
  int32_t count;
};

// Rounded activations are a run of blocks: each is this header, then its int8 values.
struct BlockHeader {
  float scale;
  float sum;  // Of the values times the scale.
  // What the integer sums start from, which takes the format's zero off every code.
  int32_t start;
};

// `runs` runs of floats that follow one another, each cut into blocks as `spans` say.
struct Rounding {
  const float* x = nullptr;
  int64_t runs = 0;
  const BlockSpan* spans = nullptr;
  int64_t span_count = 0;
  std::byte* blocks = nullptr;
  // Optional. A value is an outlier if its square is more than this share of its run's sum of squares.
  OutlierLists outliers;
  float outlier_share = 0;
};

// A run of output pixels of a depthwise convolution. For a sliding kernel, each row of the table lists the input
// pixels of one kernel row, left to right; it must reach as far as a multiple of kDepthwisePixels outputs would read.
constexpr int kDepthwisePixels = 4;

struct DepthwiseRun {
  int64_t pixels = 0;
  SourceTable sources;
  int64_t kernel_rows = 0;
  const float* weights = nullptr;  // [taps][group][weight_stride], filled up to whole vectors.
  int64_t weight_stride = 0;
  Destination destination;
  // Each further line's outputs follow the last one's, and its sources lie `line_entries` later in the table.
  int64_t lines = 1;
  int64_t line_entries = 0;
};

// With a `group` above 1, each output reads that many channels, and a run has one line. A group of 0 marks a routine
// that the instruction set lacks.
struct DepthwiseRoutine {
  int kernel_width;
  int stride;
  int group;
  void (*run)(const DepthwiseRun&);
};
constexpr int kDepthwiseRoutines = 10;

// Winograd's F(m x m, 3 x 3) for one tile. Its (m + 2)^2 transformed positions lie `position_stride` floats apart.
struct WinogradRoutines {
  // Of `count` filters, which is whole vectors. Their 9 taps lie `tap_stride` floats apart.
  void (*transform_weights)(const float* taps, int64_t tap_stride, int64_t count, float* transformed,
                            int64_t position_stride);
  void (*transform_input)(const std::byte* const* pixels, int64_t channels, float* transformed,
                          int64_t position_stride);
  // Writes the first `height` x `width` pixels of the tile, whose rows are `row_stride` floats apart.
  void (*transform_output)(const float* transformed, int64_t position_stride, int height, int width, int64_t row_stride,
                           const Destination&);
};

// `rows` runs of `count` floats. Strides are in floats, and a step along a run is 1, or 0 to repeat one value.
// Only in runs of one float are both steps 0.
struct Runs {
  int64_t rows = 1;
  int64_t count = 0;
  float* y = nullptr;
  int64_t y_stride = 0;
  const float* a = nullptr;
  int64_t a_stride = 0;
  int64_t a_step = 1;
  const float* b = nullptr;
  int64_t b_stride = 0;
  int64_t b_step = 1;
};

// As Runs, of any type and with up to three operands. Strides are in bytes.
struct MapRuns {
  struct Operand {
    const std::byte* first;
    int64_t stride;
    bool repeats;  // One value stands for a whole run.
  };
  int64_t rows;
  int64_t count;
  std::byte* y;
  int64_t y_stride;
  Operand operands[3];
};

struct NumberType {
  enum class Kind : uint8_t { real, signed_integer, unsigned_integer };
  Kind kind;
  int bytes;
};

using ExactMap = void (*)(const MapRuns&);

// The entries [first, first + count) of a Blend, for `tables` tables of [length][width] that follow one another.
struct Blending {
  const std::byte* table = nullptr;
  bool is_bytes = false;  // Of uint8, and otherwise of floats.
  int64_t tables = 0;
  int64_t length = 0;
  int64_t width = 0;
  int64_t taps = 0;
  int64_t entries = 0;  // In each tap, and in each table's results.
  int64_t first = 0;
  int64_t count = 0;
  const int32_t* indices = nullptr;
  const float* weights = nullptr;
  float* y = nullptr;
};

// c = a * b, with strides in elements.
struct SmallProduct {
  const float* a;
  int64_t a_stride;
  const std::byte* b;
  int64_t b_stride;
  int64_t depth;
  float* c;
  int64_t c_stride;
};

enum class Combine : uint8_t { sum, max, min };

// Each of `runs` runs of `count` floats combines that run of every source, times `factor`. They follow one another in
// y.
struct PoolRuns {
  Combine combine = Combine::sum;
  const std::byte* const* sources = nullptr;
  int64_t taps = 0;
  int64_t runs = 1;
  int64_t source_stride = 0;  // In floats.
  int64_t count = 0;
  float factor = 1;
  float* y = nullptr;
};

// NaN counts as the extreme.
struct Extreme {
  bool is_largest;
  bool takes_last;  // Of equals.
};

// `rows` rows of `count` elements. Strides are in elements.
struct StridedCopy {
  int64_t rows;
  int64_t count;
  int64_t source_row;
  int64_t source_step;
  int64_t target_row;
  int64_t target_step;
};

enum class FloatType : uint8_t { single, half, bfloat };

struct NormRows {
  int64_t rows = 0;
  int64_t length = 0;
  FloatType type = FloatType::single;  // Of x and y.
  bool rms = false;
  float epsilon = 0;
  const std::byte* x = nullptr;
  const float* scale = nullptr;  // Optional, as are bias, mean and inverse_deviation.
  const float* bias = nullptr;
  std::byte* y = nullptr;  // It may be x.
  float* mean = nullptr;
  float* inverse_deviation = nullptr;
};

struct NormGradientRows {
  int64_t rows = 0;
  int64_t length = 0;
  FloatType type = FloatType::single;  // Of dy, x and dx.
  const std::byte* dy = nullptr;
  const std::byte* x = nullptr;
  const float* scale = nullptr;  // Optional.
  const float* mean = nullptr;   // Null for an RMS norm.
  const float* inverse_deviation = nullptr;
  std::byte* dx = nullptr;  // It may be dy or x.
  // The sums over these rows, filled up to whole vectors. Each is optional.
  float* dscale = nullptr;
  float* dbias = nullptr;
};

// `blocks` rows of sums, `stride` floats apart, to be added in order. All but y are filled up to whole vectors.
struct BlockSums {
  const float* sums = nullptr;
  int64_t blocks = 0;
  int64_t stride = 0;
  int64_t count = 0;
  bool is_first = true;  // Otherwise they are added to `totals`.
  double* totals = nullptr;
  float* y = nullptr;  // The totals, rounded.
};

struct NormRoutines {
  void (*forward)(const NormRows&);
  void (*backward)(const NormGradientRows&);
  void (*add_blocks)(const BlockSums&);
};

constexpr int kLanesForEachFewOutput = 4;
constexpr int kPlanarVectors = 4;

// One output line of a convolution whose channels lie in planes. `length` is rounded up to kPlanarVectors vectors.
struct PlanarProduct {
  const float* const* lines;  // For each row of the kernel, [channels][plane_stride].
  int64_t kernel_rows;
  int64_t kernel_width;
  int64_t dilation;
  int64_t channels;
  int64_t plane_stride;
  int64_t length;
  const float* weights;  // [outputs][taps][channels]
  float* sums;           // [outputs][sum_stride]
  int64_t sum_stride;
};

struct FloatRoutines {
  int panel_width;  // The last panel of a matrix may be fewer whole vectors.
  int tile_rows;
  // By the weights' type. A panel is [depth][width]. They take streams for one row.
  void (*multiply)(const Strip&);
  void (*multiply_half)(const Strip&);
  void (*multiply_bfloat)(const Strip&);
  // For a whole layer of up to lanes / kLanesForEachFewOutput outputs, with factors, in one slab of [outputs][depth].
  void (*multiply_few_outputs)(const Strip&);
  // Of the destination, it takes only the columns, factors and bias.
  void (*multiply_planes)(const PlanarProduct&, const Destination&);
  // The bits of `multiply`, for a few rows and at least a vector of columns, with b where it is.
  void (*multiply_in_place)(const SmallProduct&, int64_t rows, int64_t columns);
  // `count` is whole vectors.
  void (*widen_half)(const std::byte* weights, int64_t count, float* widened);
  void (*widen_bfloat)(const std::byte* weights, int64_t count, float* widened);

  // Null unless the CPU multiplies bf16. The product is `multiply`, with a pair of bf16 in place of each float.
  void (*narrow_to_bfloats)(const float* x, int64_t count, std::byte* narrowed);
  void (*multiply_pairs)(const Strip&);
};

struct CodedRoutines {
  int tile_rows;
  int packed_tile_rows;
  // The most weights in a block for which sums of this many bits stay exact.
  int (*longest_block)(int bits);
  // About how many times as fast as the float product this one is, for many rows.
  double (*speed_over_floats)(int bits);
  // For codes of 8 bits, a block's scale also spans the difference of each even activation and the next.
  bool bounds_differences;
  void (*round_activations)(const Rounding&, const CodedFormat&);
  // Rounds to a grid. A block holds its codes less 128, so each value is short by unit * (128 - zero).
  void (*snap_activations)(const Rounding&, const CodedFormat&, ByteGrid);
  // Unpacks codes in registers, and takes streams. `places` are those of the strip's blocks.
  void (*multiply_packed)(const Strip&, const CodedFormat&, const BlockPlace* places);
  // Unpacks `count` blocks to float levels and byte codes, for many rows to share.
  void (*unpack)(const std::byte* panel, const CodedFormat&, const BlockPlace* places, int64_t count, std::byte* slab);
  void (*multiply_unpacked)(const Strip&, const CodedFormat&);
  // Decodes one block of the panel's first `vectors` to [depth][stride] floats.
  void (*decode)(const std::byte* panel, const CodedFormat&, BlockPlace place, int vectors, float* decoded,
                 int64_t stride);
  // Multiplies rows of floats, with one tap, by a whole panel. The bits are those of `decode` and the float product.
  void (*multiply_decoding)(const Strip&, const CodedFormat&, const BlockPlace* places, const BlockSpan* spans);
};

// byte_product.h describes these.
struct ByteStrip;
struct Quantizing;
struct Widening;

struct ByteProductRoutines {
  int panel_width;
  int tile_rows;
  int step_depth;          // The weights of one output that lie together: 4, or 2.
  int activation_bytes;    // So that a step's activations are four bytes.
  bool takes_plain_codes;  // Its activations are uint8, as a tensor's codes are.
  double speed_over_floats;
  // Each run gets a scale and a zero from its own range.
  void (*quantize)(const Quantizing&);
  // The grid that spans these floats, and 0.
  ByteGrid (*find_grid)(const float* x, int64_t count);
  void (*quantize_on_grid)(const Quantizing&, ByteGrid);
  // x is a tensor's codes already.
  void (*copy_codes)(const Quantizing&, ByteGrid);
  void (*multiply)(const ByteStrip&);
  // Null unless a step is 2 deep. Weights to 16 bits, once for many rows. `count` is whole steps of a vector.
  void (*extend)(const std::byte* weights, int64_t count, std::byte* extended);
  void (*widen)(const Widening&);  // Null without a byte dot product.
};

// On tensors of uint8 codes.
struct CodeRoutines {
  // As the operation Recode. `b` is optional, and y may be a or b if they have its type.
  void (*recode)(const std::byte* a, ByteGrid, const std::byte* b, ByteGrid, int64_t count, std::byte* y, ByteGrid);
  void (*translate)(const std::byte* x, int64_t count, const std::byte* table, std::byte* y);
  // Each float of the runs is four codes.
  void (*max_pool)(const PoolRuns&);
};

struct WindowRoutines {
  // The first has width and stride 1, so with a table row for each tap it runs any kernel.
  DepthwiseRoutine depthwise[kDepthwiseRoutines];
  WinogradRoutines winograd2;
  WinogradRoutines winograd4;
  void (*pool)(const PoolRuns&);
};

struct RowRoutines {
  // Any function but the comparisons and `select`. y may be a or b.
  void (*elementwise)(const Elementwise&, const Runs&);
  // For those that never round: comparisons, `select` and integer arithmetic. The type is that of the last operand,
  // and a function of one is given it twice. Null if there is none.
  ExactMap (*find_exact_map)(Function, NumberType);
  void (*blend)(const Blending&);
  void (*softmax)(const float* x, int64_t rows, int64_t length, bool log, float* y);
  // Combines each of `rows` runs of `length`, times `factor`.
  void (*reduce_runs)(Combine, const float* x, int64_t rows, int64_t length, double factor, float* y);
  // Combines `length` rows, `stride` apart, into one of `count`, times `factor`.
  void (*reduce_columns)(Combine, const float* x, int64_t length, int64_t stride, int64_t count, float factor,
                         float* y);
  // The place of the extreme, in the same two layouts.
  void (*find_in_runs)(Extreme, const float* x, int64_t rows, int32_t length, int64_t* y);
  void (*find_in_columns)(Extreme, const float* x, int32_t length, int64_t stride, int64_t count, int64_t* y);
  // For what memcpy cannot do: rows that are strided, reversed, repeated or transposed.
  void (*copy)(int element_bytes, const StridedCopy&, const std::byte* source, std::byte* target);
};

// To and from float32.
struct CastRoutines {
  using Cast = void (*)(const std::byte* source, int64_t count, std::byte* target);

  Cast from_booleans;
  Cast from_uint8;
  Cast from_int8;
  Cast from_int16;
  Cast from_int32;
  Cast from_int64;
  Cast from_halves;
  Cast to_uint8;
  Cast to_int8;
  Cast to_int32;
  Cast to_int64;
  Cast to_halves;
};

struct Routines {
  const char* isa;
  int lanes;
  FloatRoutines floats;
  CodedRoutines coded;
  ByteProductRoutines bytes;
  CodeRoutines codes;
  WindowRoutines windows;
  RowRoutines rows;
  CastRoutines casts;
  NormRoutines norms;
  AttentionRoutines attention;
  RecurrenceRoutines recurrences;
};

}  // namespace nybble::cpu
