#include "steps.h"

#include <numeric>
#include <sstream>

#include "base/error.h"
#include "base/shape.h"
#include "conformance/layers.h"
#include "conformance/random_blocks.h"
#include "gpu/packing.h"
#include "plan/kv_cache.h"

namespace nybble::race {
namespace {

using conformance::random_floats;

constexpr int64_t kPeriod = 10'007;

class Words {
 public:
  explicit Words(const std::string& text) : text_(text), words_(text) {}

  std::string word() {
    std::string next;
    if (!(words_ >> next)) fail("'{}' is cut short. steps.h gives the forms.", text_);
    return next;
  }

  int64_t number() { return std::stoll(word()); }

 private:
  std::string text_;
  std::istringstream words_;
};

Tensor repeated(const Tensor& pattern, const Shape& shape) {
  Tensor tensor = Tensor::zeros(pattern.dtype(), shape);
  for (size_t done = 0; done < tensor.byte_size(); done += pattern.byte_size())
    std::copy_n(pattern.data(), std::min(pattern.byte_size(), tensor.byte_size() - done), tensor.mutable_data() + done);
  return tensor;
}

Tensor noise(DType dtype, const Shape& shape, uint32_t seed, float low = -1, float high = 1) {
  return repeated(random_floats({kPeriod}, seed, low, high).to(dtype), shape);
}

TimedStep step_of(std::string method, const conformance::Case& test) {
  return {std::move(method), conformance::problem_of(conformance::make_step(test), 1), Precision::normal, test.inputs};
}

TimedStep layer_step(const std::string& description, const Conv& op, const Shape& x, int64_t outputs) {
  const WeightShape shape = {outputs, element_count(op.window.kernel), x.back()};
  // One row shows the packed format.
  Weights weights = random_weights(description, {1, shape.taps, shape.channels});
  weights.format = gpu::pack_weights(weights, 1, Precision::normal, 1).format;
  weights.format.shape = shape;
  return step_of("conv", {op, {noise(DType::float32, x, 1), std::nullopt}, weights});
}

TimedStep linear_step(const std::string& description, Words& words) {
  words.word();
  const int64_t outputs = words.number();
  const int64_t depth = words.number();
  return layer_step(description, {}, {words.number(), depth}, outputs);
}

TimedStep conv_step(const std::string& description, Words& words) {
  words.word();
  const int64_t outputs = words.number();
  const int64_t channels = words.number();
  const int64_t batch = words.number();
  const int64_t side = words.number();
  const int64_t kernel = words.number();
  const int64_t stride = words.number();
  const Shape pads = {kernel / 2, kernel / 2};
  const Conv op = {conformance::window({kernel, kernel}, {stride, stride}, pads, pads), 1, kRelu};
  TimedStep step = layer_step(description, op, {batch, side, side, channels}, outputs);
  step.precision = Precision::low;
  step.inputs[0] = step.inputs[0].value().to(DType::float16);
  step.problem.inputs[0].dtype = step.problem.outputs[0].dtype = DType::float16;
  step.least_bytes = 2 * (step.problem.inputs[0].size + step.problem.outputs[0].size);
  return step;
}

TimedStep attention_step(Words& words) {
  constexpr int64_t kHeads = 32;
  constexpr KvLayout kCache = {1, 8, 128, DType::float16};
  const int64_t rows = words.number();
  const int64_t depth = words.number();
  const auto input = [&](int64_t width, uint32_t seed) { return noise(DType::float32, {rows, width}, seed); };
  std::vector<int32_t> positions(rows);
  std::iota(positions.begin(), positions.end(), static_cast<int32_t>(depth));
  const int64_t keys = kCache.heads * kCache.head_size;
  TimedStep step =
      step_of("cached_attention",
              {CachedAttention{{kCache.head_size, 0.5f}},
               {input(kHeads * kCache.head_size, 1), input(keys, 2), input(keys, 3), input(kCache.head_size / 2, 4),
                input(kCache.head_size / 2, 5), Tensor::from(positions, {rows}), Tensor::zeros(DType::int32, {rows})}});
  step.problem.cache_dtype = kCache.dtype;
  step.kv_pages = noise(kCache.dtype, {divide_up(depth + rows, kPagePositions) * kCache.page_bytes() / 2}, 6);
  step.least_bytes = kCache.page_bytes() / kPagePositions * (depth + rows);
  return step;
}

TimedStep norm_step(Words& words) {
  const bool is_rms = words.word() == "rms";
  const bool is_forward = words.word() == "forward";
  const std::string type = words.word();
  const DType dtype = type == "f16" ? DType::float16 : type == "bf16" ? DType::bfloat16 : DType::float32;
  const int64_t rows = words.number();
  const int64_t length = words.number();
  const Tensor x = noise(dtype, {rows, length}, 1);
  const Tensor scale = noise(DType::float32, {length}, 2);
  const auto unless_rms = [&](const Shape& shape) {
    return is_rms ? std::nullopt : std::optional(noise(DType::float32, shape, 3));
  };
  TimedStep step = is_forward ? step_of("norm", {Norm{is_rms}, {x, scale, unless_rms({length})}})
                              : step_of("norm_gradient", {NormGradient{},
                                                          {noise(dtype, x.shape(), 4), x, scale, unless_rms({rows, 1}),
                                                           noise(DType::float32, {rows, 1}, 5, 1, 2)}});
  step.least_bytes = (is_forward ? 2 : 3) * static_cast<int64_t>(x.byte_size());
  return step;
}

}  // namespace

Weights random_weights(const std::string& description, const WeightShape& shape) {
  Words words(description);
  words.word();
  const std::string format = words.word();
  if (const BlockType* const type = find_block_type(format)) {
    const Tensor blocks = conformance::random_blocks(*type, {101, 1, type->weights}, 1).data;
    return Weights::from_blocks(*type, repeated(blocks, {shape.size() / type->weights * type->bytes}), shape);
  }
  const int bits = std::stoi(format);
  const WeightFormat coded = {shape, {bits}, {DType::float16, std::stoll(format.substr(format.find('/') + 1)), false}};
  const Shape levels = {shape.rows, coded.groups_per_row()};
  const float largest_scale = 0.05f / static_cast<float>(middle_code(bits));
  return {.format = coded,
          .data = repeated(conformance::random_integers(DType::uint8, {kPeriod}, 1, 0, 255), {shape.size() * bits / 8}),
          .row_stride = shape.depth() * bits,
          .scales = noise(DType::float16, levels, 2, -largest_scale, largest_scale),
          .offsets = noise(DType::float16, levels, 3, -0.01f, 0.01f)};
}

TimedStep step_from(const std::string& description) {
  Words words(description);
  const std::string kind = words.word();
  if (kind == "linear") return linear_step(description, words);
  if (kind == "conv") return conv_step(description, words);
  if (kind == "attention") return attention_step(words);
  if (kind == "norm") return norm_step(words);
  fail("'{}' is no step. steps.h gives the forms.", description);
}

}  // namespace nybble::race
