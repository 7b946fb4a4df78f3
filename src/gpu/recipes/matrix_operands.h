// What the recipes for matrix units share: when operands may be rounded to 16 bits, and how x gets there.
#pragma once

#include "gpu/recipes/product.h"

namespace nybble::gpu {

// The 16-bit type in which a layer may be multiplied, if the precision allows one. Float weights keep their own. Codes
// take fp16, but under Precision::low a convolution of fp32 takes bf16, which saves looking for each image's range.
std::optional<DType> narrow_operand(const Request& request);

// The buffers of kernels/narrow_rows.cl.
enum NarrowBuffer : uint8_t { kWideRows, kNarrowRows, kRowScales, kPartSizes, kGains, kSourceRows };

// Whether the recipe starts with one launch of that kernel, which does all that x needs.
bool converts_whole_rows(const Recipe& recipe);

// x as a matrix unit's kernel reads it.
struct OperandInput {
  DType dtype;
  Place values;
  Place row_scales;       // Perhaps none.
  int64_t channels;       // With any padding.
  int64_t tile_rows = 0;  // Unless 0, it is in tiles of so many, for wgmma's bulk copies.
};

// In a 16-bit `dtype`, with a multiple of `unit` channels. Unless x is so already, this adds the dispatch that makes
// it. That may put a linear layer's rows in tiles, if `tile_rows` asks for them.
OperandInput add_operand_input(Recipe& recipe, const Request& request, DType dtype, int64_t unit,
                               int64_t tile_rows = 0);
bool can_be_tiled(const Request& request, DType dtype);
double operand_input_cost(const Request& request, DType dtype);

// One for each piece of the weights, of a kernel that includes operands.cl. `dispatch` has the source and the local
// bytes.
void add_matrix_product(Recipe& recipe, const Request& request, const OperandInput& input, Dispatch dispatch,
                        int64_t (*groups)(const Request&, int64_t quads), const Splits& splits,
                        const std::optional<Place>& partials);

// Of one group, and with some depth.
bool is_matrix_product(const Layer& layer);

}  // namespace nybble::gpu
