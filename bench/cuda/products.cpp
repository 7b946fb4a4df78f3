#include "products.h"

#include <algorithm>
#include <chrono>
#include <cmath>
#include <random>

#include "base/elements.h"
#include "base/error.h"
#include "base/half.h"

namespace nybble::race {
namespace {

// A larger tensor repeats. The period is a prime, so no two rows are alike.
Tensor random_halves(const Shape& shape, float largest) {
  constexpr size_t kPeriod = 1'000'003;
  std::mt19937 generator(1);
  std::uniform_real_distribution<float> uniform(-largest, largest);
  Tensor tensor = Tensor::zeros(DType::float16, shape);
  auto* const halves = reinterpret_cast<uint16_t*>(tensor.mutable_data());
  for (size_t i = 0; i < static_cast<size_t>(tensor.size()); ++i)
    halves[i] = i < kPeriod ? float_to_half(uniform(generator)) : halves[i - kPeriod];
  return tensor;
}

}  // namespace

const std::vector<Format>& formats() {
  static const std::vector<Format> all = {
      {2, 32, {1}}, {3, 32, {1}}, {4, 32, {1, 4, 8, 16, 512}}, {4, 128, {1, 4, 8, 16, 512}}, {5, 32, {1}},
      {6, 32, {1}}, {8, 32, {1}}};
  return all;
}

WeightFormat coded_format(const Format& format, const WeightShape& shape) {
  return {shape, {format.bits}, {DType::float16, format.group, false}};
}

Weights random_weights(const WeightFormat& format) {
  constexpr float kLargestWeight = 0.05f;
  const WeightShape& shape = format.shape;
  if (!format.is_coded()) return Weights::from_floats(random_halves({shape.size()}, kLargestWeight), shape);
  const Tensor codes = Tensor::zeros(DType::uint8, {shape.size() * format.code.bits / 8});
  std::minstd_rand generator(2);
  for (uint8_t& byte : codes.mutable_values<uint8_t>()) byte = static_cast<uint8_t>(generator() >> 8);
  const Shape levels = {shape.rows, format.groups_per_row()};
  return {.format = format,
          .data = codes,
          .row_stride = shape.depth() * format.code.bits,
          .scales = random_halves(levels, kLargestWeight / static_cast<float>(middle_code(format.code.bits))),
          .offsets = random_halves(levels, kLargestWeight / 4)};
}

Tensor random_input(int64_t rows, int64_t channels) { return random_halves({rows, channels}, 1).to(DType::float32); }

Problem problem_for(const WeightFormat& format, int64_t rows) {
  const auto operand = [rows](int64_t columns) {
    return Operand{true, DType::float32, {rows, columns}, rows * columns};
  };
  return {Conv{}, {operand(format.shape.channels)}, {operand(format.shape.rows)}, format};
}

std::vector<gpu::Candidate> entrants_for(const Problem& problem, const gpu::Target& target) {
  constexpr size_t kOtherGroups = 2;
  const int64_t rows = problem.inputs[0].shape[0];
  const gpu::Method& method = *std::ranges::find(gpu::methods(), "conv", &gpu::Method::name);
  std::vector<gpu::Candidate> entrants;
  for (const gpu::Candidate& candidate : gpu::ranked_candidates(method, problem, target)) {
    const std::string_view name = candidate.kernel->name;
    if (!name.starts_with(rows <= 16 ? "mma.rows" : "mma.") && !name.starts_with("linear.one_row.warps")) continue;
    const std::vector<gpu::Candidate> others = gpu::other_groups(candidate, problem, target);
    entrants.push_back(candidate);
    entrants.insert(entrants.end(), others.begin(),
                    others.begin() + static_cast<ptrdiff_t>(std::min(others.size(), kOtherGroups)));
  }
  return entrants;
}

void check_product(std::string_view name, const Tensor& x, const Weights& weights, const Tensor& y) {
  constexpr int kSamples = 256;
  // Rounding to fp16 gives a fifth of this. A chunk that is lost or misplaced gives thirty times as much.
  constexpr double kBound = 2e-3;
  const std::vector<float> got = to_vector<float>(y);
  if (!std::ranges::all_of(got, [](float value) { return std::isfinite(value); }))
    fail("{} left part of its result unwritten", name);
  const WeightShape& shape = weights.format.shape;
  std::mt19937 generator(3);
  std::vector<float> line(shape.channels);
  double errors = 0;
  double sizes = 0;
  for (int sample = 0; sample < kSamples; ++sample) {
    const auto index = static_cast<int64_t>(generator() % got.size());
    weights.read_row(index % shape.rows, line);
    const std::span row = x.values<float>().subspan(index / shape.rows * shape.channels);
    double want = 0;
    for (size_t k = 0; k < line.size(); ++k) want += static_cast<double>(line[k]) * row[k];
    errors += std::pow(got[index] - want, 2);
    sizes += want * want;
  }
  if (std::sqrt(errors / sizes) > kBound)
    fail("{} is wrong: its relative error is {:.2g}", name, std::sqrt(errors / sizes));
}

std::vector<double> time_in_turns(const std::vector<Runner>& runners, int rounds) {
  using Clock = std::chrono::steady_clock;
  // Long enough to hide the wait at the end.
  constexpr double kLeastSeconds = 5e-3;
  const auto seconds_each = [](const Runner& runner, int turns) {
    const Clock::time_point start = Clock::now();
    runner(turns);
    return std::chrono::duration<double>(Clock::now() - start).count() / turns;
  };
  std::vector<std::vector<double>> times(runners.size());
  std::vector<int> turns(runners.size());
  for (size_t i = 0; i < runners.size(); ++i) {
    // A recording becomes a graph at its second replay.
    runners[i](2);
    turns[i] = static_cast<int>(std::ceil(kLeastSeconds / seconds_each(runners[i], 1)));
  }
  for (int round = 0; round < rounds; ++round) {
    for (size_t i = 0; i < runners.size(); ++i) times[i].push_back(seconds_each(runners[i], turns[i]) / kCopies);
  }
  std::vector<double> medians;
  medians.reserve(times.size());
  for (std::vector<double>& each : times) {
    std::ranges::sort(each);
    medians.push_back(each[each.size() / 2]);
  }
  return medians;
}

}  // namespace nybble::race
