// Builds, compiles and runs small graphs for tests.
#pragma once

#include <cmath>
#include <random>
#include <string>
#include <vector>

#include "base/elements.h"
#include "base/shape.h"
#include "compile/compile.h"
#include "ir/builder.h"
#include "ir/control_flow.h"
#include "reference/fold.h"
#include "runtime/session.h"

namespace nybble::test {

// Uniform in [-scale, scale].
inline Tensor random_tensor(const Shape& shape, uint32_t seed, float scale = 1) {
  std::mt19937 random(seed);
  Tensor tensor = Tensor::zeros(DType::float32, shape);
  for (float& value : tensor.mutable_values<float>()) value = scale * (static_cast<float>(random()) * 0x1p-31f - 1);
  return tensor;
}

inline std::vector<float> floats(const Tensor& tensor) { return to_vector<float>(tensor); }

// The largest difference, as a share of the largest expected value or of 1. Infinite if shapes differ, or for NaN.
inline float relative_error(const Tensor& got, const Tensor& want) {
  if (got.shape() != want.shape()) return kInfinity;
  const std::vector<float> a = floats(got);
  const std::vector<float> b = floats(want);
  float error = 0;
  float size = 1;
  for (size_t i = 0; i < a.size(); ++i) {
    if (!std::isfinite(a[i] - b[i])) return kInfinity;
    error = std::max(error, std::abs(a[i] - b[i]));
    size = std::max(size, std::abs(b[i]));
  }
  return error / size;
}

inline Window square_window(size_t rank, int64_t kernel, int64_t pad = 0, int64_t stride = 1) {
  return {Shape(rank, kernel), Shape(rank, stride), Shape(rank, 1), Dims(rank, pad), Dims(rank, pad)};
}

class TestBuilder : public Builder {
 public:
  TestBuilder() : Builder(reference::fold_constant) {}

  ValueId float_input(std::string name, Dims shape) {
    return input(std::move(name), {DType::float32, std::move(shape)});
  }
  ValueId number(double value) { return scalar(value, DType::float32); }
  ValueId numbers(const std::vector<float>& values, Shape shape) {
    return constant(Tensor::from(values, std::move(shape)));
  }
  ValueId random(const Shape& shape, float scale = 1) { return constant(random_tensor(shape, ++seed_, scale)); }
  // Small enough that a layer's outputs are about as large as its inputs.
  ValueId random_weights(const Shape& shape) {
    return random(shape, std::sqrt(2.0f / static_cast<float>(element_count(std::span(shape).subspan(1)))));
  }

  ValueId plus(ValueId a, ValueId b) { return apply(Function::add, {a, b}); }
  ValueId times(ValueId a, ValueId b) { return apply(Function::multiply, {a, b}); }
  ValueId relu(ValueId x) { return add(kRelu, {x}); }

  // A Conv or Pool on a [batch, channels, space...] value, between transposes as importers write it.
  ValueId channels_first(Op op, std::vector<ValueId> inputs) {
    const int64_t last = rank(inputs[0]) - 1;
    inputs[0] = move_axis(inputs[0], 1, last);
    return move_axis(add(std::move(op), std::move(inputs)), last, 1);
  }

 private:
  uint32_t seed_ = 0;
};

class Compiled {
 public:
  explicit Compiled(const Graph& graph, const Options& options = {}, bool optimize = true)
      : chain_(options),
        program_(compile(graph, {options, chain_.backends(), 1, optimize})),
        platform_(chain_.backends()),
        runner_(program_, platform_, std::max(options.threads, 1)) {}

  const Program& program() const { return program_; }
  Backends backends() const { return chain_.backends(); }
  runtime::Platform& platform() { return platform_; }
  runtime::Runner& runner() { return runner_; }
  std::vector<NamedTensor> run(const std::vector<NamedTensor>& inputs) { return runner_.run(inputs); }

  // The operations of the first segment, such as "transpose conv add+tanh". Plus signs join a formula's parts.
  std::string steps() const {
    std::string text;
    for (const Step& step : program_.plan.segments[0].steps) {
      for (const Step& part : step.parts()) text.append(text.empty() ? "" : " ") += spelled(part.op);
    }
    return text;
  }

 private:
  static std::string spelled(const Op& op) {
    const auto* formula = std::get_if<Formula>(&op);
    if (formula == nullptr) return std::string(name_of(op));
    std::string text;
    for (const Formula::Part& part : formula->parts)
      text.append(text.empty() ? "" : "+") += std::visit([](const auto& each) { return name_of(Op(each)); }, part.op);
    return text;
  }

  runtime::BackendChain chain_;
  Program program_;
  runtime::Platform platform_;
  runtime::Runner runner_;
};

inline std::vector<NamedTensor> run_as_written(const Graph& graph, const std::vector<NamedTensor>& inputs) {
  return Compiled(graph, {.backend = "reference"}, false).run(inputs);
}

}  // namespace nybble::test
