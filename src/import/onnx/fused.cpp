// Operators that ONNX Runtime's optimisers and quantisers make of several, other than attention.
#include <array>

#include "base/shape.h"
#include "import/onnx/coded_constants.h"
#include "import/onnx/quantization.h"

namespace nybble::onnx {
namespace {

Values import_fused_matmul(const Call& call) {
  const auto operand = [&](size_t index, const char* swaps, const char* has_batch_second) {
    Term x = call.term(index);
    if (call.flag(has_batch_second) && x.rank() > 2) x = x.move_axis(0, x.rank() - 2);
    return (call.flag(swaps) && x.rank() > 1 ? x.move_axis(x.rank() - 1, x.rank() - 2) : x).id();
  };
  const Term y(call.builder(),
               call.as("MatMul", {operand(0, "transA", "transBatchA"), operand(1, "transB", "transBatchB")})[0]);
  return {(y * call.real("alpha", 1)).id()};
}

Values activated(const Call& call, ValueId y, const std::vector<float>& parameters) {
  const std::vector<std::string_view> known = {
      "Identity", "Clip",    "Elu",      "HardSigmoid", "HardSwish", "LeakyRelu",      "Relu",
      "Selu",     "Sigmoid", "Softplus", "Softsign",    "Tanh",      "ThresholdedRelu"};
  const std::string name(known[call.choice("activation", known)]);
  const auto names =
      name == "Clip" ? std::vector<const char*>{"min", "max"} : std::vector<const char*>{"alpha", "beta", "gamma"};
  std::vector<Attribute> attributes;
  for (size_t i = 0; i < std::min(parameters.size(), names.size()); ++i)
    attributes.push_back({.name = names[i], .kind = Attribute::Kind::f, .f = parameters[i]});
  return call.as(name, {y}, attributes);
}

Values import_fused_conv(const Call& call) {
  Term y(call.builder(), call.as("Conv", {call.input(0), call.input(1), call.input_or_absent(2)})[0]);
  if (call.has_input(3)) y = y + call.term(3);
  const Attribute* parameters = call.find("activation_params", Attribute::Kind::floats);
  return activated(call, y.id(), parameters != nullptr ? parameters->floats : std::vector<float>());
}

Values import_fused_gemm(const Call& call) {
  const ValueId y = call.as("Gemm", {call.input(0), call.input(1), call.input_or_absent(2)})[0];
  return activated(call, y,
                   {call.real("activation_alpha", 0.01f), call.real("activation_beta", 0.5f),
                    call.real("activation_gamma", 1.05070102f)});
}

// Gives the normalised embeddings, each sequence's length, and the embeddings.
Values import_embedding_norm(const Call& call) {
  enum Input : uint8_t { kIds, kSegmentIds, kWords, kPositions, kSegments, kScale, kBias, kSeen, kPositionIds };
  Builder& builder = call.builder();
  const Term ids = call.term(kIds, 2);
  const auto rows = [&](Input table, const Term& indices) {
    const ValueId taken = call.as("Gather", {call.input_as_stored(table), indices.id()})[0];
    return Term(builder, taken).cast(DType::float32);
  };
  Term sum = rows(kWords, ids) + rows(kPositions, call.has_input(kPositionIds) ? call.term(kPositionIds)
                                                                               : positions(builder, ids.length(1)));
  if (call.has_input(kSegmentIds)) sum = sum + rows(kSegments, call.term(kSegmentIds));
  const Term y = sum.apply(Norm{.epsilon = call.real("epsilon", 1e-12f)}, {call.term(kScale), call.term(kBias)});
  const Term lengths = call.has_input(kSeen) ? call.term(kSeen, 2).reduce(Reduce::Kind::sum, 1).flatten()
                                             : ids.filled(0, {ids.length(0)});
  return {y.id(), lengths.id(), sum.id()};
}

// An input whose bytes each hold several codes of its last axis.
Term unpacked_input(const Call& call, size_t index, int bits) {
  Builder& builder = call.builder();
  const std::shared_ptr<SourceTensor> bytes = builder.graph().values[call.input(index)].source;
  if (!bytes || bytes->shape.empty() || (bytes->is_computed && !bytes->compute))
    fail("its input {} must be an initializer.", index);
  Packing packing = {bits, false, bytes->shape};
  packing.shape.back() *= 8 / bits;
  return {builder, builder.graph().add_source(unpacked(call.catalog(), bytes, packing))};
}

Values import_gather_block_quantized(const Call& call) {
  Builder& builder = call.builder();
  Levels levels = {call.input_as_stored(2), call.stored_or_absent(3), call.integer("quantize_axis", 1),
                   call.integer("block_size", 128)};
  const auto bits = static_cast<int>(call.integer("bits", 4));
  if (levels.block < 1 || levels.block > kLongestAxis || (bits != 2 && bits != 4 && bits != 8))
    fail("its block_size must be positive, and its bits 2, 4 or 8.");
  Term codes = call.term(0);
  if (codes.dtype() == DType::uint8 && stored_bits(builder, codes.id()) == 8) {
    if (bits < 8) codes = unpacked_input(call, 0, bits);
    if (!call.has_input(3)) {
      levels.zero_point = builder.scalar(middle_code(bits), DType::uint8);
    } else if (bits < 8) {
      const Term scales = call.term(2, codes.rank());
      const Term zeros = unpacked_input(call, 3, bits);
      levels.zero_point = zeros.resized(zeros.rank() - 1, scales.shape().back()).id();
    }
  }
  return call.as("Gather", {dequantized(call, codes.id(), levels).id(), call.input(1)},
                 {integer_attribute("axis", call.integer("gather_axis", 0))});
}

// The 4-bit floats of bitsandbytes, and its quantiles of the normal distribution.
constexpr std::array<std::array<float, 16>, 2> kBnbLevels = {{
    {0, 1.0f / 192, 2.0f / 3, 1, 1.0f / 3, 0.5f, 1.0f / 6, 0.25f, 0, -1.0f / 192, -2.0f / 3, -1, -1.0f / 3, -0.5f,
     -1.0f / 6, -0.25f},
    {-1, -0.6961928f, -0.52507305f, -0.39491749f, -0.28444138f, -0.18477343f, -0.091050036f, 0, 0.0795803f, 0.1609302f,
     0.2461123f, 0.33791524f, 0.44070983f, 0.562617f, 0.72295684f, 1},
}};

// The levels are not evenly spaced, so the weights become floats.
Values import_matmul_bnb4(const Call& call) {
  Builder& builder = call.builder();
  const Shape shape = {call.integer("N"), call.integer("K")};
  const int64_t block = call.integer("block_size");
  const int64_t type = call.integer("quant_type");
  if (block < 1 || block > kLongestAxis || type < 0 || type >= std::ssize(kBnbLevels))
    fail("its block_size or quant_type is unknown.");
  const int64_t count = element_count(shape);
  const int64_t blocks = divide_up(count, block);
  const Term bytes = call.term(1).cast(DType::int32).reshape({divide_up(count, 2), 1});
  const Term codes =
      joined(1, {bytes / 16.0, bytes % 16.0}).flatten().resized(0, blocks * block).reshape({blocks, block});
  const Term levels(
      builder, builder.constant(Tensor::from(std::vector(kBnbLevels[type].begin(), kBnbLevels[type].end()), {16})));
  const Term weights = (levels.gather(0, codes) * call.term(2).reshape({blocks, 1}))
                           .flatten()
                           .narrow(0, 0, count)
                           .reshape(to_dims(shape));
  return call.as("MatMul", {call.input(0), (call.flag("transB", true) ? weights.transpose({1, 0}) : weights).id()});
}

}  // namespace

Operators fused_operators() {
  return {
      {"com.microsoft::EmbedLayerNormalization", import_embedding_norm},
      {"com.microsoft::FusedConv", import_fused_conv},
      {"com.microsoft::FusedGemm", import_fused_gemm},
      {"com.microsoft::FusedMatMul", import_fused_matmul},
      {"com.microsoft::GatherBlockQuantized", import_gather_block_quantized},
      {"com.microsoft::MatMulBnb4", import_matmul_bnb4},
  };
}

}  // namespace nybble::onnx
