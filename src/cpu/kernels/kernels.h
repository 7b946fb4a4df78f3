// The entries of the table in cpu/methods.cpp. A method's cost is in cycles for one image.
#pragma once

#include "base/shape.h"
#include "cpu/kernels/float_panels.h"
#include "cpu/methods.h"

namespace nybble::cpu {

using LaunchPtr = std::unique_ptr<Launch>;

// The pixels or tokens that a Conv writes, over its whole batch.
inline int64_t output_rows(const Problem& problem) {
  return problem.outputs[0].span_size(0, problem.outputs[0].shape.size() - 1);
}

// Float activations times weights that are floats, or codes decoded to floats.
namespace float_conv {
bool supports_floats(const Step& step, const Target& target);
bool supports_coded(const Step& step, const Target& target);
double cost(const Step& step, const Target& target);
PackedWeights pack(const Step& step, const Weights& weights, const Target& target, int threads);
int64_t packed_bytes(const Step& step, const Target& target);
double streaming_cost(const Problem& problem, const Target& target);
double tiled_cost(const Problem& problem, const Target& target);
LaunchPtr bind_streaming(const Problem& problem, const Target& target);
LaunchPtr bind_tiled(const Problem& problem, const Target& target);
LaunchPtr bind_with_depthwise(const Problem& problem, const Problem& depthwise, const Target& target);

// Convolutions to a few channels, such as an image's or a sound's. Their weights are plain rows of float32.
bool can_pack_rows(const Step& step);
bool supports_few_outputs(const Step& step, const Target& target);
double few_outputs_cost(const Step& step, const Target& target);
PackedWeights pack_rows(const Step& step, const Weights& weights, const Target& target, int threads);
int64_t bytes_of_rows(const Step& step, const Target& target);
LaunchPtr bind_few_outputs(const Problem& problem, const Target& target);
}  // namespace float_conv

// The same layers and weights, where they are wide and have no stride across.
namespace planar_conv {
bool supports(const Step& step, const Target& target);
double cost(const Step& step, const Target& target);
LaunchPtr bind(const Problem& problem, const Target& target);
}  // namespace planar_conv

// Float activations and weights, both rounded to bf16.
namespace bfloat_conv {
FloatPanels pair_panels(const WeightShape& shape, int64_t groups, const Routines& routines);
// Of a Conv or a Lookup.
bool takes_weights_of(const Step& step, const Target& target);
bool supports(const Step& step, const Target& target);
double cost(const Step& step, const Target& target);
PackedWeights pack(const Step& step, const Weights& weights, const Target& target, int threads);
int64_t packed_bytes(const Step& step, const Target& target);
LaunchPtr bind_streaming(const Problem& problem, const Target& target);
LaunchPtr bind_tiled(const Problem& problem, const Target& target);
LaunchPtr bind_with_depthwise(const Problem& problem, const Problem& depthwise, const Target& target);
}  // namespace bfloat_conv

// Activations rounded to int8 times coded weights.
namespace int8_conv {
// Whether it is a Conv with coded weights, whose model and options allow that.
bool may_round_input(const Step& step, const Target& target);
bool supports(const Step& step, const Target& target);
double cost(const Step& step, const Target& target);
PackedWeights pack(const Step& step, const Weights& weights, const Target& target, int threads);
double streaming_cost(const Problem& problem, const Target& target);
double tiled_cost(const Problem& problem, const Target& target);
LaunchPtr bind_streaming(const Problem& problem, const Target& target);
LaunchPtr bind_tiled(const Problem& problem, const Target& target);
LaunchPtr bind_with_depthwise(const Problem& problem, const Problem& depthwise, const Target& target);

// As float_conv does, where this method could not take the weights.
PackedWeights pack_any(const Step& step, const Weights& weights, const Target& target, int threads);

// For a Conv with a unit and a zero: the activations keep their own grid, and no scale is rounded.
bool supports_grid(const Step& step, const Target& target);
PackedWeights pack_with_sums(const Step& step, const Weights& weights, const Target& target, int threads);
int64_t bytes_with_sums(const Step& step, const Target& target);
}  // namespace int8_conv

// Activations with one scale for a pixel or a line, times 8-bit weights with one for each output.
namespace byte_conv {
bool supports(const Step& step, const Target& target);
// Narrower codes, which are rounded to such weights a panel at a time.
bool supports_widened(const Step& step, const Target& target);
double cost(const Step& step, const Target& target);
PackedWeights pack(const Step& step, const Weights& weights, const Target& target, int threads);
int64_t packed_bytes(const Step& step, const Target& target);
LaunchPtr bind(const Problem& problem, const Target& target);
LaunchPtr bind_with_depthwise(const Problem& problem, const Problem& depthwise, const Target& target);
// With the pointwise layer after those two as well, which must also be a byte product.
LaunchPtr bind_block(const Problem& first, const Problem& depthwise, const Problem& last, const Target& target);
int64_t run_count(const Step& step, const Target& target);
}  // namespace byte_conv

// A convolution, the depthwise layer after it, and perhaps the projection after that.
namespace conv_chain {
bool supports(const Step& step, const Target& target);
bool bands_pay(const Problem& problem, const Target& target);
bool block_pays(const Problem& problem, const Target& target);
// Runs the first `Together` layers in one launch, and the rest one by one.
template <size_t Together>
LaunchPtr bind(const Problem& problem, const Target& target);
}  // namespace conv_chain

// Each output channel reads one input channel, or those of a group that fits in a vector.
namespace depthwise {
bool supports_small_groups(const Step& step, const Target& target);
bool supports(const Step& step, const Target& target);
double cost(const Step& step, const Target& target);
PackedWeights pack(const Step& step, const Weights& weights, const Target& target, int threads);
int64_t packed_bytes(const Step& step, const Target& target);
bool can_slide(const Problem& problem, const Target& target);
LaunchPtr bind_sliding(const Problem& problem, const Target& target);
LaunchPtr bind_general(const Problem& problem, const Target& target);
}  // namespace depthwise

// 3 x 3 convolution in output tiles of Tile x Tile, for Tile 2 or 4. Float32 weights are transformed as they are
// packed. That would undo the point of narrow ones, codes and 16-bit floats, so those are transformed on each run.
namespace winograd {
bool supports(const Step& step, const Target& target);
bool supports_narrow(const Step& step, const Target& target);
template <int Tile>
double cost(const Step& step, const Target& target);
template <int Tile>
double narrow_cost(const Step& step, const Target& target);
template <int Tile>
PackedWeights pack(const Step& step, const Weights& weights, const Target& target, int threads);
template <int Tile>
int64_t packed_bytes(const Step& step, const Target& target);
template <int Tile>
LaunchPtr bind(const Problem& problem, const Target& target);
}  // namespace winograd

// Rows of weights that are packed as those of a linear layer would be.
namespace lookup {
bool supports_floats(const Step& step, const Target& target);
bool supports_coded(const Step& step, const Target& target);
bool supports_pairs(const Step& step, const Target& target);
LaunchPtr bind_pairs(const Problem& problem, const Target& target);
LaunchPtr bind_floats(const Problem& problem, const Target& target);
LaunchPtr bind_coded(const Problem& problem, const Target& target);
}  // namespace lookup

// A linear layer's kernels, on the rows that chose each expert.
namespace experts {
bool supports(const Step& step, const Target& target);
PackedWeights pack(const Step& step, const Weights& weights, const Target& target, int threads);
int64_t packed_bytes(const Step& step, const Target& target);
LaunchPtr bind(const Problem& problem, const Target& target);
}  // namespace experts

// The bits of float_conv's, for a few rows of a linear layer with coded weights.
LaunchPtr bind_decoding_linear(const Problem& problem, const Target& target);

LaunchPtr bind_attention(const Problem& problem, const Target& target);
LaunchPtr bind_cached_attention(const Problem& problem, const Target& target);
LaunchPtr bind_cached_conv(const Problem& problem, const Target& target);
LaunchPtr bind_recurrence(const Problem& problem, const Target& target);
LaunchPtr bind_route(const Problem& problem, const Target& target);
bool supports_lone_query(const Step& step, const Target& target);
LaunchPtr bind_lone_query(const Problem& problem, const Target& target);
bool has_few_rows(const Problem& problem, const Target& target);
LaunchPtr bind_matmul_in_place(const Problem& problem, const Target& target);
LaunchPtr bind_matmul(const Problem& problem, const Target& target);
bool supports_plain_matmul(const Step& step, const Target& target);
LaunchPtr bind_plain_matmul(const Problem& problem, const Target& target);
bool supports_pool(const Step& step, const Target& target);
LaunchPtr bind_pool(const Problem& problem, const Target& target);
LaunchPtr bind_norm(const Problem& problem, const Target& target);
LaunchPtr bind_norm_gradient(const Problem& problem, const Target& target);
LaunchPtr bind_softmax(const Problem& problem, const Target& target);
LaunchPtr bind_reduce(const Problem& problem, const Target& target);
bool supports_integer_reduce(const Step& step, const Target& target);
// Of those, and a product or the place of an extreme in float32.
LaunchPtr bind_plain_reduce(const Problem& problem, const Target& target);

// Also for a single Elementwise or Cast.
bool supports_formula(const Step& step, const Target& target);
LaunchPtr bind_formula(const Problem& problem, const Target& target);
LaunchPtr bind_recode(const Problem& problem, const Target& target);
LaunchPtr bind_translate(const Problem& problem, const Target& target);

LaunchPtr bind_strided_copy(const Problem& problem, const Target& target);
LaunchPtr bind_concat(const Problem& problem, const Target& target);
LaunchPtr bind_pad(const Problem& problem, const Target& target);
LaunchPtr bind_gather(const Problem& problem, const Target& target);
bool supports_blend(const Step& step, const Target& target);
LaunchPtr bind_blend(const Problem& problem, const Target& target);
bool supports_top_indices(const Step& step, const Target& target);
LaunchPtr bind_top_indices(const Problem& problem, const Target& target);
bool supports_ordered(const Step& step, const Target& target);
LaunchPtr bind_ordered(const Problem& problem, const Target& target);
LaunchPtr bind_suppress(const Problem& problem, const Target& target);
LaunchPtr bind_reinterpret(const Problem& problem, const Target& target);
LaunchPtr bind_fourier(const Problem& problem, const Target& target);
LaunchPtr bind_random(const Problem& problem, const Target& target);
LaunchPtr bind_list(const Problem& problem, const Target& target);

}  // namespace nybble::cpu
