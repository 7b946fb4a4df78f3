#include "gpu/recipes/layer.h"

namespace nybble::gpu {

Layer::Layer(const Request& request)
    : request_(request),
      layout_(WeightLayout::of(request.problem.op, request.problem.weights.value())),
      pieces_(layout_.pieces(request.device().largest_buffer)) {}

int64_t Layer::pixels() const {
  const Operand& y = request_.problem.outputs[0];
  return y.span_size(0, y.shape.size() - 1);
}

Constants Layer::weight_constants() const {
  Constants result = layout_.constants();
  result["W_IMAGE"] = flag((request_.images & kWeightImages) != 0);
  return result;
}

std::string Layer::input_storage() const {
  return (request_.images & kActivationImages) != 0 ? "image" : storage_of(request_.problem.inputs[Conv::kX].dtype);
}

Constants Layer::constants() const {
  Constants result = epilogue_constants();
  result["X"] = input_storage();
  return result;
}

Constants Layer::epilogue_constants() const {
  const Problem& problem = request_.problem;
  // One that is absent takes the output's storage, which is likeliest to have been compiled already.
  const auto storage = [&](size_t input) {
    return storage_of((problem.has_input(input) ? problem.inputs[input] : problem.outputs[0]).dtype);
  };
  Constants result = weight_constants();
  result["RESIDUAL"] = storage(Conv::kResidual);
  result["GATE"] = storage(Conv::kGate);
  result["Y"] = storage_of(problem.outputs[0].dtype);
  result["RAGGED"] = flag(layout_.group_outputs % kQuad != 0);
  const Function function = op().activation.function;
  result["ACTIVATION"] = fmt::format("function_{}", name_of(function == Function::prelu ? Function::clamp : function));
  return result;
}

Place Layer::weights(size_t piece) const {
  return {.kind = Place::Kind::weights,
          .index = static_cast<int>(piece),
          .texel = (request_.images & kWeightImages) != 0 ? Texel::uint32 : Texel::none};
}

Place Layer::input() const {
  Place x = Place::input(Conv::kX);
  if ((request_.images & kActivationImages) != 0)
    x.texel = request_.problem.inputs[Conv::kX].dtype == DType::float16 ? Texel::float16 : Texel::float32;
  return x;
}

std::vector<Place> Layer::buffers(size_t piece) const {
  return {input(),
          weights(piece),
          Place::input(Conv::kBias),
          Place::input(Conv::kResidual),
          Place::input(Conv::kSlopes),
          Place::input(Conv::kGate),
          Place::output(),
          overflow_fault(request_.problem.outputs[0].dtype)};
}

LayerParams Layer::params(size_t piece) const {
  const Problem& problem = request_.problem;
  LayerParams result = {.row_words = to_int(layout_.row_words),
                        .levels_word = to_int(layout_.levels_word),
                        .multiples_word = to_int(layout_.multiples_word),
                        .first_quad = to_int(pieces_[piece].first_quad),
                        .quads = to_int(pieces_[piece].quads),
                        .outputs = to_int(layout_.format.shape.rows),
                        .group_outputs = to_int(layout_.group_outputs),
                        .group_quads = to_int(layout_.group_quads)};
  if (!std::holds_alternative<Conv>(problem.op)) return result;
  const bool has_slopes = op().activation.function == Function::prelu;
  result.has_bias = problem.has_input(Conv::kBias);
  result.has_residual = problem.has_input(Conv::kResidual);
  result.has_slopes = has_slopes;
  result.has_gate = problem.has_input(Conv::kGate);
  result.alpha = (has_slopes ? kNoActivation : op().activation).alpha;
  result.beta = (has_slopes ? kNoActivation : op().activation).beta;
  return result;
}

uint8_t possible_images(const Problem& problem, const DeviceInfo& device) {
  if (!problem.weights) return kNoImages;
  const WeightLayout layout = WeightLayout::of(problem.op, *problem.weights);
  uint8_t images = kNoImages;
  if (layout.pieces(device.largest_buffer).front().bytes / 16 <= device.largest_image) images |= kWeightImages;
  const Operand& x = problem.inputs[0];
  const bool has_whole_texels = std::holds_alternative<Conv>(problem.op) && x.size > 0 &&
                                (layout.is_depthwise ? x.shape.back() : layout.format.shape.channels) % kQuad == 0;
  if (has_whole_texels && x.size / kQuad <= device.largest_image) images |= kActivationImages;
  return images;
}

}  // namespace nybble::gpu
