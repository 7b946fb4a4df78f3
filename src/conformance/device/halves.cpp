// Tensors that are stored as fp16.
#include <cmath>

#include "base/elements.h"
#include "conformance/attention.h"
#include "conformance/device/suites.h"
#include "conformance/layers.h"
#include "quant/quantize.h"

namespace nybble::conformance {
namespace {

// The devices with fp16 arithmetic are also tried without it.
template <class Check>
void for_each_half_setting(DeviceSubject& subject, const Check& check) {
  for (const char* limits : {"", "half=0"}) {
    const WithSettings settings(subject, {Precision::low, MemoryMode::normal, limits, true, subject.is_sample()});
    check();
    if (!subject.backend().device().info().has_half) break;
  }
}

void halves_sums_are_fp32(DeviceSubject& subject) {
  std::vector<float> row(1024, 20);
  std::fill(row.begin() + 512, row.end(), -20);
  const Weights weights = Weights::from_floats(floats(row), {1, 1, 1024});
  for_each_half_setting(subject, [&] {
    for (const int64_t rows : {1, 40}) {
      const Tensor x = random_floats({rows, 1024}, 1, 20, 20).to(DType::float16);
      subject.for_each_method({Conv{}, {x, std::nullopt}, weights}, [&](const MethodResult& result) {
        subject.expect_close(result.outputs.at(0), Tensor::zeros(DType::float16, {rows, 1}), exactly);
      });
    }
  });
}

// Those of `narrowed` are stored as fp16, and so is the output. A layer's bound is its kernel's.
void expect_right_in_halves(DeviceSubject& subject, Case test, std::initializer_list<size_t> narrowed,
                            double absolute) {
  Case wide = test;
  for (const size_t input : narrowed) {
    test.inputs[input] = test.inputs[input].value().to(DType::float16);
    wide.inputs[input] = test.inputs[input].value().to(DType::float32);
  }
  const Tensor want = run_reference(wide)[0];
  for_each_half_setting(subject, [&] {
    const Note note(subject, name_of(test.op));
    subject.for_each_method(test, [&](const MethodResult& result) {
      subject.expect(result.outputs.at(0).dtype() == DType::float16, "the output is not fp16");
      const double operands = test.weights ? error_bound(test, *test.weights, result.method, result.rounding) : 0;
      subject.expect_close(result.outputs.at(0).to(DType::float32), want, [=](int64_t, double value) {
        return 0x1p-11 * std::abs(value) + absolute + operands + 0x1p-25;
      });
    });
  });
}

void halves_layers_read_and_write_them(DeviceSubject& subject) {
  const Layer cases[] = {{"", {1, 7, 6, 32}, 20, window({3, 3}, {}, {1, 1}, {1, 1})},
                         {"", {1, 7, 6, 12}, 12, window({3, 3}), 12},
                         {"", {5, 70}, 23}};
  for (const Layer& layer : cases) {
    const Weights weights = quantize(float_weights(layer, DType::float32, 1), {8, kWholeRow}, 1);
    const Case test = conv_case(layer, weights, 2);
    expect_right_in_halves(subject, test, {Conv::kX, Conv::kResidual, Conv::kGate}, 0);
  }
}

void halves_other_steps_read_and_write_them(DeviceSubject& subject) {
  const Tensor x = random_floats({2, 6, 20}, 1);
  const double bound = 64 * kEpsilon;
  expect_right_in_halves(subject, {Elementwise{Function::add}, {x, random_floats({20}, 2)}}, {0}, bound);
  expect_right_in_halves(subject, {Concat{1}, {x, x}}, {1}, 0);
  expect_right_in_halves(subject, {Transpose{{0, 2, 1}}, {x}}, {}, 0);
  expect_right_in_halves(subject, {Pool{Pool::Kind::average, window({3})}, {x}}, {0}, bound);
  expect_right_in_halves(subject, {Reduce{Reduce::Kind::mean, 1}, {x}}, {0}, bound);
  expect_right_in_halves(subject, {Softmax{}, {x}}, {0}, bound);
  expect_right_in_halves(subject, {Norm{}, {x}}, {}, bound);
  expect_right_in_halves(subject, {MatMul{}, {x, random_floats({20, 9}, 2)}}, {0}, bound);
  const Heads heads = {"", 6, 2, 2, 10};
  expect_right_in_halves(subject, {heads.plain(), random_inputs(heads, {2, 6}, 1)}, {0, 1, 2}, bound);
}

void halves_overflow_is_an_error(DeviceSubject& subject) {
  const auto filled = [](const Shape& shape, float value) { return random_floats(shape, 1, value, value); };
  const auto expect_overflow = [&](const Case& test) {
    const Note note(subject, name_of(test.op));
    subject.expect_error([&] { subject.for_each_method(test, [](const MethodResult&) {}); }, "65504");
  };
  for_each_half_setting(subject, [&] {
    const Weights weights = Weights::from_floats(filled({5, 32}, 100), {5, 1, 32});
    expect_overflow({Conv{}, {filled({2, 32}, -100).to(DType::float16), std::nullopt}, weights});
    expect_overflow({Elementwise{Function::add}, {filled({3}, 4e4f), filled({3}, 4e4f)}});
    expect_overflow({Norm{.rms = true}, {filled({2, 6}, 1), filled({6}, 7e4f)}});
  });
}

}  // namespace

std::vector<DeviceSuite> half_suites() {
  return {
      {"GpuHalves", "SumsAreFp32", halves_sums_are_fp32},
      {"GpuHalves", "LayersReadAndWriteThem", halves_layers_read_and_write_them},
      {"GpuHalves", "OtherStepsReadAndWriteThem", halves_other_steps_read_and_write_them},
      {"GpuHalves", "OverflowIsAnError", halves_overflow_is_an_error},
  };
}

}  // namespace nybble::conformance
