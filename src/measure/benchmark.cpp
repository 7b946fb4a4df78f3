#include "measure/benchmark.h"

#include <algorithm>
#include <random>
#include <unordered_map>

#include "base/elements.h"
#include "formats/text.h"
#include "measure/timing.h"
#include "runtime/session.h"

namespace nybble {
namespace {

constexpr double kWarmUpMs = 100;
constexpr double kDefaultTotalMs = 2000;
constexpr double kFewestDefaultRuns = 5;
constexpr double kMostDefaultRuns = 10'000;

std::vector<TimedStep> time_steps(runtime::Session& session, int64_t runs, FunctionRef<void()> run) {
  std::vector<TimedStep> steps;
  std::vector<std::vector<double>> times;
  std::unordered_map<const Step*, size_t> index_of;
  session.observe([&](const BoundStep& bound, double seconds) {
    const auto [entry, is_new] = index_of.try_emplace(bound.step, steps.size());
    if (is_new) {
      steps.push_back({report_step(bound)});
      times.emplace_back();
    }
    times[entry->second].push_back(seconds * 1000);
  });
  for (int64_t i = 0; i < runs; ++i) run();
  session.observe(nullptr);
  for (size_t i = 0; i < steps.size(); ++i) steps[i].median_ms = median(times[i]);
  return steps;
}

}  // namespace

Tensor sample_tensor(const TensorInfo& input, const Shape& shape) {
  Tensor tensor = Tensor::zeros(input.dtype, shape);
  const bool all_ones = contains(lower_case(input.name), "mask");
  if (!all_ones && !is_float(input.dtype)) return tensor;
  std::minstd_rand generator;  // NOLINT(cert-msc32-c,cert-msc51-cpp): every run should see the same inputs.
  std::uniform_real_distribution<float> uniform(-1, 1);
  for (int64_t i = 0; i < tensor.size(); ++i)
    store_double(input.dtype, tensor.mutable_data(), i, all_ones ? 1 : uniform(generator));
  return tensor;
}

std::vector<NamedTensor> sample_inputs(const runtime::Model& model, std::vector<NamedTensor> given,
                                       runtime::ShapesByName shapes) {
  for (const NamedTensor& input : given) {
    if (std::ranges::count(model.inputs(), input.name, &TensorInfo::name) != 0)
      shapes[input.name] = input.tensor.shape();
  }
  const std::vector<Shape> all_shapes = model.forecast(shapes).input_shapes;
  for (size_t i = 0; i < all_shapes.size(); ++i) {
    const TensorInfo& input = model.inputs()[i];
    if (std::ranges::count(given, input.name, &NamedTensor::name) == 0)
      given.push_back({input.name, sample_tensor(input, all_shapes[i])});
  }
  return given;
}

Timings benchmark(const std::shared_ptr<const runtime::Model>& model, const std::vector<NamedTensor>& inputs,
                  int64_t runs, bool profile) {
  runtime::Session session(model);
  const std::vector<NamedTensor> outputs = session.run(inputs);
  const auto run = [&] { session.run(inputs, outputs); };

  const Clock::time_point warm_up_start = Clock::now();
  double warm_up_runs = 0;
  for (; warm_up_runs == 0 || milliseconds_since(warm_up_start) < kWarmUpMs; ++warm_up_runs) run();
  if (runs == 0) {
    const double expected_ms = milliseconds_since(warm_up_start) / warm_up_runs;
    runs = static_cast<int64_t>(std::clamp(kDefaultTotalMs / expected_ms, kFewestDefaultRuns, kMostDefaultRuns));
  }

  std::vector<double> times;
  for (int64_t i = 0; i < runs; ++i) {
    const Clock::time_point start = Clock::now();
    run();
    times.push_back(milliseconds_since(start));
  }
  Timings timings = {runs, median(times), std::ranges::min(times), std::ranges::max(times)};
  if (profile) timings.steps = time_steps(session, runs, run);
  return timings;
}

}  // namespace nybble
