#include "gpu/recipes/matrix_operands.h"

#include <bit>

#include "gpu/kernels/narrow_params.h"
#include "gpu/recipes/cost.h"

namespace nybble::gpu {
namespace {

const Operand& layer_input(const Request& request) { return request.problem.inputs[Conv::kX]; }

// What shares a scale: a linear layer's row, or a convolution's image.
struct ScaledRows {
  int64_t count;
  int64_t pixels;  // In each.
  int64_t parts;   // Of each. One work-group would take too long over a large image.

  explicit ScaledRows(const Request& request) {
    constexpr int64_t kLongestWhole = 32 << 10;
    constexpr int64_t kPartLength = 4 << 10;
    constexpr int64_t kMostParts = 512;
    const Operand& x = layer_input(request);
    pixels = is_linear(request.problem) ? 1 : x.span_size(1, x.shape.size() - 1);
    count = is_linear(request.problem) ? x.size / x.shape.back() : x.shape.front();
    const int64_t length = pixels * x.shape.back();
    parts = length <= kLongestWhole ? 1 : std::min(length / kPartLength, kMostParts);
  }
};

bool needs_scales(const Request& request, DType dtype) {
  return dtype == DType::float16 && layer_input(request).dtype != dtype;
}

// Sets the input's row scales.
void add_scaled_rows(Recipe& recipe, const Request& request, Constants constants, OperandInput& input) {
  const ScaledRows rows(request);
  const DeviceInfo& device = request.device();
  const int64_t channels = layer_input(request).shape.back();
  // A long part must not take long, and short ones should not leave work-items idle.
  const int64_t length = rows.pixels * channels / rows.parts;
  const int wanted = length >= 2048 ? 512 : length >= 512 ? 128 : kWarpLanes;
  const int size = std::min(wanted, static_cast<int>(std::bit_floor(static_cast<unsigned>(device.largest_group))));

  input.row_scales = recipe.add_scratch(rows.count * 4, device.alignment);
  const Place part_sizes = rows.parts > 1 ? recipe.add_scratch(rows.count * rows.parts * 4, device.alignment) : Place();
  const NarrowParams params = {to_int(rows.pixels), to_int(channels), to_int(input.channels), to_int(rows.parts)};
  constants.merge(Constants{{"USES_SUBGROUPS", "1"},
                            {"RAGGED", "0"},
                            {"HAS_NORM", "0"},
                            {"GATHERS", "0"},
                            {"TILE_ROWS", std::to_string(input.tile_rows)},
                            {"IS_PADDED", flag(input.channels != channels)}});
  const auto add_launch = [&](bool measures, bool converts) {
    constants["MEASURES"] = flag(measures);
    constants["CONVERTS"] = flag(converts);
    recipe.dispatches.push_back({{"narrow_rows", size, constants},
                                 rows.count * rows.parts,
                                 {Place::input(Conv::kX), input.values, input.row_scales, part_sizes, Place(), Place()},
                                 words_of(params),
                                 int64_t{4} * size});
  };
  if (rows.parts > 1) add_launch(true, false);
  add_launch(rows.parts == 1, true);
}

}  // namespace

std::optional<DType> narrow_operand(const Request& request) {
  const WeightFormat& format = request.problem.weights.value();
  const Precision precision = request.target.precision;
  if (precision == Precision::high) return std::nullopt;
  if (precision == Precision::normal && std::get<Conv>(request.problem.op).needs_float_input) return std::nullopt;
  if (!format.is_coded()) {
    const bool is_allowed = precision == Precision::low || request.has_dequantised_weights;
    return format.code.dtype != DType::float32 && is_allowed ? std::optional(format.code.dtype) : std::nullopt;
  }
  const bool takes_bfloats = precision == Precision::low && request.device().capability >= kAmpere &&
                             needs_scales(request, DType::float16) && !is_linear(request.problem);
  return takes_bfloats ? DType::bfloat16 : DType::float16;
}

bool converts_whole_rows(const Recipe& recipe) {
  const Source& first = recipe.dispatches.front().source;
  return recipe.derived.bytes == 0 && first.name == "narrow_rows" && first.constants.at("CONVERTS") == "1";
}

bool can_be_tiled(const Request& request, DType dtype) {
  return is_linear(request.problem) && needs_scales(request, dtype) && ScaledRows(request).parts == 1;
}

OperandInput add_operand_input(Recipe& recipe, const Request& request, DType dtype, int64_t unit, int64_t tile_rows) {
  const Layer layer(request);
  const Operand& x = layer_input(request);
  const int64_t channels = x.shape.back();
  recipe.rounding = dtype == DType::float16 ? 0x1p-11 : 0x1p-8;
  if (x.dtype == dtype && channels % unit == 0) return {dtype, layer.input(), {}, channels};

  const int64_t pixels = x.size / channels;
  const bool is_tiled = tile_rows != 0 && can_be_tiled(request, dtype);
  const int64_t padded = round_up(layer.layout().padded_channels, is_tiled                     ? 2 * kChunk
                                                                  : is_linear(request.problem) ? 8
                                                                                               : unit);
  const int64_t bytes = round_up(pixels, is_tiled ? tile_rows : 1) * padded * 2;
  OperandInput input = {
      dtype, recipe.add_scratch(bytes, request.device().alignment), {}, padded, is_tiled ? tile_rows : 0};
  Constants constants = {{"X", layer.input_storage()}, {"RAGGED_INPUT", flag(channels % kQuad != 0)}};
  if (needs_scales(request, dtype)) {
    add_scaled_rows(recipe, request, constants, input);
  } else {
    constants["Y"] = storage_of(dtype);
    recipe.dispatches.push_back({{"narrow_pixels", request.group_size, constants},
                                 groups_for(pixels * padded / 4, request),
                                 {layer.input(), input.values},
                                 words_of(NarrowParams{to_int(pixels), to_int(channels), to_int(padded)})});
  }
  return input;
}

double operand_input_cost(const Request& request, DType dtype) {
  const Operand& x = layer_input(request);
  if (x.dtype == dtype) return 0;
  const auto size = static_cast<double>(x.size);
  const int launches = needs_scales(request, dtype) && ScaledRows(request).parts > 1 ? 2 : 1;
  if (request.device().capability > 0) return launches * time_for_pass(6 * size, request.device());
  return launches *
         time_for({.items = size / 16, .operations = 24, .loads = 12, .memory_bytes = 2 * size}, request.device());
}

void add_matrix_product(Recipe& recipe, const Request& request, const OperandInput& input, Dispatch dispatch,
                        int64_t (*groups)(const Request&, int64_t quads), const Splits& splits,
                        const std::optional<Place>& partials) {
  const Layer layer(request);
  Constants& constants = dispatch.source.constants;
  constants.merge(partials ? layer.weight_constants() : layer.epilogue_constants());
  constants["SPLIT"] = flag(partials.has_value());
  if (!partials) {
    const LayerParams own = layer.params(0);
    constants.merge(Constants{{"HAS_RESIDUAL", flag(own.has_residual != 0)},
                              {"HAS_GATE", flag(own.has_gate != 0)},
                              {"HAS_SLOPES", flag(own.has_slopes != 0)}});
  }
  constants["IS_LINEAR"] = flag(is_linear(request.problem));
  constants["SCALED_ROWS"] = flag(input.row_scales.kind != Place::Kind::none);
  for (size_t piece = 0; piece < layer.pieces().size(); ++piece) {
    ProductParams params = product_params(request, piece, splits);
    params.conv.channels = to_int(input.channels);
    dispatch.params = words_of(params);
    dispatch.groups = groups(request, layer.pieces()[piece].quads) * splits.count;
    dispatch.buffers = product_buffers(layer, piece, partials);
    dispatch.buffers.front() = input.row_scales;
    dispatch.buffers.insert(dispatch.buffers.begin(), input.values);
    recipe.dispatches.push_back(dispatch);
  }
}

bool is_matrix_product(const Layer& layer) { return layer.op().groups == 1 && layer.layout().depth > 0; }

}  // namespace nybble::gpu
